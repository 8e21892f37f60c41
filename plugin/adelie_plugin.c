// SPDX-License-Identifier: GPL-2.0-only
/*
 * GCC plugin for the objects of modules. It has two jobs.
 *
 * In every module, it keeps constants read-only. With
 * -mno-direct-extern-access, GCC makes a constant writable if it holds an
 * address, for the sake of a dynamic linker. That would expose every table of
 * operations, and the kernel's loader has no need of it.
 *
 * In a movable module (-fplugin-arg-adelie_plugin-movable), it describes the functions.
 * A wrapper puts a frame between a function and its caller, so it has to copy
 * the arguments that were passed on the stack. Only the compiler knows how many
 * there are. For each function, this plugin adds a record to .adelie.args:
 *
 *	.quad	function
 *	.quad	bytes of stack arguments
 *
 * A variadic function gets none, so the loader treats it like assembly, whose
 * arguments it cannot know either. Each object also gets one empty record: the
 * section is what marks a module as movable.
 *
 * The kernel build copies this file to scripts/gcc-plugins/, and compiles it
 * as C++.
 */

#include "gcc-common.h"
#include "target.h"

__visible int plugin_is_GPL_compatible;

static struct plugin_info adelie_plugin_info = {
	.version	= PLUGIN_VERSION,
	.help		= "movable\trecord the size of each function's stack arguments\n",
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

static unsigned int adelie_args_execute(void)
{
	rtx symbol = XEXP(DECL_RTL(current_function_decl), 0);

	if (!cfun->stdarg)
		emit_record(XSTR(symbol, 0), crtl->args.size.to_constant());
	return 0;
}

#define PASS_NAME adelie_args
#define NO_GATE
#include "gcc-generate-rtl-pass.h"

static void adelie_finish_unit(void *gcc_data, void *user_data)
{
	if (asm_out_file)
		emit_record(NULL, 0);
}

__visible int plugin_init(struct plugin_name_args *info, struct plugin_gcc_version *version)
{
	/* By then cloning is over, and the function is certain to be emitted. */
	PASS_INFO(adelie_args, "final", 1, PASS_POS_INSERT_BEFORE);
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
		register_callback(info->base_name, PLUGIN_PASS_MANAGER_SETUP, NULL,
				  &adelie_args_pass_info);
		register_callback(info->base_name, PLUGIN_FINISH_UNIT, adelie_finish_unit, NULL);
	}
	return 0;
}
