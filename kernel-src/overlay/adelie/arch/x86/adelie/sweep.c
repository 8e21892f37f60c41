// SPDX-License-Identifier: GPL-2.0-only
/*
 * The last look at code that is to run far, after alternatives, paravirt calls,
 * retpolines and returns have been patched at home.
 *
 * Relocations cannot tell the whole story by then, so decode every instruction.
 * Whatever counts from %rip has to stay inside the alias: a branch that leaves
 * is sent to the PLT, an address that is computed from %rip becomes its home
 * address, and anything else keeps the module at home.
 */
#include <linux/adelie.h>
#include <linux/err.h>
#include <linux/ftrace.h>
#include <linux/unaligned.h>

#include <asm/insn.h>
#include <asm/nops.h>
#include <asm/text-patching.h>

#include "code.h"
#include "elf.h"
#include "entries.h"
#include "frames.h"
#include "functions.h"
#include "home.h"
#include "load.h"
#include "setjmp.h"
#include "stubs.h"
#include "wrappers.h"

#define LEA_OPCODE		0x8d
#define LEA_RIP_SIZE		7
#define MOV_IMM32_OPCODE	0xc7

static int reject_target(const struct adelie_site *site, const char *verb, unsigned long target,
			 const char *reason)
{
	char name[ADELIE_NAME_SIZE];

	return adelie_reject_site(site, verb, adelie_name_address(site->am->load, target, name),
				  reason);
}

static bool is_fentry_call(const struct adelie_site *site, unsigned long target)
{
#ifdef CONFIG_FUNCTION_TRACER
	return target == (unsigned long)__fentry__ && *site->ip == CALL_INSN_OPCODE;
#else
	return false;
#endif
}

static int fix_branch(struct adelie_site *site, unsigned long target)
{
	s32 distance;
	u8 *stub;

	if (adelie_is_moving_text(site->am, target))
		return 0;

	if (is_fentry_call(site, target)) {
		memcpy(site->ip, x86_nops[CALL_INSN_SIZE], CALL_INSN_SIZE);
		return 0;
	}

	/* An undefined weak symbol is 0. Anything else that low is data, not a branch. */
	if (site->insn.immediate.nbytes != sizeof(s32) || adelie_is_aliased(site->am, target) ||
	    (target && target < __START_KERNEL_map))
		return reject_target(site, "branches to", target, "which is not code");

	stub = adelie_plt_stub(site->am, target);
	if (IS_ERR(stub))
		return PTR_ERR(stub);

	distance = (unsigned long)stub - adelie_next_ip(site);
	put_unaligned(distance, (s32 *)(site->ip + insn_offset_immediate(&site->insn)));
	return 0;
}

/*
 * "lea target(%rip), %reg" would make a pointer into the alias, and has the
 * length of "mov $target, %reg". Assembly finds its tables this way. So does
 * _THIS_IP_, which thereby keeps its meaning after a move.
 */
static int fix_lea(struct adelie_site *site, unsigned long target)
{
	insn_byte_t rex = site->insn.rex_prefix.bytes[0];
	insn_byte_t modrm = site->insn.modrm.bytes[0];
	u8 mov[LEA_RIP_SIZE];

	if (adelie_is_moving_text(site->am, target) && target != adelie_next_ip(site))
		return reject_target(site, "computes the address of", target,
				     "which is in moving code, from %rip");
	if (site->insn.length != LEA_RIP_SIZE || !X86_REX_W(rex) || (long)target != (s32)target)
		return reject_target(site, "computes the address of", target,
				     "from %rip, in a form that cannot be made absolute");

	mov[0] = X86_REX_R(rex) ? 0x49 : 0x48;
	mov[1] = MOV_IMM32_OPCODE;
	mov[2] = 0xc0 | X86_MODRM_REG(modrm);
	put_unaligned((u32)target, (u32 *)&mov[3]);
	memcpy(site->ip, mov, sizeof(mov));
	return 0;
}

static int sweep_insn(struct adelie_site *site)
{
	struct insn *insn = &site->insn;
	unsigned long target = adelie_branch_target(site);

	if (!site->valid)
		return adelie_reject_site(site, "is", "not an instruction",
					  "and data in a text section cannot be checked");
	if (target != ADELIE_NO_TARGET)
		return fix_branch(site, target);

	if (!insn_rip_relative(insn)) {
		if (adelie_area_contains(site->am, &site->am->wrappers, insn->displacement.value))
			return adelie_reject_site(site, "reads or counts from", "a function",
						  "whose address would be its wrapper's");
		return 0;
	}

	target = adelie_next_ip(site) + insn->displacement.value;
	if (insn->opcode.bytes[0] == LEA_OPCODE && !insn->vex_prefix.nbytes)
		return fix_lea(site, target);
	/* Constants among the code would be swept as instructions, and perhaps changed. */
	if (adelie_is_moving_text(site->am, target))
		return reject_target(site, "reaches", target, "which is data in a text section");
	if (adelie_is_aliased(site->am, target) || target == adelie_key_home(site->am))
		return 0;

	return reject_target(site, "reaches", target,
			     "which does not move with the module, relative to %rip");
}

/* The code of a module at home stays as it is, but others need to know if it leaps. */
static int visit(struct adelie_site *site, void *bare)
{
	int err = adelie_check_frame(site, bare);

	return err || site->am->stays_home ? err : sweep_insn(site);
}

/* Alternatives have taken what they need from these. Leave no gadgets behind. */
static void erase_replacements(struct adelie_load *load)
{
	for (unsigned int i = 1; i < load->hdr->e_shnum; i++) {
		const Elf64_Shdr *shdr = &load->sechdrs[i];

		if (adelie_section_moves(load, i) && adelie_is_replacement(load, i))
			memset((void *)shdr->sh_addr, INT3_INSN_OPCODE, shdr->sh_size);
	}
}

/* Both would write 32-bit calls to the kernel into the moving text. */
static int prepare_patch_sites(struct adelie_module *am)
{
#ifdef CONFIG_HAVE_STATIC_CALL_INLINE
	/* The sites go on calling the trampolines, which stay up to date. */
	am->mod->num_static_call_sites = 0;
#endif
#ifdef CONFIG_DYNAMIC_FTRACE
	if (am->mod->num_ftrace_callsites)
		am->ftrace_stub = adelie_plt_stub(am, FTRACE_REGS_ADDR);
#endif
	return PTR_ERR_OR_ZERO(am->ftrace_stub);
}

static int unseal_wrapped_functions(struct adelie_load *load)
{
	for (unsigned int i = 0; i < load->nr_functions; i++) {
		const struct adelie_function *fn = &load->functions[i];

		/* The way to a careful one is a retpoline. */
		if (fn->wrapper >= 0 && !adelie_needs_care(fn) &&
		    !adelie_unseal(adelie_function_home(load, fn)))
			return adelie_reject(load, fn->section, fn->offset, "lacks", "an ENDBR",
					     "which IBT demands of a function with a wrapper");
	}
	return 0;
}

/* The text is still writable. This is the last stage that needs the file. */
int adelie_module_sweep(struct module *mod)
{
	struct adelie_module *am = mod->arch.adelie;
	struct adelie_bare bare = { };
	int err;

	if (am->movable && !am->stays_home)
		adelie_replace_setjmp(am);
	err = adelie_walk_code(am, visit, &bare);
	if (!err && !am->stays_home) {
		err = adelie_check_entries(am) ?: unseal_wrapped_functions(am->load) ?:
		      prepare_patch_sites(am);
		erase_replacements(am->load);
	}
	adelie_load_free(am);
	return err;
}
