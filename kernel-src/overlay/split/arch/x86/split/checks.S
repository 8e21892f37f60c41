/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The routines that the rewriter has hardened code call.
 */
#include <linux/export.h>
#include <linux/linkage.h>
#include <asm/asm.h>
#include <asm/asm-offsets.h>
#include <asm/page_types.h>
#include <asm/percpu.h>
#include <asm/pgtable_types.h>
#include <asm/processor-flags.h>
#include <asm/split.h>

.if THREAD_SIZE != 0x4000 || IRQ_STACK_SIZE != 0x4000 || CONFIG_FUNCTION_PADDING_BYTES != 16
.error "The rewriter expects stacks of 16 kB, and 16 bytes of padding."
.endif

	.section .rodata
	.balign 8
/* As an immediate, this would itself mark a place in the code below. */
SYM_DATA_LOCAL(marker, .long SPLIT_MARKER)

	.section .noinstr.text, "ax"

/*
 * Jump to the hardened version of the function in %r11. Clobbers %r10.
 *
 * Whatever the pointer leads to, only an address in code that has the marker
 * before it is jumped to. Modules keep their data in the same range as their
 * code, but a marker that was forged there cannot be executed.
 */
SYM_FUNC_START(__split_call)
#ifdef CONFIG_SPLIT_KERNEL
	cmpq	$_stext, %r11
	jb	.Lrefuse
	cmpq	$MODULES_END, %r11
	jae	.Lrefuse
1:	movslq	-SPLIT_HEADER_VALUE(%r11), %r10
	_ASM_EXTABLE(1b, .Lrefuse)
	cmpl	marker(%rip), %r10d
	je	.Lhardened
	addq	%r10, %r11
.Lhardened:
#endif
	cmpq	$_stext, %r11
	jb	.Lrefuse
	cmpq	$_etext, %r11
	jae	.Lbeyond_text
.Lin_code:
2:	movl	-SPLIT_HEADER_VALUE(%r11), %r10d
	_ASM_EXTABLE(2b, .Lrefuse)
	cmpl	marker(%rip), %r10d
	jne	.Lrefuse
	jmp	__x86_indirect_thunk_r11

.Lbeyond_text:
	cmpq	$MODULES_END, %r11
	jae	.Lrefuse
	cmpq	$MODULES_VADDR, %r11
	jae	.Lin_code
	/* Freeing the init code takes its markers away. */
	cmpq	$_sinittext, %r11
	jb	.Lrefuse
	cmpq	$_einittext, %r11
	jb	.Lin_code
.Lrefuse:
	jmp	split_report_call
SYM_FUNC_END(__split_call)
EXPORT_SYMBOL(__split_call)

/*
 * Return only if the stack has \size bytes left above its reserve. Clobbers
 * the flags alone. Exception stacks and the like are smaller, and pass.
 *
 * With interrupts off, half of the reserve may be used. An interrupt starts on
 * the task's stack, and must not be stopped for the task's depth before its EOI.
 */
.macro STACK_CHECK name, size
SYM_FUNC_START(\name)
	pushq	%rax
	movq	PER_CPU_VAR(pcpu_hot + X86_top_of_stack), %rax
	subq	%rsp, %rax
	cmpq	$THREAD_SIZE, %rax
	jbe	1f
	movq	PER_CPU_VAR(pcpu_hot + X86_hardirq_stack_ptr), %rax
	subq	%rsp, %rax
	cmpq	$IRQ_STACK_SIZE, %rax
	ja	2f
1:	pushfq
	popq	%rax
	testl	$X86_EFLAGS_IF, %eax
	movl	%esp, %eax
	jnz	4f
	andl	$THREAD_SIZE - 1, %eax
	subq	$SPLIT_STACK_RESERVE / 2, %rax
	jmp	5f
4:	andl	$THREAD_SIZE - 1, %eax
	subq	$SPLIT_STACK_RESERVE, %rax
5:	jb	3f
	cmpq	\size, %rax
	jb	3f
2:	popq	%rax
	RET
3:	popq	%rax
	jmp	stack_exhausted
SYM_FUNC_END(\name)
EXPORT_SYMBOL(\name)
.endm

/* At a function's entry, when the stack pointer's own bits say that it is low */
STACK_CHECK __split_stack_low, $0
/* Before a large or variable allocation, whose size has been pushed */
STACK_CHECK __split_stack_room, 16(%rsp)

/*
 * An oops needs more stack than may be left, so move to the top of the
 * interrupt stack. Either that is idle, or it is the one that ran out, and
 * then nothing on it will be returned to.
 */
SYM_FUNC_START_LOCAL(stack_exhausted)
	cli
	movq	(%rsp), %rdi
	movq	PER_CPU_VAR(pcpu_hot + X86_hardirq_stack_ptr), %rax
	movq	%rsp, (%rax)
	movq	%rax, %rsp
	call	split_report_stack
	ud2
SYM_FUNC_END(stack_exhausted)
