// SPDX-License-Identifier: GPL-2.0-only
/*
 * kprobes in code that runs from an alias.
 *
 * A probe is set at home, and its handlers see home addresses. A copy of the
 * instruction runs near home, where it finds the same data. Afterwards the code
 * resumes in the generation that it left.
 *
 * All of this can run for a probe on any function, and so calls none that can have one.
 */
#include <linux/adelie.h>
#include <linux/kprobes.h>

#include <asm/insn-eval.h>
#include <asm/text-patching.h>

#include "core.h"
#include "unwind.h"

#define MOV_IN_OPCODE	0x8b
#define XOR_IN_OPCODE	0x33
#define KEY_INSN_SIZE	7

/* Of the step that is under way, and of one that has interrupted it */
static DEFINE_PER_CPU(unsigned long[2], step_deltas);

static nokprobe_inline unsigned long *step_delta(void)
{
	return raw_cpu_ptr(step_deltas) + (get_kprobe_ctlblk()->kprobe_status == KPROBE_REENTER);
}

static nokprobe_inline unsigned long *handlers_delta(void)
{
	return raw_cpu_ptr(adelie_probed_deltas) + adelie_probe_depth();
}

static nokprobe_inline bool is_in_step(unsigned long ip)
{
	const struct kprobe *p = kprobe_running();

	return p && p->ainsn.insn && ip - (unsigned long)p->ainsn.insn < MAX_INSN_SIZE;
}

/* In place of kprobe_int3_handler() */
int adelie_kprobe_int3(struct pt_regs *regs)
{
	const unsigned long site = regs->ip - INT3_INSN_SIZE, sp = regs->sp;
	unsigned long *delta = handlers_delta();
	int handled;

	if (user_mode(regs))
		return 0;

	if (is_in_step(site)) {
		*delta = *step_delta();
	} else {
		*delta = site - adelie_home(site);
		regs->ip -= *delta;
	}
	handled = kprobe_int3_handler(regs);
	if (is_in_step(regs->ip))
		*step_delta() = *delta;

	regs->ip = adelie_back_to_alias(regs->ip, *delta);
	/* An emulated call */
	if (regs->sp == sp - sizeof(long))
		*(unsigned long *)regs->sp = adelie_back_to_alias(*(unsigned long *)regs->sp, *delta);
	return handled;
}
NOKPROBE_SYMBOL(adelie_kprobe_int3);

/* The step of @p has faulted. Where is the instruction that it stands for? */
unsigned long adelie_kprobe_origin(const struct kprobe *p)
{
	return (unsigned long)p->addr + *step_delta();
}
NOKPROBE_SYMBOL(adelie_kprobe_origin);

/* The key is the one thing that home does not have. */
static void emulate_key_read(struct kprobe *p, struct pt_regs *regs)
{
	const u8 *copy = p->ainsn.insn;
	const unsigned long key_home = (unsigned long)copy + KEY_INSN_SIZE + *(s32 *)(copy + 3);
	const unsigned long key = *(unsigned long *)(key_home + *handlers_delta());
	unsigned long *reg = (void *)regs + p->ainsn.rel32;

	*reg = copy[1] == XOR_IN_OPCODE ? *reg ^ key : key;
	regs->ip += KEY_INSN_SIZE - INT3_INSN_SIZE;
}
NOKPROBE_SYMBOL(emulate_key_read);

/* @insn is the instruction that @p displaces. */
int adelie_prepare_kprobe(struct kprobe *p, struct insn *insn)
{
	const unsigned long addr = (unsigned long)p->addr;
	const struct adelie_module *am = adelie_far_at(addr);
	const insn_byte_t opcode = insn->opcode.bytes[0], rex = insn->rex_prefix.value;

	if (!am)
		return 0;

	/* What Adelie has added goes by the name of the function before it. */
	if (adelie_area_contains(am, &am->plt, addr) || adelie_area_contains(am, &am->jumps, addr) ||
	    adelie_area_contains(am, &am->fixed, addr))
		return -EINVAL;

	if (!insn_rip_relative(insn) ||
	    addr + insn->length + insn->displacement.value != adelie_key_home(am))
		return 0;
	if (insn->length != KEY_INSN_SIZE || !X86_REX_W(rex) ||
	    (opcode != MOV_IN_OPCODE && opcode != XOR_IN_OPCODE))
		return -EOPNOTSUPP;

	p->ainsn.emulate_op = emulate_key_read;
	p->ainsn.rel32 = pt_regs_offset(NULL, X86_MODRM_REG(insn->modrm.value) | !!X86_REX_R(rex) << 3);
	return 0;
}
