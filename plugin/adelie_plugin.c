// SPDX-License-Identifier: GPL-2.0-only
/*
 * GCC plugin for the objects of modules.
 *
 * In every module, it keeps constants read-only. With
 * -mno-direct-extern-access, GCC makes a constant writable if it holds an
 * address, for the sake of a dynamic linker. That would expose every table of
 * operations, and the kernel's loader has no need of it.
 *
 * In every module, it also describes the code to the loader, in the notes of
 * adelie_notes.h. Only the compiler knows where a function's arguments are, which
 * registers its callers count on, and what becomes of its address.
 *
 * In a movable module (-fplugin-arg-adelie_plugin-movable), it encrypts return
 * addresses. A function XORs its own with the key as its first act, and again
 * just before it returns or makes a sibling call. The key is read relative to
 * %rip, so each generation has its own, and a call that outlives a move finishes
 * with the key that it started with.
 *
 * The kernel build copies this file to scripts/gcc-plugins/, and compiles it
 * as C++.
 */

#include "bversion.h"

/* gcc-common.h uses these, and GCC 16 no longer has them. */
#if BUILDING_GCC_VERSION >= 16000
#define CONST_CAST(type, x)	const_cast<type>(x)
#define CONST_CAST_TREE(x)	const_cast<tree>(x)
#endif

#include "gcc-common.h"
#include "regs.h"
#include "function-abi.h"
#include "target.h"

#include "adelie_notes.h"
#include "adelie_depth.h"
#include "adelie_uses.h"

__visible int plugin_is_GPL_compatible;

static struct plugin_info adelie_plugin_info = {
	.version	= PLUGIN_VERSION,
	.help		= "movable\tencrypt return addresses\n",
};

static bool movable;

/* Of the function that is being compiled: the flags that are known before it is RTL */
static unsigned int early_flags;

static int no_relocation_needs_writable_data(void)
{
	return 0;
}

/* @symbol and @size are expressions for the assembler. */
static void emit_note(const char *symbol, enum adelie_note_kind kind, unsigned int flags = 0,
		      const char *size = "0", unsigned int stack_bytes = 0)
{
	fprintf(asm_out_file,
		"\t.pushsection " ADELIE_NOTES_SECTION ", \"a\"\n\t.balign 8\n"
		"\t.quad %s\n\t.long %d, %u, %s, %u\n\t.popsection\n",
		symbol, kind, flags, size, stack_bytes);
}

static rtx assembly(const char *text)
{
	rtx code = gen_rtx_ASM_INPUT_loc(VOIDmode, ggc_strdup(text), BUILTINS_LOCATION);

	MEM_VOLATILE_P(code) = 1;
	return code;
}

/* As in asm/adelie_return.h */
#define KEY_SYMBOL "__adelie_key"

/* For measuring a call without encryption */
#define UNENCRYPTED_ATTRIBUTE "adelie_unencrypted"

/* No register keeps the key, because interrupts and warnings save them all. */
static rtx toggle_return_address(void)
{
	return assembly("movq " KEY_SYMBOL "(%rip), %r11\n"
			"\txorq %r11, (%rsp)\n"
			"\txorl %r11d, %r11d");
}

static bool has_attribute(const char *name)
{
	return lookup_attribute(name, DECL_ATTRIBUTES(current_function_decl)) ||
	       lookup_attribute(name, TYPE_ATTRIBUTES(TREE_TYPE(current_function_decl)));
}

/* What has to stay ahead of everything else: an ENDBR, or the note that starts the function */
static rtx_insn *entry_point(void)
{
	rtx_insn *first = next_nonnote_nondebug_insn(get_insns());

	if (first && NONJUMP_INSN_P(first) && GET_CODE(PATTERN(first)) == UNSPEC_VOLATILE &&
	    XINT(PATTERN(first), 1) == UNSPECV_NOP_ENDBR)
		return first;
	return get_insns();
}

static bool keeps_every_register(void)
{
	return has_attribute("no_caller_saved_registers") || has_attribute("interrupt");
}

static bool is_scratch(int reg)
{
	return crtl->abi->clobbers_full_reg_p(reg) && !global_regs[reg];
}

