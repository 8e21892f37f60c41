/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Part of the plugin: what C code does with the addresses of functions.
 *
 * Such an address will be a wrapper's. That is as good as the function's own
 * for calling it, comparing it for equality, hashing it and printing it. Each
 * other use gets a note, and the loader then keeps the module at home.
 *
 * This looks at a function once it is optimized. From each operand whose use
 * matters, it follows the value back through copies and casts.
 */

/* Wrappers are aligned to 16 bytes, so code may keep tags in these bits. */
#define TAG_BITS 15

struct use {
	const char *symbol;
	enum adelie_note_kind kind;
};

/* They are written last, because a note must not be all that names a symbol. */
static vec<struct use> uses;

static void note_use(tree decl, enum adelie_note_kind kind)
{
	const char *name = IDENTIFIER_POINTER(DECL_ASSEMBLER_NAME(decl));

	for (const struct use &use : uses) {
		if (use.kind == kind && !strcmp(use.symbol, name))
			return;
	}
	uses.safe_push({ xstrdup(name), kind });
}

/* Assembly is often declared as an array, so the loader has to ask about those too. */
static bool may_be_code(tree decl)
{
	return TREE_CODE(decl) == FUNCTION_DECL ||
	       (VAR_P(decl) && DECL_EXTERNAL(decl) && !DECL_HARD_REGISTER(decl));
}

static bool is_function_pointer(tree type)
{
	return POINTER_TYPE_P(type) && TREE_CODE(TREE_TYPE(type)) == FUNCTION_TYPE;
}

static bool is_void_pointer(tree type)
{
	return POINTER_TYPE_P(type) && VOID_TYPE_P(TREE_TYPE(type));
}

/* The types in which a function is commonly kept, until it is called */
static bool is_for_calling(tree type)
{
	return is_function_pointer(type) || is_void_pointer(type);
}

/* That includes "a | b", which GCC makes of two tests for NULL. */
static bool is_tagging(const_gimple stmt)
{
	enum tree_code code = gimple_assign_rhs_code(stmt);
	unsigned HOST_WIDE_INT mask;

	if (code != BIT_AND_EXPR && code != BIT_IOR_EXPR)
		return false;
	if (TREE_CODE(gimple_assign_rhs2(stmt)) != INTEGER_CST)
		return true;
	mask = TREE_INT_CST_LOW(gimple_assign_rhs2(stmt));
	return mask <= TAG_BITS || ~mask <= TAG_BITS;
}

/* GCC makes "p - 1 > limit" of comparisons with several constants, as in IS_ERR_OR_NULL(). */
static bool is_range_test(const_gimple stmt)
{
	imm_use_iterator users;
	use_operand_p use;

	if (TREE_CODE(gimple_assign_rhs2(stmt)) != INTEGER_CST)
		return false;

	FOR_EACH_IMM_USE_FAST(use, users, gimple_assign_lhs(stmt)) {
		gimple user = USE_STMT(use);
		tree limit = NULL_TREE;

		if (is_gimple_debug(user))
			continue;
		if (gimple_code(user) == GIMPLE_COND)
			limit = gimple_cond_rhs(user);
		else if (is_gimple_assign(user) &&
			 TREE_CODE_CLASS(gimple_assign_rhs_code(user)) == tcc_comparison)
			limit = gimple_assign_rhs2(user);
		if (!limit || TREE_CODE(limit) != INTEGER_CST)
			return false;
	}
	return true;
}

static bool is_arithmetic(const_gimple stmt)
{
	switch (gimple_assign_rhs_code(stmt)) {
	case PLUS_EXPR:
	case POINTER_PLUS_EXPR:
		return !is_range_test(stmt);
	case MINUS_EXPR:
	case POINTER_DIFF_EXPR:
		return true;
	case BIT_AND_EXPR:
	case BIT_IOR_EXPR:
		return !is_tagging(stmt);
	default:
		return false;
	}
}

