// SPDX-License-Identifier: GPL-2.0-only
/*
 * The last look at code that is to run far, after alternatives, paravirt calls,
 * retpolines and returns have been patched at home.
 *
 * Relocations cannot tell the whole story by then, so decode every instruction.
 * Whatever counts from %rip has to stay inside the alias: a branch that leaves
 * is sent to the PLT, an address that is computed from %rip becomes its home
 * address, and anything else is refused.
 */
#include <linux/adelie.h>
#include <linux/err.h>
#include <linux/ftrace.h>
#include <linux/sched.h>
#include <linux/unaligned.h>

#include <asm/insn.h>
#include <asm/nops.h>
#include <asm/text-patching.h>

#include "load.h"
#include "stubs.h"

#define LEA_OPCODE		0x8d
#define LEA_RIP_SIZE		7
#define MOV_IMM32_OPCODE	0xc7

struct site {
	struct adelie_module *am;
	bool dry_run;
	unsigned int section;
	u8 *ip;
	struct insn insn;
};

static unsigned long next_ip(const struct site *site)
{
	return (unsigned long)site->ip + site->insn.length;
}

static void patch(const struct site *site, unsigned int offset, const void *bytes, size_t size)
{
	if (!site->dry_run)
		memcpy(site->ip + offset, bytes, size);
}

static int refuse(const struct site *site, const char *verb, const char *what, const char *reason)
{
	const struct adelie_load *load = site->am->load;

	return adelie_refuse(load, site->section,
			     (unsigned long)site->ip - load->sechdrs[site->section].sh_addr,
			     verb, what, reason);
}

static int refuse_target(const struct site *site, const char *verb, unsigned long target,
			 const char *reason)
{
	char name[ADELIE_NAME_SIZE];

	return refuse(site, verb, adelie_name_address(site->am->load, target, name), reason);
}

static bool is_rel32_branch(const struct insn *insn)
{
	const insn_byte_t *op = insn->opcode.bytes;

	if (insn->vex_prefix.nbytes)
		return false;
	return op[0] == CALL_INSN_OPCODE || op[0] == JMP32_INSN_OPCODE ||
	       (op[0] == 0x0f && (op[1] & 0xf0) == 0x80);
}

static bool is_fentry_call(const struct site *site, unsigned long target)
{
#ifdef CONFIG_FUNCTION_TRACER
	return target == (unsigned long)__fentry__ && *site->ip == CALL_INSN_OPCODE;
#else
	return false;
#endif
}

static int fix_branch(struct site *site)
{
	unsigned long target = next_ip(site) + site->insn.immediate.value;
	s32 distance;
	u8 *stub;

	if (adelie_is_moving_text(site->am, target))
		return 0;

	if (is_fentry_call(site, target)) {
		patch(site, 0, x86_nops[CALL_INSN_SIZE], CALL_INSN_SIZE);
		return 0;
	}

	/* An undefined weak symbol is 0. Anything else that low is data, not a branch. */
	if (site->insn.immediate.nbytes != sizeof(s32) || adelie_is_aliased(site->am, target) ||
	    (target && target < __START_KERNEL_map))
		return refuse_target(site, "branches to", target, "which is not code");

	stub = adelie_plt_stub(site->am, target);
	if (IS_ERR(stub))
		return PTR_ERR(stub);

	distance = (unsigned long)stub - next_ip(site);
	patch(site, insn_offset_immediate(&site->insn), &distance, sizeof(distance));
	return 0;
}

/*
 * "lea target(%rip), %reg" would make a pointer into the alias, and has the
 * length of "mov $target, %reg". Assembly finds its tables this way. So does
 * _THIS_IP_, which thereby keeps its meaning after a move.
 */
