// SPDX-License-Identifier: GPL-2.0-only
/* Its C takes a function in assembly for an array of bytes. */
#include "misfit.h"

extern const u8 template[];
ASSEMBLY(template, "movl $0x5a, %eax\n" ASM_RET);

noinline unsigned long misfit(void)
{
	return template[1] == 0x5a;
}