/* Add what @name is a copy of to @values. Returns false if it is no copy. */
static bool push_originals(tree name, vec<tree> *values)
{
	gimple def = SSA_NAME_DEF_STMT(name);

	if (gphi *phi = dyn_cast<gphi *>(def)) {
		for (unsigned int i = 0; i < gimple_phi_num_args(phi); i++)
			values->safe_push(gimple_phi_arg_def(phi, i));
		return true;
	}
	/* OPTIMIZER_HIDE_VAR() and RELOC_HIDE() */
	if (gasm *hide = dyn_cast<gasm *>(def)) {
		if (*gimple_asm_string(hide))
			return false;
		for (unsigned int i = 0; i < gimple_asm_ninputs(hide); i++)
			values->safe_push(TREE_VALUE(gimple_asm_input_op(hide, i)));
		return true;
	}
	if (!is_gimple_assign(def) || gimple_assign_load_p(def))
		return false;

	if (gimple_assign_rhs_code(def) == COND_EXPR) {
		values->safe_push(gimple_assign_rhs2(def));
		values->safe_push(gimple_assign_rhs3(def));
	} else if (gimple_assign_single_p(def) || gimple_assign_cast_p(def) || is_tagging(def)) {
		values->safe_push(gimple_assign_rhs1(def));
	} else {
		return false;
	}
	return true;
}

/* One question about values. It is asked of each only once in a function. */
class trace {
public:
	explicit trace(void (*ask)(tree origin)) : ask(ask) { }

	void operator()(tree value)
	{
		auto_vec<tree, 16> values;

		for (values.safe_push(value); !values.is_empty(); ) {
			value = values.pop();
			if (TREE_CODE(value) != SSA_NAME ||
			    (!seen.add(value) && !push_originals(value, &values)))
				ask(value);
		}
	}

private:
	void (*ask)(tree origin);
	hash_set<tree> seen;
};

/* The function or the external object that @value is the address of, if any */
static tree addressed(tree value)
{
	tree base;

	if (TREE_CODE(value) != ADDR_EXPR)
		return NULL_TREE;
	base = get_base_address(TREE_OPERAND(value, 0));
	return base && may_be_code(base) ? base : NULL_TREE;
}

/* Of the function that is being compiled: a bit for each parameter that no wrapper would suit */
static unsigned HOST_WIDE_INT demanding;

struct helper {
	unsigned int uid;
	unsigned HOST_WIDE_INT demanding;
};

/* The functions so far. GCC compiles a callee before its callers, where it can. */
static vec<struct helper> helpers;

static void note_if_parameter(tree origin)
{
	unsigned HOST_WIDE_INT bit = 1;

	if (TREE_CODE(origin) != SSA_NAME || !SSA_NAME_IS_DEFAULT_DEF(origin))
		return;
	for (tree each = DECL_ARGUMENTS(cfun->decl); each; each = DECL_CHAIN(each), bit <<= 1) {
		if (each == SSA_NAME_VAR(origin))
			demanding |= bit;
	}
}

/* After all of the function's statements. A parameter that lives in memory is out of sight. */
static void remember_helper(void)
{
	unsigned HOST_WIDE_INT bit = 1;

	for (tree each = DECL_ARGUMENTS(cfun->decl); each; each = DECL_CHAIN(each), bit <<= 1) {
		if (!is_gimple_reg(each))
			demanding |= bit;
	}
	if (!DECL_WEAK(cfun->decl))
		helpers.safe_push({ DECL_UID(cfun->decl), demanding });
	demanding = 0;
}

static bool is_known_to_suit(tree callee, unsigned int parameter)
{
	for (const struct helper &helper : helpers) {
		if (helper.uid == DECL_UID(callee))
			return parameter < HOST_BITS_PER_WIDE_INT && !(helper.demanding >> parameter & 1);
	}
	return false;
}

static void note_if_named(tree origin)
{
	note_if_parameter(origin);
	if (tree decl = addressed(origin))
		note_use(decl, ADELIE_NOTE_INSPECTED);
}

static void note_if_code(tree origin)
{
	if (TREE_CODE(origin) == SSA_NAME && is_function_pointer(TREE_TYPE(origin)))
		note_use(current_function_decl, ADELIE_NOTE_INSPECTS);
	note_if_named(origin);
}