static int fix_lea(struct site *site, unsigned long target)
{
	insn_byte_t rex = site->insn.rex_prefix.bytes[0];
	insn_byte_t modrm = site->insn.modrm.bytes[0];
	u8 mov[LEA_RIP_SIZE];

	if (adelie_is_moving_text(site->am, target) && target != next_ip(site))
		return refuse_target(site, "computes the address of", target,
				     "which is in moving code, from %rip");
	if (site->insn.length != LEA_RIP_SIZE || !X86_REX_W(rex) || (long)target != (s32)target)
		return refuse_target(site, "computes the address of", target,
				     "from %rip, in a form that cannot be made absolute");

	mov[0] = X86_REX_R(rex) ? 0x49 : 0x48;
	mov[1] = MOV_IMM32_OPCODE;
	mov[2] = 0xc0 | X86_MODRM_REG(modrm);
	put_unaligned((u32)target, (u32 *)&mov[3]);
	patch(site, 0, mov, sizeof(mov));
	return 0;
}

static int sweep_insn(struct site *site)
{
	struct insn *insn = &site->insn;
	unsigned long target;

	if (is_rel32_branch(insn))
		return fix_branch(site);
	if (!insn_rip_relative(insn))
		return 0;

	target = next_ip(site) + insn->displacement.value;
	if (insn->opcode.bytes[0] == LEA_OPCODE && !insn->vex_prefix.nbytes)
		return fix_lea(site, target);
	/* Constants among the code would be swept as instructions, and perhaps changed. */
	if (adelie_is_moving_text(site->am, target))
		return refuse_target(site, "reaches", target, "which is data in a text section");
	if (adelie_is_aliased(site->am, target) || target == adelie_key_home(site->am))
		return 0;

	return refuse_target(site, "reaches", target,
			     "which does not move with the module, relative to %rip");
}

static int sweep_section(struct adelie_module *am, unsigned int section, bool dry_run)
{
	const Elf64_Shdr *shdr = &am->load->sechdrs[section];
	struct site site = { am, dry_run, section, (u8 *)shdr->sh_addr };
	const u8 *end = site.ip + shdr->sh_size;

	/* Alternatives have taken what they need from these. Leave no gadgets behind. */
	if (strstarts(adelie_section_name(am->load, section), ".altinstr_")) {
		if (!dry_run)
			memset(site.ip, INT3_INSN_OPCODE, shdr->sh_size);
		return 0;
	}

	for (; site.ip < end; site.ip += site.insn.length) {
		int err;

		if (insn_decode(&site.insn, site.ip, min(end - site.ip, MAX_INSN_SIZE),
				INSN_MODE_64))
			return refuse(&site, "is", "not an instruction",
				      "and data in a text section cannot be checked");
		err = sweep_insn(&site);
		if (err)
			return err;
	}
	cond_resched();
	return 0;
}

/* Both would write 32-bit calls to the kernel into the moving text. */
static void drop_patch_sites(struct module *mod)
{
#ifdef CONFIG_HAVE_STATIC_CALL_INLINE
	/* The sites go on calling the trampolines, which stay up to date. */
	mod->num_static_call_sites = 0;
#endif
#ifdef CONFIG_FTRACE_MCOUNT_RECORD
	mod->num_ftrace_callsites = 0;
#endif
}

static int unseal_wrapped_functions(struct adelie_load *load)
{
	for (unsigned int i = 0; i < load->nr_functions; i++) {
		const struct adelie_function *fn = &load->functions[i];

		if (fn->wrapper >= 0 && !adelie_unseal(adelie_function_home(load, fn)))
			return adelie_refuse(load, fn->section, fn->offset, "lacks", "an ENDBR",
					     "which IBT demands of a function with a wrapper");
	}
	return 0;
}

static int sweep(struct adelie_module *am, bool dry_run)
{
	int err = unseal_wrapped_functions(am->load);

	for (unsigned int i = 1; !err && i < am->load->hdr->e_shnum; i++) {
		if (adelie_section_moves(am->load, i))
			err = sweep_section(am, i, dry_run);
	}
	return err;
}

/* The text is still writable. This is the last stage that needs the file. */
int adelie_module_sweep(struct module *mod)
{
	struct adelie_module *am = mod->arch.adelie;
	int err = 0;

	/* A module that may yet run at home must not be left half swept. */
	if (!am->stays_home && !am->movable)
		err = sweep(am, true);

	if (adelie_settle_for_home(am, err)) {
		adelie_bypass_wrappers(am);
		err = 0;
	} else if (!err && !am->stays_home) {
		drop_patch_sites(mod);
		err = sweep(am, false);
	}
	adelie_load_free(am);
	return err;
}
