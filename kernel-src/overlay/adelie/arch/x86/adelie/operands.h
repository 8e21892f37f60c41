/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_OPERANDS_H
#define _ADELIE_OPERANDS_H

#include <asm/insn.h>

/* As instructions number them */
enum { NO_REG = -1, RSP = 4, RBP = 5, RSI = 6, RDI = 7, R10 = 10, R11 = 11, R13 = 13, NR_REGS = 16 };

#define LEA	0x8d
#define MOV_OUT	0x89
#define MOV_IN	0x8b

/* In place of an opcode that has a VEX or EVEX prefix */
#define VECTOR	(-1)

/**
 * struct adelie_operands - the parts of an instruction that can name the stack
 * @opcode: one byte, or 0x0f00 and the second, or VECTOR
 * @reg: the register in ModRM's reg field, which for some opcodes means something else
 * @rm: the register in its other field, if that is one
 * @base: the register that the memory operand counts from
 * @indexed: it adds another
 */
struct adelie_operands {
	int opcode;
	int reg, rm, base;
	bool indexed;
};

struct adelie_operands adelie_operands_of(const struct insn *insn);
bool adelie_is_pop(const struct adelie_operands *ops);
bool adelie_loads_stack_pointer(const struct insn *insn, const struct adelie_operands *ops,
				int *source);
bool adelie_only_reads(const struct insn *insn, const struct adelie_operands *ops);

#endif /* _ADELIE_OPERANDS_H */
