/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef X86_H
#define X86_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* A processor copies many bytes in a cycle, where QEMU takes an instruction for each. */
static inline bool is_repeated(const uint8_t *code, size_t size)
{
	uint8_t opcode = code[size - 1] & ~1;

	return size <= 4 && (memchr(code, 0xf3, size - 1) || code[0] == 0xf2) &&
	       !memchr(code, 0x0f, size - 1) && opcode >= 0xa4 && opcode <= 0xae;
}

#endif
