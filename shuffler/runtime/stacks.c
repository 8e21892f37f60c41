// SPDX-License-Identifier: GPL-2.0-only
/*
 * Stacks that no thread is on: those of coroutines, and of contexts that have been saved. Nothing
 * says when one is freed, so the shuffling thread cannot move them. Instead, as a thread leaves a
 * stack, each code address there is sealed: made a form that no layout changes, and that gives no
 * address away. The thread that next arrives there unseals them.
 */
#include "walk.h"

/* A sealed word is no address. Its low bits are a place, or else a fixed address, under a secret. */
#define TAG_SHIFT	50
#define SEALED		0x1ad3UL
#define SEALED_BOTTOM	0x1ad4UL
#define LOW_BITS	((1UL << TAG_SHIFT) - 1)
#define WAS_PLAIN	(1UL << 49)
#define IS_FIXED	(1UL << 48)
#define OFFSET_BITS	27
/* How far from where it starts a new stack's first return address may be */
#define BOTTOM_WORDS	2
#define HALF_BITS	(TAG_SHIFT / 2)
#define ROUNDS		4

static u64 secrets[ROUNDS][2];

void set_up_stacks(void)
{
	fill_randomly(secrets, sizeof(secrets));
}

/* A Feistel network. Under a plain XOR, one sealed word could be turned into any other. */
static u64 permute(u64 bits, bool backwards)
{
	u64 high = bits >> HALF_BITS, low = bits % (1 << HALF_BITS);

	for (int i = 0; i < ROUNDS; i++) {
		const u64 *secret = secrets[backwards ? ROUNDS - 1 - i : i];
		unsigned __int128 product = (unsigned __int128)(low ^ secret[0]) * (secret[1] | 1);
		u64 mixed = high ^ ((u64)product ^ (u64)(product >> 64)) * secret[1] >> (64 - HALF_BITS);

		high = low;
		low = mixed;
	}
	return low << HALF_BITS | high;
}

static u64 seal(u64 tag, const struct walk *walk, bool was_plain)
{
	const struct place *place = &walk->place;
	u64 bits = walk->row ? (u64)(place->object->first_unit + place->unit) << OFFSET_BITS | place->offset :
			       IS_FIXED | walk->address;

	return tag << TAG_SHIFT | permute(bits | (was_plain ? WAS_PLAIN : 0), false);
}

/* As it would be had the stack moved with this thread, or 0 */
static u64 unseal(u64 word)
{
	const struct generation *generation = this_thread()->generation;
	u64 bits = permute(word & LOW_BITS, true), address = bits % IS_FIXED;

	if (!(bits & IS_FIXED)) {
		if (address >> OFFSET_BITS >= unit_count)
			return 0;
		address = address_of(generation, place_in(address >> OFFSET_BITS, address % (1 << OFFSET_BITS)));
	}
	return bits & WAS_PLAIN ? address : address ^ generation->key;
}

static bool goes_on(const struct walk *walk)
{
	return !is_last(walk) && !(walk->row && (walk->row->flags & ROW_PINNED));
}

/* Most switches are a longjmp() to a frame further out, and what lies within is given up. */
static bool is_own_frame(struct walk walk, u64 sp)
{
	for (; read_slot(&walk); step(&walk)) {
		if (!walk.interrupted && (u64)(walk.slot + 1) == sp)
			return true;
		if (!goes_on(&walk) || (!walk.interrupted && walk.row && (u64)walk.slot > sp))
			break;
	}
	return false;
}

/* The new stack pointer is on top. */
void on_leave(struct registers *registers)
{
	struct walk walk = walk_from(&registers->return_address, registers->bp);

	walk.known = known_sites(this_thread());
	read_slot(&walk);
	step(&walk);
	this_thread()->keeps_stack = is_own_frame(walk, (&registers->return_address)[1]);
	for (; !this_thread()->keeps_stack && read_slot(&walk); step(&walk)) {
		*walk.slot = seal(SEALED, &walk, !is_encrypted(*walk.slot));
		if (!goes_on(&walk))
			break;
	}
}

/* Returns the first slot that is no return address, if the walk ends at one. */
static u64 *unseal_from(struct walk walk)
{
	for (;; step(&walk)) {
		u64 word = peek(walk.slot);
		bool is_sealed = word >> TAG_SHIFT == SEALED;

		if (is_sealed)
			*walk.slot = unseal(word);
		if (!read_slot(&walk)) {
			if (is_sealed)
				die("the program resumes a stack whose return addresses have been changed.");
			return walk.slot;
		}
		if (!goes_on(&walk))
			return NULL;
	}
}

/* A function starts there. What it would return to is an original address, if it is anything. */
static void start_stack(u64 *slot)
{
	const struct generation *generation = this_thread()->generation;
	struct walk end = { generation, slot };
	u64 original = peek(slot);

	if (object_with_code(original) && locate(generation, jump_target(generation, original), &end.place)) {
		end.row = row_at(end.place);
		*slot = seal(SEALED_BOTTOM, &end, true);
	}
}

/* Put its place on the stack. The walk starts there, or else at the function's return address. */
static void enter_original(struct walk *walk, struct registers *registers)
{
	const struct generation *generation = walk->generation;
	u64 *top = walk->slot, original = *top;

	if (!jump_target(generation, original)) {
		say("the program switches stacks to a place where the analysis found no way in. It is at:");
		stop_at(registers);
	}
	*top = jump_target(generation, original);
	if (read_slot(walk))
		return;
	if (is_callable(generation, original)) {
		start_stack(++walk->slot);
		this_thread()->keeps_stack = false;
	} else {
		/* A label's frame is as it would be had a signal come there. */
		walk->interrupted = true;
		walk->sp = (u64)(top + 1);
	}
}

/*
 * The target is on top of the new stack, above the red zone and the flags. It is a return address,
 * perhaps sealed, or an original address that has an entry.
 */
void on_arrive(struct registers *registers)
{
	struct thread *thread = this_thread();
	u64 *top = &registers->return_address + 2 + RED_ZONE / 8;
	struct walk walk = walk_from(top, registers->bp);
	bool is_original = object_with_code(*top);

	walk.known = known_sites(thread);
	if (is_original)
		enter_original(&walk, registers);
	if (!thread->keeps_stack) {
		thread->bottom = unseal_from(walk);
		/* pthread_exit() and a cancellation leave the unwinder by longjmp(). */
		if (thread->bottom && thread->revealed_count) {
			conceal(top);
			thread->bottom = unseal_from(walk);
		}
	}
	thread->keeps_stack = false;
	*top ^= is_original ? 0 : thread->generation->key;
}

/* Not while a function is about to return there, since the key is in it then. */
bool is_bottom(const struct thread *thread, const u64 *slot)
{
	return thread->bottom && (u64)(thread->bottom - slot) <= BOTTOM_WORDS &&
	       ~peek(slot) >> TAG_SHIFT != SEALED_BOTTOM;
}

/* A `ret` has met a word that is no address. */
bool return_from_bottom(struct sigcontext *saved)
{
	struct thread *thread = this_thread();
	struct place place;
	u64 word;

	if ((u64 *)saved->rsp != thread->bottom)
		return false;
	word = *thread->bottom ^ thread->generation->key;
	if (word >> TAG_SHIFT != SEALED_BOTTOM || !locate(thread->generation, unseal(word), &place) ||
	    jump_target(thread->generation, original_address(place)) != unseal(word))
		return false;
	saved->rip = unseal(word);
	saved->rsp += 8;
	return true;
}
