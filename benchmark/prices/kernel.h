/* SPDX-License-Identifier: GPL-2.0-only */
/* What the kernel's headers are to trampoline.S, on a CPU that uses retpolines. */
#define SYM_START(name, ...)	.globl name; .balign 16; name:
#define SYM_FUNC_END(name)
#define _ASM_NOKPROBE(name)
#define ANNOTATE_NOENDBR
#define PER_CPU_VAR(name)	%gs:name(%rip)
#define IS_ENABLED(option)	0
#define THREAD_SIZE		16384
#define RET			ret; int3

.macro CALL_NOSPEC register
	call	retpoline_\register
.endm

.macro JMP_NOSPEC register
	jmp	retpoline_\register
.endm

/* The slow paths, which no call here takes */
.macro THUNK name, function
\name:	ud2
.endm
