// SPDX-License-Identifier: GPL-2.0-only
/* The tables behind GS, which lead from original addresses to a generation's code; see abi.h. */
#include "runtime.h"

#define MAX_ALLOWED_JUMPS	16384

/* Where setjmp has been called from. A thread fills in its entry before the address. */
static struct {
	u64 original;
	struct place place;
} allowed[MAX_ALLOWED_JUMPS];
static u32 allowed_count;

static u64 *call_entry(const struct generation *generation, u64 original)
{
	return (u64 *)(generation->gs + 8 * original);
}

static u64 *jump_entry(const struct generation *generation, u64 original)
{
	return call_entry(generation, original) + JUMP_TABLE / 8;
}

static u64 *cases_at(const struct generation *generation, u64 base)
{
	return (u64 *)(generation->gs + base);
}

/* For the original addresses from @start on. False, with nothing mapped, if something is in the way. */
static bool map_tables(const struct generation *generation, u64 start, u64 code_size, u64 cases_size)
{
	const struct { u64 *start, size; } parts[] = {
		{ call_entry(generation, start), 8 * code_size },
		{ jump_entry(generation, start), 8 * code_size },
		{ cases_at(generation, start), cases_size },
		{ (u64 *)(generation->gs + SLOTS), PAGE },
	};

	for (int i = 0; i < (start == arena ? 4 : 3); i++) {
		long result = sys(mmap, parts[i].start, parts[i].size, PROT_READ | PROT_WRITE,
				  ANONYMOUS | MAP_FIXED_NOREPLACE, -1);

		if (result == -EEXIST) {
			while (i--)
				must(munmap, parts[i].start, parts[i].size);
			return false;
		}
		if (FAILED(result))
			die("the table of code addresses cannot be mapped, with error %d. Raise the memory limit.",
			    -result);
	}
	return true;
}

bool extend_tables(const struct generation *generation, const struct object *object)
{
	return map_tables(generation, object->base, object->units[object->plan->units].original + 1,
			  8 * object->plan->cases + 1);
}

void set_up_tables(struct generation *generation)
{
	do {
		generation->gs = GS_LOWEST + random_below(GS_RANGE / PAGE) * PAGE;
	} while (!map_tables(generation, arena, libraries_end - arena, libraries_end - arena) ||
		 !extend_tables(generation, &objects[PROGRAM]));
}

static void write_entries(const struct generation *generation, const struct object *object)
{
	const u32 xor_bytes = settings.unencrypted ? 0 : ENTRY_XOR_BYTES;

	for (u32 i = 0; i < object->plan->entries; i++) {
		const struct entry *entry = &object->entries[i];
		u64 address = address_of(generation, (struct place){ object, entry->unit, entry->offset });

		*jump_entry(generation, object->base + entry->original) = address;
		if (entry->offset == xor_bytes)
			*call_entry(generation, object->base + entry->original) = address - xor_bytes;
	}
}

static void write_cases(const struct generation *generation, const struct object *object)
{
	u64 *table = cases_at(generation, object->base);

	for (u32 i = 0; i < object->plan->cases; i++) {
		struct place place = { object, object->cases[i].unit, object->cases[i].offset };

		if (place.unit != NO_UNIT)
			table[i] = address_of(generation, place);
	}
}

void write_tables(const struct generation *generation, const struct object *object)
{
	write_entries(generation, object);
	write_cases(generation, object);
}

void write_slots(const struct generation *generation)
{
	u64 *slots = (u64 *)generation->gs;

	slots[SLOT_SYSCALL / 8] = *call_entry(generation, (u64)hook_syscall);
	slots[SLOT_AFTER_CLONE / 8] = *call_entry(generation, (u64)hook_after_clone);
	slots[SLOT_ORIGINAL / 8] = *call_entry(generation, (u64)hook_original);
	slots[SLOT_SETJMP / 8] = *call_entry(generation, (u64)hook_setjmp);
	slots[SLOT_CATCH_UP / 8] = *call_entry(generation, (u64)hook_catch_up);
	slots[SLOT_REVEAL / 8] = *call_entry(generation, (u64)hook_reveal);
	slots[SLOT_CONCEAL / 8] = *call_entry(generation, (u64)hook_conceal);
	slots[SLOT_REFUSE / 8] = *call_entry(generation, (u64)hook_refuse);
	slots[SLOT_LEAVE / 8] = *call_entry(generation, (u64)hook_leave);
	slots[SLOT_ARRIVE / 8] = *call_entry(generation, (u64)hook_arrive);
	slots[SLOT_SIGNAL / 8] = *call_entry(generation, (u64)on_signal);
	slots[SLOT_START / 8] = *jump_entry(generation, (u64)hook_start);
	slots[SLOT_RETURN / 8] = *jump_entry(generation, (u64)just_return);
	slots[SLOT_GATE_PARK / 8] = GATE(gate_park);
	slots[SLOT_GATE_RESUME / 8] = GATE(gate_resume);
	slots[SLOT_GATE_EXIT / 8] = GATE(gate_exit);
	memset(slots + SLOT_CALLERS / 8, 0, CALLERS * sizeof(*slots));
}

u64 jump_target(const struct generation *generation, u64 original)
{
	return *jump_entry(generation, original);
}

bool is_callable(const struct generation *generation, u64 original)
{
	return *call_entry(generation, original);
}

void alias_entry(struct generation *generation, u64 original, u64 of)
{
	*call_entry(generation, original) = *call_entry(generation, of);
	*jump_entry(generation, original) = *jump_entry(generation, of);
}

/*
 * A thread that adds a place may be in either generation. It gets the entry in
 * that one now, and in the next when it moves.
 */
void allow_jump(struct generation *generation, u64 original, struct place place)
{
	u32 index;

	if (jump_target(generation, original))
		return;
	index = __atomic_fetch_add(&allowed_count, 1, __ATOMIC_RELAXED);
	if (index >= MAX_ALLOWED_JUMPS)
		die("the program calls setjmp from more than %d places.", (u64)MAX_ALLOWED_JUMPS);
	allowed[index].place = place;
	__atomic_store_n(&allowed[index].original, original, __ATOMIC_RELEASE);
	*jump_entry(generation, original) = address_of(generation, place);
}

void write_allowed_jumps(struct generation *generation)
{
	for (u32 i = 0; i < allowed_count && i < MAX_ALLOWED_JUMPS; i++) {
		u64 original = __atomic_load_n(&allowed[i].original, __ATOMIC_ACQUIRE);

		if (original)
			*jump_entry(generation, original) = address_of(generation, allowed[i].place);
	}
}
