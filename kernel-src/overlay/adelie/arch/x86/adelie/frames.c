// SPDX-License-Identifier: GPL-2.0-only
/*
 * Whether code treats its stack as a movable module has to.
 *
 * A return address has to stay in its slot until it is returned to. There it may
 * be encrypted, a migration may replace it, and a wrapper's frame may lie above
 * it. The unwind data says where the slot is at each instruction, so it shows
 * which of them reach for it, and which give the stack pointer a value that is
 * not the frame's own. bare.c stands in where a function has none.
 */
#include <asm/orc_types.h>
#include <asm/text-patching.h>

#include "bare.h"
#include "code.h"
#include "elf.h"
#include "frames.h"
#include "functions.h"
#include "home.h"
#include "operands.h"

/* Of the three instructions that the plugin adds */
#define TOGGLE_SIZE	14

/* The unwind data at @ip, or NULL. The unwinder does not know this module yet. */
static const struct orc_entry *orc_at(const struct module *mod, unsigned long ip)
{
	const int *ips = mod->arch.orc_unwind_ip;
	unsigned int low = 0, high = mod->arch.num_orcs;
	const struct orc_entry *orc;

	while (low < high) {
		unsigned int middle = low + (high - low) / 2;

		if ((unsigned long)offset_to_ptr(&ips[middle]) <= ip)
			low = middle + 1;
		else
			high = middle;
	}
	orc = low ? &mod->arch.orc_unwind[low - 1] : NULL;
	return orc && orc->type == ORC_TYPE_CALL && orc->sp_reg != ORC_REG_UNDEFINED ? orc : NULL;
}

/*
 * After a call, GCC may drop the arguments that it pushed by copying an earlier
 * stack pointer back from any register. The unwind data then goes on with a
 * smaller frame, which it does not if objtool lost track of the value.
 */
static bool drops_arguments(const struct adelie_site *site, const struct orc_entry *orc)
{
	const struct orc_entry *next = orc_at(site->am->mod, adelie_next_ip(site));

	return site->c && next && orc->sp_reg == ORC_REG_SP && next->sp_reg == ORC_REG_SP &&
	       next->sp_offset >= 8 && next->sp_offset < orc->sp_offset;
}

/* Whether @source is one in which this frame keeps a stack pointer of its own */
static bool is_frame_register(const struct adelie_site *site, const struct orc_entry *orc,
			      int source)
{
	if (source == RSP || (site->c && site->c->flags & ADELIE_GROWS_FRAME))
		return true;
	if (!orc)
		return source == RBP || source == R10 || source == R13;

	return (source != NO_REG && drops_arguments(site, orc)) ||
	       (source == RBP && orc->sp_reg != ORC_REG_SP) ||
	       (source == R10 && orc->sp_reg == ORC_REG_R10) ||
	       (source == R13 && orc->sp_reg == ORC_REG_R13);
}

/* Whether it copies the stack pointer itself */
static bool copies_stack_pointer(const struct adelie_operands *ops)
{
	return (ops->opcode == MOV_OUT && ops->reg == RSP) ||
	       ((ops->opcode == MOV_IN || ops->opcode == 0x50) && ops->rm == RSP);
}

/* @at is the offset of the memory operand from the first stack argument. */
static int check_c_access(const struct adelie_site *site, const struct adelie_operands *ops,
			  long at)
{
	bool toggles = site->c->flags & ADELIE_ENCRYPTS && ops->opcode == 0x31 && ops->reg == R11;
	/* C11's fence is "lock or $0, (%rsp)". */
	bool fences = ops->opcode == 0x83 && ops->reg <= 1 && !site->insn.immediate.value;

	if (at < -8 || at >= 0 || toggles || fences || ops->opcode == LEA || ops->indexed ||
	    site->c->flags & ADELIE_ASKS_FOR_CALLER)
		return 0;
	return adelie_reject_slot(site);
}

static int check_assembly_access(const struct adelie_site *site, const struct adelie_operands *ops,
				 struct adelie_bare *bare, long at)
{
	bool sets_stack_pointer = ops->opcode == LEA && ops->reg == RSP;

	/* An epilogue may drop its frame with one LEA, which ends at the slot. */
	if (at < -8 || (at == -8 && sets_stack_pointer))
		return 0;
	if (at < 0)
		return adelie_reject_slot(site);

	/* That is how a function keeps its stack pointer, before it aligns the stack. */
	if (ops->opcode == LEA && (ops->reg == R10 || ops->reg == R13) && at == 0)
		return 0;
	return sets_stack_pointer ? 0 : adelie_check_argument(bare, site, ops, at);
}

