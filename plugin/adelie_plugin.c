// SPDX-License-Identifier: GPL-2.0-only
/*
 * GCC plugin for the objects of modules.
 *
 * In every module, it keeps constants read-only. With
 * -mno-direct-extern-access, GCC makes a constant writable if it holds an
 * address, for the sake of a dynamic linker. That would expose every table of
 * operations, and the kernel's loader has no need of it.
 *
 * In a movable module (-fplugin-arg-adelie_plugin-movable), it does two more things.
 *
 * It encrypts return addresses. A function XORs its own with the key as its
 * first act, and again just before it returns or makes a sibling call. The key
 * is read relative to %rip, so each generation has its own, and a call that
 * outlives a move finishes with the key that it started with.
 *
 * It describes the functions. A wrapper puts a frame between a function and its
 * caller, so it has to copy the arguments that were passed on the stack. Only
 * the compiler knows how many there are. Each function that encrypts gets a
 * record in .adelie.args:
 *
 *	.quad	function
 *	.quad	bytes of stack arguments, or -1 if it is variadic
 *
 * Each object also gets one empty record: the section is what marks a module as
 * movable.
 *
 * The kernel build copies this file to scripts/gcc-plugins/, and compiles it
 * as C++.
 */

#include "gcc-common.h"
#include "target.h"

__visible int plugin_is_GPL_compatible;

static struct plugin_info adelie_plugin_info = {
	.version	= PLUGIN_VERSION,
	.help		= "movable\tencrypt return addresses, and record the size of stack arguments\n",
};

static int no_relocation_needs_writable_data(void)
{
	return 0;
}

static void emit_record(const char *symbol, HOST_WIDE_INT bytes)
{
	fputs("\t.pushsection .adelie.args, \"a\"\n\t.balign 8\n\t.quad ", asm_out_file);
	if (symbol)
		assemble_name(asm_out_file, symbol);
	else
		fputs("0", asm_out_file);
	fprintf(asm_out_file, ", " HOST_WIDE_INT_PRINT_DEC "\n\t.popsection\n", bytes);
}

/* As in asm/adelie_return.h */
#define KEY_SYMBOL "__adelie_key"

/* No register keeps the key, because interrupts and warnings save them all. */
static rtx toggle_return_address(void)
{
	rtx code = gen_rtx_ASM_INPUT_loc(VOIDmode,
					 "movq " KEY_SYMBOL "(%rip), %r11\n"
					 "\txorq %r11, (%rsp)\n"
					 "\txorl %r11d, %r11d",
					 BUILTINS_LOCATION);

	MEM_VOLATILE_P(code) = 1;
	return code;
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

static unsigned int adelie_execute(void)
{
	rtx symbol = XEXP(DECL_RTL(current_function_decl), 0);

	/* These return in their own way, or have promised to keep %r11. */
	if (has_attribute("naked") || has_attribute("interrupt") ||
	    has_attribute("no_caller_saved_registers"))
		return 0;

	for (rtx_insn *insn = get_insns(); insn; insn = NEXT_INSN(insn)) {
		if (returnjump_p(insn) || (CALL_P(insn) && SIBLING_CALL_P(insn)))
			emit_insn_before(toggle_return_address(), insn);
	}
	/* That is before any label that a loop returns to. */
	emit_insn_after(toggle_return_address(), entry_point());

	emit_record(XSTR(symbol, 0), cfun->stdarg ? -1 : crtl->args.size.to_constant());
	return 0;
}

#define PASS_NAME adelie
#define NO_GATE
#include "gcc-generate-rtl-pass.h"

static void adelie_finish_unit(void *gcc_data, void *user_data)
{
	if (!asm_out_file)
		return;
	fputs("\t.weak " KEY_SYMBOL "\n", asm_out_file);
	emit_record(NULL, 0);
}

__visible int plugin_init(struct plugin_name_args *info, struct plugin_gcc_version *version)
{
	/* By then nothing is cloned, moved or shrink-wrapped any more. */
	PASS_INFO(adelie, "shorten", 1, PASS_POS_INSERT_BEFORE);
	bool movable = false;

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

	if (movable) {
		register_callback(info->base_name, PLUGIN_PASS_MANAGER_SETUP, NULL, &adelie_pass_info);
		register_callback(info->base_name, PLUGIN_FINISH_UNIT, adelie_finish_unit, NULL);
	}
	return 0;
}
