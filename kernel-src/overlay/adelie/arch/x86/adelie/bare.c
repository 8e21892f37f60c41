// SPDX-License-Identifier: GPL-2.0-only
/*
 * The stack of assembly that objtool was told to pass over. Ciphers and hashes
 * from user space are: they copy %rsp to a register or into their frame, align
 * the stack, and load the copy at the end.
 *
 * So follow those copies, in the order of the code. That finds the ways in which
 * assembly is written, and is no proof. The unwinder stops at such a function,
 * so a task that sleeps in one is never migrated.
 */
#include <linux/limits.h>

#include <asm/text-patching.h>

#include "bare.h"
#include "functions.h"

/* In place of a distance */
#define FOREIGN		INT_MIN
#define IN_FRAME	INT_MAX

#define PUSH	0x50
#define NOP	0x0f1f

int adelie_reject_slot(const struct adelie_site *site)
{
	return adelie_reject_site(site, "reaches for", "its return address",
				  "which has to stay where a move can find it");
}

static bool has_wrapper(const struct adelie_bare *bare)
{
	return !bare->around || bare->around->wrapper >= 0;
}

/* @at is the offset of the memory operand from the first stack argument. */
int adelie_check_argument(struct adelie_bare *bare, const struct adelie_site *site,
			  const struct adelie_operands *ops, long at)
{
	if (!site->am->load->wraps_assembly ||
	    (adelie_only_reads(&site->insn, ops) && !ops->indexed && at < 8 * ADELIE_GUESSED_WORDS))
		return 0;

	bare->needs_caller = true;
	if (!has_wrapper(bare) && !bare->jumps_on)
		return 0;
	return adelie_reject_site(site, "does more than fetch an argument from", "its caller's frame",
				  "of which a wrapper passes only a copy");
}

/* Of a jump from assembly to the start of a function, which so gets the same frame */
int adelie_check_tail_call(struct adelie_bare *bare, const struct adelie_site *site)
{
	bare->jumps_on |= has_wrapper(bare);
	if (!bare->jumps_on || !bare->needs_caller)
		return 0;
	return adelie_reject_site(site, "jumps", "to another function",
				  "and some assembly needs more of its caller's frame than a wrapper passes");
}

/* At the start of @fn, which is assembly; or with NULL, of C */
void adelie_enter_function(struct adelie_bare *bare, const struct adelie_function *fn, bool is_bare)
{
	bare->around = fn;
	bare->follows = is_bare;
	if (!is_bare)
		return;

	for (int reg = 0; reg < NR_REGS; reg++)
		bare->now.regs[reg] = reg == RSP ? 0 : FOREIGN;
	bare->now.kept = FOREIGN;
	bare->at_branch = bare->now;
}

static int value_of(const struct adelie_pointers *now, int reg)
{
	return reg == NO_REG ? FOREIGN : now->regs[reg];
}

bool adelie_is_own_frame(const struct adelie_bare *bare, int reg)
{
	return value_of(&bare->now, reg) != FOREIGN;
}

static bool is_known(int value)
{
	return value != FOREIGN && value != IN_FRAME;
}

static int plus(int value, long offset)
{
	if (!is_known(value))
		return value;
	return abs(value + offset) < THREAD_SIZE ? value + offset : IN_FRAME;
}

static bool leaves(const struct adelie_site *site, const struct adelie_operands *ops)
{
	return ops->opcode == RET_INSN_OPCODE ||
	       (ops->opcode == JMP32_INSN_OPCODE &&
		!adelie_is_moving_text(site->am, adelie_branch_target(site)));
}

/* For a movable module */
int adelie_check_bare(struct adelie_bare *bare, const struct adelie_site *site,
		      const struct adelie_operands *ops)
{
	const int sp = bare->now.regs[RSP];
	const int at = plus(value_of(&bare->now, ops->base), site->insn.displacement.value);

	if (ops->opcode == MOV_OUT && ops->rm == NO_REG && at == FOREIGN &&
	    adelie_is_own_frame(bare, ops->reg))
		return adelie_reject_site(site, "stores", "its stack pointer",
					  "so another function may come back to its frame");
	if (leaves(site, ops) && is_known(sp) && sp)
		return adelie_reject_site(site, "returns in", "a way of its own",
					  "which would skip a wrapper's frame");
	if (adelie_is_pop(ops) && is_known(sp) && sp >= 0)
		return adelie_reject_slot(site);

	if (!is_known(at) || at < 0 || ops->opcode == LEA || ops->opcode == NOP)
		return 0;
	return at < 8 ? adelie_reject_slot(site) : adelie_check_argument(bare, site, ops, at - 8);
}

