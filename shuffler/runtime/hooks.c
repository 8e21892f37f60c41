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

/* This stops at a signal frame, and at what has been revealed already. */
void on_reveal(struct registers *registers)
{
	struct thread *thread = this_thread();
	struct walk walk = { thread->generation, &registers->return_address, registers->bp };

	if (!thread->revealed)
		thread->revealed = allocate(MAX_REVEALED * sizeof(*thread->revealed));
	read_slot(&walk);
	for (step(&walk); read_slot(&walk); step(&walk)) {
		if (!walk.row || walk.place.object == &objects[RUNTIME]) {
			/* Only a backtrace has a function as its first argument. */
			if (!object_with_code(registers->arguments[0]))
				thread->beyond_cut = find_cleanup(walk);
			/* To the unwinder, the stack ends here. */
			thread->cut = (struct cut){ walk.slot, *walk.slot };
			*walk.slot = 0;
			break;
		}
		if (thread->revealed_count == MAX_REVEALED)
			die("the program unwinds a stack of more than %d frames.", (u64)MAX_REVEALED);
		thread->revealed[thread->revealed_count++] = walk.slot;
		*walk.slot = original_of(&walk);
		if (is_last(&walk))
			break;
	}
}

/* The unwinder is about to return, or to jump to a landing pad. Frames below are gone. */
void on_conceal(struct registers *registers)
{
	struct thread *thread = this_thread();
	struct place place;

	if ((u32)registers->rax == END_OF_STACK)
		check_unwinding();
	thread->beyond_cut = 0;
	for (u32 i = 0; i < thread->revealed_count; i++) {
		u64 *slot = thread->revealed[i];

		if (slot > &registers->return_address + RED_ZONE / 8 && find_return_site(*slot, &place))
			*slot = address_of(thread->generation, place) ^ thread->generation->key;
	}
	if (thread->cut.slot)
		*thread->cut.slot = thread->cut.value;
	thread->revealed_count = 0;
	thread->cut.slot = NULL;
}

void on_refuse(struct registers *registers)
{
	if ((u32)registers->arguments[0] == REFUSE_FLAGS)
		say("the program expects the flags to outlast a call through a pointer or to another file, which cannot be shuffled. It is at:");
	else
		say("the program switches stacks or changes a return address, which cannot be shuffled. It is at:");
	stop_at(registers);
}
