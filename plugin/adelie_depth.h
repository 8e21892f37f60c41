/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Part of the plugin: code that measures its stack.
 *
 * Code that asks how much stack it has left subtracts current->stack from the
 * address of a local variable, as the Lua in ZFS does before it recurses. On a
 * pooled stack that would be terabytes. Every stack is aligned to its size, so
 * the low bits of the difference are right on any of them.
 */

static tree before_casts(tree value)
{
	while (TREE_CODE(value) == SSA_NAME) {
		gimple def = SSA_NAME_DEF_STMT(value);

		if (!gimple_assign_cast_p(def) && !gimple_assign_single_p(def))
			break;
		value = gimple_assign_rhs1(def);
	}
	return value;
}

static bool is_named(tree name, const char *text)
{
	return name && TREE_CODE(name) == IDENTIFIER_NODE && id_equal(name, text);
}

static bool is_task_stack(tree value)
{
	tree field = TREE_CODE(value) == COMPONENT_REF ? TREE_OPERAND(value, 1) : NULL_TREE;

	return field && is_named(DECL_NAME(field), "stack") &&
	       is_named(TYPE_NAME(DECL_CONTEXT(field)), "task_struct");
}

static bool is_in_frame(tree value)
{
	if (TREE_CODE(value) == ADDR_EXPR)
		return auto_var_in_fn_p(get_base_address(TREE_OPERAND(value, 0)), cfun->decl);
	if (TREE_CODE(value) == SSA_NAME)
		return gimple_call_builtin_p(SSA_NAME_DEF_STMT(value), BUILT_IN_FRAME_ADDRESS);
	return VAR_P(value) && is_named(DECL_NAME(value), "current_stack_pointer");
}

static void keep_depth_right(gimple_stmt_iterator *at)
{
	gimple stmt = gsi_stmt(*at);
	tree depth, whole, mask;

	if (!is_gimple_assign(stmt) ||
	    (gimple_assign_rhs_code(stmt) != MINUS_EXPR &&
	     gimple_assign_rhs_code(stmt) != POINTER_DIFF_EXPR) ||
	    !is_in_frame(before_casts(gimple_assign_rhs1(stmt))) ||
	    !is_task_stack(before_casts(gimple_assign_rhs2(stmt))))
		return;

	depth = gimple_assign_lhs(stmt);
	whole = make_ssa_name(TREE_TYPE(depth));
	mask = build_int_cst(TREE_TYPE(depth), ADELIE_STACK_BYTES - 1);
	gimple_assign_set_lhs(stmt, whole);
	update_stmt(stmt);
	gsi_insert_after(at, gimple_build_assign(depth, BIT_AND_EXPR, whole, mask), GSI_NEW_STMT);
}
