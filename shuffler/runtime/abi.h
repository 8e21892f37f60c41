/* SPDX-License-Identifier: GPL-2.0-only */
/* What C, assembly and the analyser's templates agree on */
#ifndef ABI_H
#define ABI_H

/*
 * GS holds a page of slots. The call table has its entry for the original
 * address A at GS + 8 * A, and the jump table JUMP_TABLE bytes from there.
 * The cases of an object's switches are at GS plus its base.
 */
#define JUMP_TABLE		(-0x80000000L)

/* A null pointer leads to the first slots, so they stay empty. */
#define SLOT_SYSCALL		64
#define SLOT_AFTER_CLONE	72
#define SLOT_ORIGINAL		80
#define SLOT_SETJMP		88
#define SLOT_REVEAL		96
#define SLOT_CONCEAL		104
#define SLOT_REFUSE		112
#define SLOT_SIGNAL		120
#define SLOT_START		128
#define SLOT_RETURN		136	/* past its encryption */
#define SLOT_GATE_PARK		144
#define SLOT_GATE_RESUME	152
#define SLOT_GATE_EXIT		160
#define SLOT_CATCH_UP		168
#define SLOT_VDSO		176
#define VDSO_FUNCTIONS		5
/*
 * Recent callers of setjmp, by the low byte of their encrypted return address.
 * Each has the low half of that, and above it the original's offset in the arena.
 */
#define SLOT_CALLERS		2048
#define CALLERS			256

/* A word of the C library's thread control block that it does not use */
#define TCB_THREAD		0x38

/* struct thread */
#define THREAD_STATE		0
#define THREAD_GS		8
#define THREAD_SLOT		16
#define THREAD_BP		24
#define THREAD_VDSO_SP		32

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
#define RED_ZONE		128

#endif
