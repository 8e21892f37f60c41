// SPDX-License-Identifier: GPL-2.0-only
/*
 * Where the program reads its return addresses, it gets the original ones. These
 * are called from pinned code, so their thread stays in its generation.
 */
#include "walk.h"

#define MAX_REVEALED	(1 << 20)
#define END_OF_STACK	5	/* as the unwinder returns it */

static bool make_original(struct walk *walk, struct registers *registers)
{
	*walk = (struct walk){ this_thread()->generation, &registers->return_address + 1 };
	if (!read_slot(walk) || !walk->row)
		return false;
	*walk->slot = original_of(walk);
	return true;
}

/* The program has read its return address, and pushed it. */
void on_original(struct registers *registers)
{
	struct walk walk;

	make_original(&walk, registers);
}

void on_new_setjmp(struct registers *registers)
{
	struct generation *generation = this_thread()->generation;
	u64 *callers = (u64 *)(generation->gs + SLOT_CALLERS);
	u32 encrypted = (&registers->return_address)[1];
	struct walk walk;

	if (!make_original(&walk, registers))
		return;
	allow_jump(generation, *walk.slot, walk.place);
	__atomic_store_n(&callers[encrypted % CALLERS], (*walk.slot - arena) << 32 | encrypted,
			 __ATOMIC_RELEASE);
}

static u64 find_cleanup(struct walk walk)
{
	for (; read_slot(&walk) && !is_last(&walk); step(&walk)) {
		if (in_program(&walk) && has_cleanups(walk.place.object, original_of(&walk) - !walk.interrupted))
			return original_of(&walk) - !walk.interrupted;
	}
	return 0;
}

/* The unwinder has come to the end of what it could see. */
void check_unwinding(void)
{
	u64 missed = this_thread()->beyond_cut;
	const struct object *object = object_with_code(missed);

	if (object)
		die("the program unwinds out of a signal handler to %s 0x%x, which cannot be shuffled.",
		    object->path, missed - object->base);
}

static void reveal(u64 *slot, u64 value)
{
	struct thread *thread = this_thread();

	if (thread->revealed_count == MAX_REVEALED)
		die("the program unwinds a stack of more than %d frames.", (u64)MAX_REVEALED);
	thread->revealed[thread->revealed_count++] = (struct revealed){ slot, *slot };
	*slot = value;
}

/*
 * The walk is at a handler's return address. libgcc knows a signal frame by the code that this leads
 * to, and then reads the handler's context. That describes the first frame of the program's beyond.
 */
static bool pass_signal_frame(struct walk *walk)
{
	static const char restorer[] = "\x48\xc7\xc0\x0f\0\0\0\x0f\x05";	/* rt_sigreturn */
	const struct ucontext *shown = (void *)(walk->slot + 1);
	struct walk beyond = *walk;

	if (!walk->row || original_of(walk) != (u64)call_handler_done || !(shown->uc_flags & UC_IS_NATIVE))
		return false;
	do {
		step(&beyond);
	} while (read_slot(&beyond) && !in_program(&beyond) && !is_last(&beyond));
	if (!in_program(&beyond) || is_last(&beyond))
		return false;
	reveal(walk->slot, (u64)restorer);
	*walk = beyond;
	return true;
}

/* This stops at what has been revealed already. */
void on_reveal(struct registers *registers)
{
	struct thread *thread = this_thread();
	struct walk walk = walk_from(&registers->return_address, registers->bp);

	if (!thread->revealed)
		thread->revealed = allocate(MAX_REVEALED * sizeof(*thread->revealed));
	read_slot(&walk);
	for (step(&walk); read_slot(&walk); step(&walk)) {
		if (in_program(&walk)) {
			reveal(walk.slot, original_of(&walk));
		} else if (!pass_signal_frame(&walk)) {
			/* Only a backtrace has a function as its first argument. */
			if (!object_with_code(registers->arguments[0]))
				thread->beyond_cut = find_cleanup(walk);
			/* To the unwinder, the stack ends here. */
			return reveal(walk.slot, 0);
		}
		if (is_last(&walk))
			return;
	}
	if (is_bottom(thread, walk.slot))
		reveal(walk.slot, 0);
}

/*
 * The unwinder is about to return, or to jump to a landing pad. Frames below are gone. The thread
 * has not moved meanwhile.
 */
void on_conceal(struct registers *registers)
{
	if ((u32)registers->rax == END_OF_STACK)
		check_unwinding();
	this_thread()->beyond_cut = 0;
	conceal(&registers->return_address + RED_ZONE / 8);
}

/* The runtime's own frames have taken the place of those just @below. Any others may be on another stack. */
void conceal(const u64 *below)
{
	struct thread *thread = this_thread();

	for (u32 i = 0; i < thread->revealed_count; i++) {
		if ((u64)(below - thread->revealed[i].slot) > PAGE / 8)
			*thread->revealed[i].slot = thread->revealed[i].value;
	}
	thread->revealed_count = 0;
}

void on_refuse(struct registers *registers)
{
	if ((u32)registers->arguments[0] == REFUSE_FLAGS)
		say("the program expects the flags to outlast a call through a pointer or to another file, which cannot be shuffled. It is at:");
	else
		say("the program switches stacks or changes a return address, which cannot be shuffled. It is at:");
	stop_at(registers);
}