static void note_escape(tree origin)
{
	note_if_parameter(origin);
	if (tree decl = addressed(origin))
		note_use(decl, ADELIE_NOTE_ESCAPES);
}

/* Whatever the sum was made from, it is about to be taken for a function. */
static void note_if_computed(tree origin)
{
	gimple def = TREE_CODE(origin) == SSA_NAME ? SSA_NAME_DEF_STMT(origin) : NULL;

	if (def && is_gimple_assign(def) && is_arithmetic(def))
		note_use(current_function_decl, ADELIE_NOTE_INSPECTS);
}

/* What happens to a value */
struct questions {
	trace inspected { note_if_code };
	/* Pointers of unknown origin can be sorted, since any order will do. */
	trace ordered { note_if_named };
	trace escapes { note_escape };
	trace called { note_if_computed };
	trace returned { note_if_parameter };

	void converted(tree value, tree type)
	{
		if (is_function_pointer(type))
			called(value);
		else if (!is_void_pointer(type))
			escapes(value);
	}

	/* IS_ERR() and its kin compare with a constant, which is the same for every address. */
	void compared(enum tree_code code, tree left, tree right)
	{
		if ((code == LT_EXPR || code == LE_EXPR || code == GT_EXPR || code == GE_EXPR) &&
		    TREE_CODE(right) != INTEGER_CST) {
			ordered(left);
			ordered(right);
		}
	}
};

/* An access to memory, or an address with a constant offset, as in &MEM[&function + 16] */
static void visit_operand(tree operand, struct questions *ask)
{
	tree base;

	/* Those of an asm statement come with their constraints. */
	if (operand && TREE_CODE(operand) == TREE_LIST)
		operand = TREE_VALUE(operand);
	if (operand && TREE_CODE(operand) == ADDR_EXPR && !DECL_P(TREE_OPERAND(operand, 0)))
		operand = TREE_OPERAND(operand, 0);

	base = operand ? get_base_address(operand) : NULL_TREE;
	if (!base)
		return;
	if (TREE_CODE(base) == MEM_REF || TREE_CODE(base) == TARGET_MEM_REF)
		ask->inspected(TREE_OPERAND(base, 0));
	else if (may_be_code(base))
		note_use(base, ADELIE_NOTE_INSPECTED);
}

/* Whether the first of these parameters is "const void *", and one after it could be its size */
static bool is_buffer(tree parameters)
{
	tree type = TREE_VALUE(parameters);

	if (!is_void_pointer(type) || !TYPE_READONLY(TREE_TYPE(type)))
		return false;
	while ((parameters = TREE_CHAIN(parameters))) {
		type = TREE_VALUE(parameters);
		if (TREE_CODE(type) == INTEGER_TYPE && TYPE_UNSIGNED(type))
			return true;
	}
	return false;
}

/* An upper bound */
static unsigned int stack_words(const gcall *call)
{
	bool microsoft = lookup_attribute("ms_abi", TYPE_ATTRIBUTES(gimple_call_fntype(call)));
	unsigned int registers = microsoft ? 0 : 6, words = 0;

	for (unsigned int i = 0; i < gimple_call_num_args(call); i++) {
		tree type = TREE_TYPE(gimple_call_arg(call, i));
		unsigned int size = CEIL(int_size_in_bytes(type), UNITS_PER_WORD);

		if (size <= MIN(registers, 2))
			registers -= size;
		else
			words += size;
	}
	return words;
}

static void visit_call(gcall *call, struct questions *ask)
{
	tree type = gimple_call_fntype(call), callee = gimple_call_fndecl(call);
	tree parameters = TYPE_ARG_TYPES(type);

	if (!callee)
		ask->called(gimple_call_fn(call));

	for (unsigned int i = 0; parameters && i < gimple_call_num_args(call); i++) {
		tree argument = gimple_call_arg(call, i);

		if (is_buffer(parameters))
			ask->inspected(argument);
		/* The kernel takes callbacks as "void *". A helper in this file may do more. */
		else if (is_void_pointer(TREE_VALUE(parameters)) && callee && !DECL_EXTERNAL(callee) &&
			 !is_known_to_suit(callee, i))
			ask->escapes(argument);
		else
			ask->converted(argument, TREE_VALUE(parameters));
		parameters = TREE_CHAIN(parameters);
	}

	if ((stdarg_p(type) || !prototype_p(type)) && stack_words(call) > ADELIE_GUESSED_WORDS)
		note_use(callee ?: current_function_decl,
			 callee ? ADELIE_NOTE_OVERFED : ADELIE_NOTE_OVERFEEDS);
}