/* Whether it would mind what the trampoline does to registers and to the stack's alignment */
static bool has_own_convention(void)
{
	for (int reg : { AX_REG, DI_REG, SI_REG, R10_REG, R11_REG }) {
		if (!is_scratch(reg))
			return true;
	}
	return cfun->machine->call_abi != SYSV_ABI || cfun->stdarg || keeps_every_register() ||
	       DECL_STATIC_CHAIN(current_function_decl) || global_regs[BP_REG] ||
	       MAX(INCOMING_STACK_BOUNDARY, crtl->parm_stack_boundary) > BITS_PER_WORD;
}

static void encrypt(void)
{
	for (rtx_insn *insn = get_insns(); insn; insn = NEXT_INSN(insn)) {
		if (returnjump_p(insn) || (CALL_P(insn) && SIBLING_CALL_P(insn)))
			emit_insn_before(toggle_return_address(), insn);
	}
	/* That is before any label that a loop returns to. */
	emit_insn_after(toggle_return_address(), entry_point());
}

/* Describe the code from the label @part to a new one, which goes after @last. */
static void describe_part(const char *part, enum adelie_note_kind kind, unsigned int flags,
			  rtx_insn *last)
{
	emit_insn_after(assembly(ACONCAT((part, "_end:", NULL))), last);
	emit_note(part, kind, flags, ACONCAT((part, "_end - ", part, NULL)),
		  crtl->args.size.to_constant());
}

static void describe(unsigned int flags)
{
	const char *symbol = XSTR(XEXP(DECL_RTL(current_function_decl), 0), 0);
	rtx_insn *split = get_insns();
	char start[32];

	/* By a label, because the name of a weak function may come to mean another. */
	sprintf(start, ".Ladelie%d", current_function_funcdef_no);
	fprintf(asm_out_file, "\t.set %s, %s\n", start, targetm.strip_name_encoding(symbol));

	while (split && !(NOTE_P(split) && NOTE_KIND(split) == NOTE_INSN_SWITCH_TEXT_SECTIONS))
		split = NEXT_INSN(split);
	describe_part(start, ADELIE_NOTE_FUNCTION, flags, split ? PREV_INSN(split) : get_last_insn());

	if (split) {
		strcat(start, "_cold");
		emit_insn_after(assembly(ACONCAT((start, ":", NULL))), split);
		describe_part(start, ADELIE_NOTE_COLD_PART, flags, get_last_insn());
	}
}

static unsigned int adelie_execute(void)
{
	unsigned int flags = early_flags;

	/* These return in their own way, and so count as assembly. */
	if (has_attribute("naked") || has_attribute("interrupt"))
		return 0;

	if (has_own_convention())
		flags |= ADELIE_OWN_CONVENTION;
	if (cfun->calls_alloca)
		flags |= ADELIE_GROWS_FRAME;
	if (crtl->tail_call_emit)
		flags |= ADELIE_TAIL_CALLS;

	if (movable && fixed_regs[R11_REG] && is_scratch(R11_REG) && !keeps_every_register() &&
	    !has_attribute(UNENCRYPTED_ATTRIBUTE)) {
		encrypt();
		flags |= ADELIE_ENCRYPTS;
	}
	describe(flags);
	return 0;
}

#define PASS_NAME adelie
#define NO_GATE
#include "gcc-generate-rtl-pass.h"

/* A volatile asm statement with one operand */
static gasm *build_asm(const char *text, const char *constraint, tree value)
{
	tree name = build_tree_list(NULL_TREE, build_string(strlen(constraint) + 1, constraint));
	bool output = *constraint == '=';
	vec<tree, va_gc> *operands = NULL;
	gasm *stmt;

	vec_safe_push(operands, build_tree_list(name, value));
	stmt = gimple_build_asm_vec(text, output ? NULL : operands, output ? operands : NULL,
				    NULL, NULL);
	gimple_asm_set_volatile(stmt, true);
	if (output)
		SSA_NAME_DEF_STMT(value) = stmt;
	return stmt;
}

/* GCC never saves a fixed register, but whatever this function calls may change it. */
static void keep_r11(void)
{
	tree saved = make_ssa_name(long_unsigned_type_node);
	edge_iterator exits;
	edge exit;

	gsi_insert_on_edge_immediate(single_succ_edge(ENTRY_BLOCK_PTR_FOR_FN(cfun)),
				     build_asm("movq %%r11, %0", "=r", saved));

	FOR_EACH_EDGE(exit, exits, EXIT_BLOCK_PTR_FOR_FN(cfun)->preds) {
		gimple_stmt_iterator last = gsi_last_bb(exit->src);

		gsi_insert_before(&last, build_asm("movq %0, %%r11", "r", saved), GSI_SAME_STMT);
	}
}

