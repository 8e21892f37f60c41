// SPDX-License-Identifier: GPL-2.0-only
/*
 * libffi writes a few instructions for each closure. They are never run: a call of one finds no
 * entry in the table, and the fault's handler does what they would.
 */
#include "walk.h"

#define ENDBR64		0xfa1e0ff3
/* lea START(%rip), %r10; jmp *TARGET(%rip). The first distance is negative, and the second small. */
#define LEA_R10		0x158d4c
#define LEA_BYTES	7
#define JMP_THROUGH	0x25ff
#define JMP_BYTES	6
#define CALL_DIRECT	0xe8
#define CALL_THROUGH	0x15ff

static bool has_closures;

/* libffi has called mmap() by name. What it calls for the program, it calls through a register. */
bool is_for_closures(struct registers *registers)
{
	struct walk walk = walk_from(&registers->return_address, registers->bp);
	const uint8_t *end = NULL;

	for (int i = 0; !end && i < 2 && read_slot(&walk) && !is_last(&walk); i++, step(&walk)) {
		if (walk.row && walk.place.object->plan->makes_closures)
			end = (void *)original_of(&walk);
	}
	forget(walk.address);
	if (!end || !(end[-5] == CALL_DIRECT || *(uint16_t *)(end - 6) == CALL_THROUGH))
		return false;
	return has_closures = true;
}

static bool read_closure(u64 start, u64 *function)
{
	u64 at = start + ((u32)peek((u64 *)start) == ENDBR64 ? 4 : 0), lea = peek((u64 *)at), jump;

	at += LEA_BYTES;
	jump = peek((u64 *)at);
	if ((lea & 0xffffff) != LEA_R10 || at + (int32_t)(lea >> 24) != start || (uint16_t)jump != JMP_THROUGH)
		return false;
	*function = peek((u64 *)(at + JMP_BYTES + (int32_t)(jump >> 16)));
	return true;
}

/* @returns_to is the end of the call that has failed, or 0 for a jump. */
bool enter_closure(u64 target, struct sigcontext *saved, u64 returns_to)
{
	const struct generation *generation = this_thread()->generation;
	const struct object *object;
	u64 mask, function = 0;

	if (!has_closures)
		return false;
	mask = set_mask(~BIT(SIGSEGV));
	if (!read_closure(target, &function) && !in_arena(target) && peek((u64 *)target))
		say("the program calls code that it has made itself, which cannot be shuffled.");
	set_mask(mask);
	object = object_with_code(function);
	if (!object || !object->plan->makes_closures || !is_callable(generation, function))
		return false;
	if (returns_to) {
		saved->rsp -= 8;
		*(u64 *)saved->rsp = returns_to ^ generation->key;
	}
	saved->r10 = target;
	saved->rip = jump_target(generation, function);
	return true;
}