static void visit_assignment(gassign *stmt, struct questions *ask)
{
	tree left = gimple_assign_rhs1(stmt), place = gimple_assign_lhs(stmt);

	if (is_arithmetic(stmt)) {
		ask->inspected(left);
		ask->inspected(gimple_assign_rhs2(stmt));
	} else if (gimple_store_p(stmt)) {
		/* Structures have "void *" and integer members for whatever their users like. */
		if (VAR_P(place) && !is_function_pointer(TREE_TYPE(place)))
			ask->escapes(left);
		else if (POINTER_TYPE_P(TREE_TYPE(place)))
			ask->converted(left, TREE_TYPE(place));
	} else {
		ask->compared(gimple_assign_rhs_code(stmt), left, gimple_assign_rhs2(stmt));
	}
}

/* Assembly that does more with a register than hide it, store it or call it could do anything. */
static void visit_asm(gasm *stmt, struct questions *ask)
{
	if (!*gimple_asm_string(stmt) || strstr(gimple_asm_string(stmt), "call"))
		return;
	for (unsigned int i = 0; i < gimple_asm_noutputs(stmt); i++) {
		if (TREE_CODE(TREE_VALUE(gimple_asm_output_op(stmt, i))) != SSA_NAME)
			return;
	}
	for (unsigned int i = 0; gimple_asm_noutputs(stmt) && i < gimple_asm_ninputs(stmt); i++)
		ask->escapes(TREE_VALUE(gimple_asm_input_op(stmt, i)));
}

static void visit_statement(gimple stmt, struct questions *ask)
{
	if (is_gimple_debug(stmt))
		return;
	for (unsigned int i = 0; i < gimple_num_ops(stmt); i++)
		visit_operand(gimple_op(stmt, i), ask);

	if (gassign *assignment = dyn_cast<gassign *>(stmt)) {
		visit_assignment(assignment, ask);
	} else if (gcond *branch = dyn_cast<gcond *>(stmt)) {
		ask->compared(gimple_cond_code(branch), gimple_cond_lhs(branch),
			      gimple_cond_rhs(branch));
	} else if (gasm *code = dyn_cast<gasm *>(stmt)) {
		visit_asm(code, ask);
	} else if (greturn *exit = dyn_cast<greturn *>(stmt)) {
		if (tree result = gimple_return_retval(exit)) {
			ask->converted(result, TREE_TYPE(TREE_TYPE(cfun->decl)));
			ask->returned(result);
		}
	} else if (is_gimple_call(stmt) && !gimple_call_internal_p(stmt)) {
		visit_call(as_a<gcall *>(stmt), ask);
	}
}

static tree visit_initializer(tree *node, int *descend, void *data)
{
	tree value = *node, type = TREE_TYPE(value);

	if (CONVERT_EXPR_P(value) && POINTER_TYPE_P(type) && !is_for_calling(type)) {
		STRIP_NOPS(value);
		note_escape(value);
	}
	return NULL_TREE;
}

static void visit_variables(void *gcc_data, void *user_data)
{
	varpool_node *node;

	FOR_EACH_DEFINED_VARIABLE(node) {
		tree value = DECL_INITIAL(node->decl);

		if (!value || value == error_mark_node)
			continue;
		walk_tree_without_duplicates(&value, visit_initializer, NULL);

		/* __ADDRESSABLE() makes a "void *" that the link discards. */
		if (!is_function_pointer(TREE_TYPE(node->decl)) && !DECL_SECTION_NAME(node->decl)) {
			STRIP_NOPS(value);
			note_escape(value);
		}
	}
}