static unsigned int adelie_uses_execute(void)
{
	bool names_label = false, computes_goto = false;
	struct questions ask;
	basic_block block;

	early_flags = 0;
	FOR_EACH_BB_FN(block, cfun) {
		for (gphi_iterator at = gsi_start_phis(block); !gsi_end_p(at); gsi_next(&at)) {
			for (unsigned int i = 0; i < gimple_phi_num_args(at.phi()); i++)
				visit_operand(gimple_phi_arg_def(at.phi(), i), &ask);
		}
		for (gimple_stmt_iterator at = gsi_start_bb(block); !gsi_end_p(at); gsi_next(&at)) {
			visit_statement(gsi_stmt(at), &ask);
			if (gimple_call_builtin_p(gsi_stmt(at), BUILT_IN_RETURN_ADDRESS))
				early_flags |= ADELIE_ASKS_FOR_CALLER;
			if (glabel *label = dyn_cast<glabel *>(gsi_stmt(at)))
				names_label |= FORCED_LABEL(gimple_label_label(label));
			computes_goto |= computed_goto_p(gsi_stmt(at));
			if (movable)
				keep_depth_right(&at);
		}
	}

	if (names_label && !computes_goto && !cfun->has_nonlocal_label)
		early_flags |= ADELIE_NAMES_LABELS;
	remember_helper();

	if (fixed_regs[R11_REG] && !global_regs[R11_REG] && keeps_every_register())
		keep_r11();
	return 0;
}

#define PASS_NAME adelie_uses
#define NO_GATE
#include "gcc-generate-gimple-pass.h"

static void adelie_finish_unit(void *gcc_data, void *user_data)
{
	if (!asm_out_file)
		return;

	for (const struct use &use : uses) {
		const char *symbol = targetm.strip_name_encoding(use.symbol);
		tree name = maybe_get_identifier(symbol);

		if (name && TREE_SYMBOL_REFERENCED(name))
			emit_note(symbol, use.kind);
	}
	if (movable) {
		fputs("\t.weak " KEY_SYMBOL "\n", asm_out_file);
		emit_note("0", ADELIE_NOTE_MOVABLE);
	}
}

static void register_attributes(void *gcc_data, void *user_data)
{
	static struct attribute_spec unencrypted;

	unencrypted.name = UNENCRYPTED_ATTRIBUTE;
	unencrypted.decl_required = true;
	register_attribute(&unencrypted);
}

__visible int plugin_init(struct plugin_name_args *info, struct plugin_gcc_version *version)
{
	/* By then nothing is cloned, moved or shrink-wrapped any more. */
	PASS_INFO(adelie, "shorten", 1, PASS_POS_INSERT_BEFORE);
	PASS_INFO(adelie_uses, "optimized", 1, PASS_POS_INSERT_BEFORE);

	if (!plugin_default_version_check(version, &gcc_version)) {
		error(G_("%s was built for another compiler: rebuild the kernel"),
		      info->base_name);
		return 1;
	}
	for (int i = 0; i < info->argc; i++) {
		if (strcmp(info->argv[i].key, "movable")) {
			error(G_("%s has no option %qs"), info->base_name, info->argv[i].key);
			return 1;
		}
		movable = true;
	}

	register_callback(info->base_name, PLUGIN_INFO, NULL, &adelie_plugin_info);
	targetm.asm_out.reloc_rw_mask = no_relocation_needs_writable_data;

	register_callback(info->base_name, PLUGIN_ATTRIBUTES, register_attributes, NULL);
	register_callback(info->base_name, PLUGIN_ALL_IPA_PASSES_END, visit_variables, NULL);
	register_callback(info->base_name, PLUGIN_PASS_MANAGER_SETUP, NULL, &adelie_uses_pass_info);
	register_callback(info->base_name, PLUGIN_PASS_MANAGER_SETUP, NULL, &adelie_pass_info);
	register_callback(info->base_name, PLUGIN_FINISH_UNIT, adelie_finish_unit, NULL);
	return 0;
}
