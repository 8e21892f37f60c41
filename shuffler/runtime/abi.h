/* SPDX-License-Identifier: GPL-2.0-only */
/* What C, assembly and the analyser's templates agree on. build/headers.rs translates this for the analyser. */
#ifndef ABI_H
#define ABI_H

/*
 * GS + SLOTS is a page of slots. The call table has its entry for the original
 * address A at GS + 8 * A, and the jump table JUMP_TABLE bytes from there.
 * The cases of an object's switches are at GS plus its base.
 */
#define JUMP_TABLE		(-0x80000000L)

/* They are far from where a null pointer leads, or a small number taken for a pointer. */
#define SLOTS			0x7b000000
#define SLOT_SYSCALL		(SLOTS + 64)
#define SLOT_AFTER_CLONE	(SLOTS + 72)
#define SLOT_ORIGINAL		(SLOTS + 80)
#define SLOT_SETJMP		(SLOTS + 88)
#define SLOT_REVEAL		(SLOTS + 96)
#define SLOT_CONCEAL		(SLOTS + 104)
#define SLOT_REFUSE		(SLOTS + 112)
#define SLOT_SIGNAL		(SLOTS + 120)
#define SLOT_START		(SLOTS + 128)
#define SLOT_RETURN		(SLOTS + 136)	/* past its encryption */
#define SLOT_GATE_PARK		(SLOTS + 144)
#define SLOT_GATE_RESUME	(SLOTS + 152)
#define SLOT_GATE_EXIT		(SLOTS + 160)
#define SLOT_CATCH_UP		(SLOTS + 168)
#define SLOT_LEAVE		(SLOTS + 176)
#define SLOT_ARRIVE		(SLOTS + 184)
#define SLOT_VDSO		(SLOTS + 192)
#define VDSO_FUNCTIONS		5
/*
 * Recent callers of setjmp, by the low byte of their encrypted return address.
 * Each has the low half of that, and above it the original's offset in the arena.
 */
#define SLOT_CALLERS		(SLOTS + 2048)
#define CALLERS			256

/* In edi at SLOT_REFUSE */
#define REFUSE_STACK		0
#define REFUSE_FLAGS		0x666c6167

/* A word of the C library's thread control block that it does not use */
#define TCB_THREAD		0x38

/* struct thread */
#define THREAD_STATE		0
#define THREAD_GS		8
#define THREAD_SLOT		16
#define THREAD_BP		24
#define THREAD_VDSO_SP		32
#define THREAD_CALL		40
#define THREAD_CALLED		44
#define THREAD_HAS_RUN		45

/*
 * A thread's state is 0 while it runs. The shuffling thread changes 0 to
 * ASKED and sends a signal, or PARKED to PARKED | BORROWED and moves the stack.
 */
#define PARKED			1
#define BORROWED		2
#define ASKED			4
#define STARTING		8
#define FREE			16

/* More than the runtime's frames take, where they hold plain addresses */
#define SCRUB_BYTES		768
#define SIGNAL_SCRUB_BYTES	1792
/* A struct ucontext, and one with room for the C library's longer mask */
#define CONTEXT_BYTES		304
#define CONTEXT_ROOM		432
#define RED_ZONE		128
#define SYSCALL_BYTES		2

#endif
