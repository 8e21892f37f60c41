/* SPDX-License-Identifier: GPL-2.0-only */
/* All but %rbx and %rsp */
#define NR_REGISTERS	14

void add_carry(void);
long call_with_all(void (*function)(void), long *words);
long alignment(void);
