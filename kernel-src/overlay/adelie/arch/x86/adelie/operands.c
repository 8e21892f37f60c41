// SPDX-License-Identifier: GPL-2.0-only
/* What an instruction does with registers and the stack, which the kernel's decoder does not say. */
#include "operands.h"

struct adelie_operands adelie_operands_of(const struct insn *insn)
{
	struct adelie_operands ops = { insn->opcode.bytes[0], NO_REG, NO_REG, NO_REG };
	insn_byte_t modrm = insn->modrm.value, sib = insn->sib.value, rex = insn->rex_prefix.value;
	int low = X86_MODRM_RM(modrm);

	if (insn->vex_prefix.nbytes) {
		ops.opcode = VECTOR;
		/* The longer prefixes have REX's R, X and B, inverted. */
		rex = insn->vex_prefix.nbytes > 2 ? ~insn->vex_prefix.bytes[1] >> 5 & 7 : 0;
	} else if (ops.opcode == 0x0f) {
		ops.opcode = 0x0f00 | insn->opcode.bytes[1];
	}

	/* push, pop, xchg and mov have the register in the opcode. */
	switch (ops.opcode) {
	case 0x50 ... 0x5f:
	case 0x90 ... 0x97:
	case 0xb8 ... 0xbf:
		ops.rm = (ops.opcode & 7) | (X86_REX_B(rex) ? 8 : 0);
		ops.opcode &= ~7;
	}
	if (!insn->modrm.nbytes)
		return ops;

	ops.reg = X86_MODRM_REG(modrm) | (X86_REX_R(rex) ? 8 : 0);
	if (insn->sib.nbytes) {
		low = X86_SIB_BASE(sib);
		ops.indexed = X86_SIB_INDEX(sib) != RSP || X86_REX_X(rex);
	}
	if (X86_MODRM_MOD(modrm) == 3)
		ops.rm = low | (X86_REX_B(rex) ? 8 : 0);
	else if (X86_MODRM_MOD(modrm) || low != RBP)
		ops.base = low | (X86_REX_B(rex) ? 8 : 0);
	return ops;
}

bool adelie_is_pop(const struct adelie_operands *ops)
{
	return ops->opcode == 0x58 || ops->opcode == 0x8f || ops->opcode == 0x9d;
}

/* Whether it replaces the stack pointer. If so, @source is the register that it copies. */
bool adelie_loads_stack_pointer(const struct insn *insn, const struct adelie_operands *ops,
				int *source)
{
	bool wide = X86_REX_W(insn->rex_prefix.value);

	*source = NO_REG;
	switch (ops->opcode) {
	case 0xc9:			/* leave */
		*source = RBP;
		return true;
	case LEA:
		*source = ops->indexed ? NO_REG : ops->base;
		return ops->reg == RSP;
	case MOV_IN:
		*source = ops->rm;
		return ops->reg == RSP;
	case MOV_OUT:
		*source = ops->reg;
		return ops->rm == RSP;
	case 0x87:			/* xchg */
	case 0x90:
	case 0xb8:			/* mov $imm */
	case 0xc7:
		return wide && (ops->rm == RSP || (ops->opcode == 0x87 && ops->reg == RSP));
	case 0x0f40 ... 0x0f4f:		/* cmov */
		return ops->reg == RSP;
	default:
		return adelie_is_pop(ops) && ops->rm == RSP;
	}
}

/* The usual ways to fetch an argument. Any other might change it. */
bool adelie_only_reads(const struct insn *insn, const struct adelie_operands *ops)
{
	switch (ops->opcode) {
	case 0x00 ... 0x37:		/* arithmetic, whose direction is a bit */
		return ops->opcode & 2;
	case 0x80 ... 0x83:		/* cmp $imm */
		return (ops->reg & 7) == 7;
	case 0xf6 ... 0xf7:		/* test $imm */
		return (ops->reg & 7) == 0;
	case 0xff:			/* push */
		return (ops->reg & 7) == 6;
	case 0x38 ... 0x3b:		/* cmp */
	case 0x84 ... 0x85:		/* test */
	case 0x63:			/* mov, and its extending forms */
	case 0x8a ... MOV_IN:
	case 0x0fb6 ... 0x0fb7:
	case 0x0fbe ... 0x0fbf:
	case 0x0f6e:			/* movd */
		return true;
	default:
		return false;
	}
}