static void set(struct adelie_pointers *now, int reg, int value)
{
	if (reg != NO_REG)
		now->regs[reg] = reg == RSP && value == FOREIGN ? IN_FRAME : value;
}

static void follow_move(struct adelie_pointers *now, const struct insn *insn,
			const struct adelie_operands *ops)
{
	const bool wide = X86_REX_W(insn->rex_prefix.value);
	const bool on_stack = value_of(now, ops->base) != FOREIGN && !ops->indexed;
	const int offset = insn->displacement.value;
	int value = FOREIGN;

	if (ops->opcode == MOV_OUT) {
		value = wide ? value_of(now, ops->reg) : FOREIGN;
		set(now, ops->rm, value);
		if (on_stack && value != FOREIGN && now->kept == FOREIGN) {
			now->kept = value;
			now->kept_at = offset;
		}
		return;
	}

	if (ops->opcode == LEA && !ops->indexed)
		value = plus(value_of(now, ops->base), offset);
	else if (ops->opcode == MOV_IN)
		value = on_stack && offset == now->kept_at ? now->kept : value_of(now, ops->rm);
	set(now, ops->reg, wide ? value : FOREIGN);
}

static void follow_constant(struct adelie_pointers *now, const struct insn *insn,
			    const struct adelie_operands *ops)
{
	const int value = value_of(now, ops->rm);

	switch (ops->reg & 7) {
	case 0:				/* add */
		set(now, ops->rm, plus(value, insn->immediate.value));
		break;
	case 5:				/* sub */
		set(now, ops->rm, plus(value, -(long)insn->immediate.value));
		break;
	case 7:				/* cmp */
		break;
	default:
		set(now, ops->rm, value == FOREIGN ? FOREIGN : IN_FRAME);
	}
}

/* Go past the instruction. */
void adelie_follow_bare(struct adelie_bare *bare, const struct adelie_site *site,
			const struct adelie_operands *ops)
{
	struct adelie_pointers *now = &bare->now;

	switch (ops->opcode) {
	case MOV_OUT:
	case MOV_IN:
	case LEA:
		follow_move(now, &site->insn, ops);
		break;
	case 0x81:
	case 0x83:
		follow_constant(now, &site->insn, ops);
		break;
	case 0x00 ... 0x37:		/* arithmetic, whose direction is a bit */
		set(now, ops->opcode & 2 ? ops->reg : ops->rm, FOREIGN);
		break;
	case 0x63:			/* the extending moves */
	case 0x0fb6 ... 0x0fb7:
	case 0x0fbe ... 0x0fbf:
		set(now, ops->reg, FOREIGN);
		break;
	case 0xb8:			/* mov $imm */
	case 0xc7:
		set(now, ops->rm, FOREIGN);
		break;
	case 0xc9:			/* leave */
		set(now, RSP, plus(now->regs[RBP], 8));
		set(now, RBP, FOREIGN);
		break;
	case 0x70 ... 0x7f:		/* jcc */
	case 0x0f80 ... 0x0f8f:
		bare->at_branch = *now;
		break;
	case RET_INSN_OPCODE:		/* Only a branch leads to what follows. */
	case JMP32_INSN_OPCODE:
	case JMP8_INSN_OPCODE:
		if (leaves(site, ops))
			*now = bare->at_branch;
		break;
	case 0xff:
		if ((ops->reg & 7) != 6)
			break;
		fallthrough;
	case PUSH:
	case 0x68:
	case 0x6a:
	case 0x9c:
		set(now, RSP, plus(now->regs[RSP], -8));
		break;
	default:
		if (adelie_is_pop(ops)) {
			set(now, RSP, plus(now->regs[RSP], 8));
			set(now, ops->rm, FOREIGN);
		}
	}
}