static int check_access(const struct adelie_site *site, const struct adelie_operands *ops,
			const struct orc_entry *orc, struct adelie_bare *bare)
{
	const struct insn *insn = &site->insn;
	long at = (long)insn->displacement.value - orc->sp_offset;

	if (orc->sp_reg == ORC_REG_SP &&
	    (orc->sp_offset < 8 ||
	     (orc->sp_offset == 8 &&
	      (adelie_is_pop(ops) || (!site->c && copies_stack_pointer(ops))))))
		return adelie_reject_slot(site);

	if (!(ops->base == RSP && orc->sp_reg == ORC_REG_SP) &&
	    !(ops->base == RBP && orc->sp_reg == ORC_REG_BP))
		return 0;
	/* EVEX scales a short displacement by a size that only its tables know. */
	if (insn_is_evex((struct insn *)insn) && insn->displacement.nbytes == 1)
		return 0;

	return site->c ? check_c_access(site, ops, at) : check_assembly_access(site, ops, bare, at);
}

/* A call that is not meant to return, such as "call 1f; 1: pop", is for its address. */
static int check_call(const struct adelie_site *site)
{
	unsigned long target = adelie_branch_target(site);
	const struct orc_entry *orc;

	if (!adelie_is_moving_text(site->am, target))
		return 0;

	orc = orc_at(site->am->mod, target);
	if (orc ? orc->sp_reg == ORC_REG_SP && orc->sp_offset == 8 : target != adelie_next_ip(site))
		return 0;
	return adelie_reject_site(site, "calls", "into the middle of a function",
				  "and so learns an address that a move makes stale");
}

/* The plugin decrypts before each way out that GCC made, but not before one in an asm statement. */
static int check_exit(const struct adelie_site *site)
{
	static const u8 end_of_toggle[] = { 0x45, 0x31, 0xdb };		/* xor %r11d, %r11d */
	const struct adelie_load *load = site->am->load;
	unsigned long target = adelie_branch_target(site);
	unsigned long start;

	if (!site->c || !(site->c->flags & ADELIE_ENCRYPTS))
		return 0;

	/* The first toggle of a function is the one that encrypts. */
	start = adelie_function_home(load, site->c);
	if ((unsigned long)site->ip - start >= (site->c->cold ? 1 : 2) * TOGGLE_SIZE &&
	    !memcmp(site->ip - sizeof(end_of_toggle), end_of_toggle, sizeof(end_of_toggle)))
		return 0;
	if (target - start - 1 < site->c->size ||
	    (adelie_is_moving_text(site->am, target) && !adelie_starts_function(load, target)))
		return 0;
	return adelie_reject_site(site, "returns in", "a way of its own",
				  "with its return address still encrypted");
}

/**
 * adelie_check_frame() - look at what one instruction does to the stack
 * @site: any instruction of any module
 * @bare: zeroed before the first, and then left alone
 *
 * Return: 0, or the error of adelie_reject() if the module was to move.
 */
int adelie_check_frame(struct adelie_site *site, struct adelie_bare *bare)
{
	const struct adelie_operands ops = adelie_operands_of(&site->insn);
	struct adelie_module *am = site->am;
	bool moves = am->movable && !am->stays_home;
	int source;
	bool loads = adelie_loads_stack_pointer(&site->insn, &ops, &source);
	bool touches = ops.base == RSP || adelie_is_pop(&ops) || copies_stack_pointer(&ops);
	const struct orc_entry *orc = NULL;
	const struct adelie_function *fn;

	if (loads || (moves && (touches || ops.base == RBP)))
		orc = orc_at(am->mod, (unsigned long)site->ip);

	/* Assembly is rare, so its every function can afford a search. */
	fn = site->c ? NULL : adelie_function_here(site);
	if (fn || site->c)
		adelie_enter_function(bare, fn, fn && !orc_at(am->mod, (unsigned long)site->ip));

	if (loads && !(bare->follows ? adelie_is_own_frame(bare, source) :
				       is_frame_register(site, orc, source))) {
		am->leaps = true;
		if (moves)
			return adelie_reject_site(site, "switches to", "another frame or stack",
						  "where a move cannot find the return addresses");
	}
	if (bare->follows) {
		int err = moves ? adelie_check_bare(bare, site, &ops) : 0;

		adelie_follow_bare(bare, site, &ops);
		if (err)
			return err;
	}
	if (!moves)
		return 0;

	switch (ops.opcode) {
	case CALL_INSN_OPCODE:
		return check_call(site);
	case JMP32_INSN_OPCODE:
	case JMP8_INSN_OPCODE:
		if (!site->c && adelie_starts_function(am->load, adelie_branch_target(site)))
			return adelie_check_tail_call(bare, site);
		fallthrough;
	case RET_INSN_OPCODE:
		return check_exit(site);
	case 0xc2:			/* ret $n */
	case 0xca ... 0xcb:		/* lret */
	case 0xcf:			/* iret */
		return adelie_reject_site(site, "returns in", "a way of its own",
					  "which would skip a wrapper's frame");
	}

	if (orc)
		return check_access(site, &ops, orc, bare);
	if ((touches || loads) && !site->c && !bare->follows)
		return adelie_reject_site(site, "uses", "the stack with no unwind data",
					  "so it may keep a return address where a move cannot find it");
	return 0;
}
