// SPDX-License-Identifier: GPL-2.0-only
/* Lay all code out anew, under a new key and with tables of its own. */
#include "runtime.h"

#define MAX_ALLOWED_JUMPS	16384
/* Eight times the arena's address, added to one of these, is still an address. */
#define GS_LOWEST		(1UL << 44)
#define GS_RANGE		(1UL << 44)

struct generation *newest;
u64 gate, code_bytes;

static struct generation generations[2];
static u32 *random_numbers;
static uint8_t *object_of_unit;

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

/* False, with nothing mapped, if something is in the way of this GS */
static bool map_tables(const struct generation *generation, u64 reach, u64 cases_size)
{
	const struct { u64 *start, size; } parts[] = {
		{ (u64 *)(generation->gs + SLOTS), PAGE },
		{ call_entry(generation, arena), 8 * reach },
		{ jump_entry(generation, arena), 8 * reach },
		{ cases_at(generation, arena), cases_size },
	};

	for (size_t i = 0; i < sizeof(parts) / sizeof(*parts); i++) {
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

void set_up_generations(void)
{
	const struct object *last = &objects[PROGRAM];
	u64 reach = ROUND_UP(last->base + last->units[last->plan->units].original - arena, PAGE);

	if (reach > TABLE_REACH)
		die("the program's code ends more than 256 MiB after its libraries start.");
	random_numbers = allocate(unit_count * sizeof(u32));
	object_of_unit = allocate(unit_count);
	for (u32 i = 0; i < object_count; i++) {
		memset(object_of_unit + objects[i].first_unit, i, objects[i].plan->units);
		code_bytes += objects[i].units[objects[i].plan->units].code;
	}
	if (code_bytes > WINDOW_BYTES / 8)
		die("the program has more than 128 MiB of code.");

	for (struct generation *each = generations; each < generations + 2; each++) {
		do {
			each->gs = GS_LOWEST + random_below(GS_RANGE / PAGE) * PAGE;
		} while (!map_tables(each, reach, last->base - arena + 8 * last->plan->cases));
		each->offsets = allocate(unit_count * sizeof(u32));
		each->order = allocate(unit_count * sizeof(u32));
	}

	gate = (u64)map_randomly(GS_LOWEST, GS_RANGE, PAGE, PAGE);
	memcpy((void *)gate, gate_park, gate_end - gate_park);
	must(mprotect, gate, PAGE, PROT_READ | PROT_EXEC);
}

u64 address_of(const struct generation *generation, struct place place)
{
	return generation->code + generation->offsets[place.object->first_unit + place.unit] +
	       place.offset;
}

bool locate(const struct generation *generation, u64 address, struct place *place)
{
	u64 offset = address - generation->code;
	u32 low = 0, high = unit_count, unit;

	if (offset - generation->offsets[generation->order[0]] >= code_bytes)
		return false;
	while (high - low > 1) {
		u32 middle = (low + high) / 2;

		*(generation->offsets[generation->order[middle]] <= offset ? &low : &high) = middle;
	}
	unit = generation->order[low];
	place->object = &objects[object_of_unit[unit]];
	place->unit = unit - place->object->first_unit;
	place->offset = offset - generation->offsets[unit];
	return true;
}

static void draw_layout(struct generation *generation)
{
	u32 *order = generation->order, offset;

	fill_randomly(random_numbers, unit_count * sizeof(u32));
	for (u32 i = 0; i < unit_count; i++) {
		u32 other = (u64)random_numbers[i] * (i + 1) >> 32;

		order[i] = order[other];
		order[other] = i;
	}

	/* Huge pages are quicker to get and to run from. The code starts anywhere in their slack. */
	generation->size = ROUND_UP(code_bytes, HUGE_PAGE);
	offset = random_below((generation->size - code_bytes) / 16 + 1) * 16;
	for (u32 i = 0; i < unit_count; i++) {
		const struct object *object = &objects[object_of_unit[order[i]]];
		const struct unit *unit = &object->units[order[i] - object->first_unit];

		generation->offsets[order[i]] = offset;
		offset += unit[1].code - unit->code;
	}

	/* The key is sign-extended, so that an encrypted address is never a valid one. */
	generation->key = settings.unencrypted ? 0 : random_below(1UL << 31) | -(1UL << 31);
	generation->code = (u64)map_randomly(arena - WINDOW_BYTES, WINDOW_BYTES - generation->size,
					     HUGE_PAGE, generation->size);
	if (!is_frugal)
		sys(madvise, generation->code, generation->size, MADV_HUGEPAGE);
}

/* Most units are short, and the string instructions are slow to start. */
static inline void copy_unit(char *to, const char *from, u32 size)
{
	for (u32 i = 0; i < size; i += 16)
		__builtin_memcpy(to + i, from + i, 16);
}

static void write_code(const struct generation *generation, const struct object *object)
{
	const u32 *offsets = generation->offsets + object->first_unit;
	const u32 key = generation->key, to_data = object->base - generation->code;
	const struct fixup *fixup = object->fixups;

	for (u32 i = 0; i < object->plan->units; i++) {
		const struct unit *unit = &object->units[i];
		const struct fixup *end = object->fixups + unit[1].first_fixup;
		const u32 start = offsets[i];
		char *code = (char *)generation->code + start;

		copy_unit(code, object->code + unit->code, unit[1].code - unit->code);
		for (; fixup < end; fixup++) {
			u32 value = fixup->unit >= FIXUP_ADDRESS ? to_data : offsets[fixup->unit];

			value += fixup->offset - (start + fixup->at + 4);
			value = fixup->unit == FIXUP_KEY ? key : value;
			if (fixup->unit == FIXUP_ADDRESS)
				value = object->base + fixup->offset;
			__builtin_memcpy(code + fixup->at, &value, 4);
		}
	}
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

static void write_slots(const struct generation *generation)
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
	slots[SLOT_SIGNAL / 8] = *call_entry(generation, (u64)on_signal);
	slots[SLOT_START / 8] = *jump_entry(generation, (u64)hook_start);
	slots[SLOT_RETURN / 8] = *jump_entry(generation, (u64)just_return);
	slots[SLOT_GATE_PARK / 8] = GATE(gate_park);
	slots[SLOT_GATE_RESUME / 8] = GATE(gate_resume);
	slots[SLOT_GATE_EXIT / 8] = GATE(gate_exit);
	memset(slots + SLOT_CALLERS / 8, 0, CALLERS * sizeof(*slots));
}

/* No thread may be left in the generation before the newest. */
struct generation *make_generation(void)
{
	struct generation *generation = &generations[newest == generations];

	draw_layout(generation);
	charge(PHASE_LAYOUT);

	for (u32 i = 0; i < object_count; i++)
		write_code(generation, &objects[i]);
	must(mprotect, generation->code, generation->size, PROT_READ | PROT_EXEC);
	charge(PHASE_CODE);

	for (u32 i = 0; i < object_count; i++) {
		write_entries(generation, &objects[i]);
		write_cases(generation, &objects[i]);
	}
	write_slots(generation);
	write_vdso_entries(generation);
	charge(PHASE_TABLES);
	return generation;
}

struct generation *generation_of(u64 gs)
{
	return &generations[gs == generations[1].gs];
}

const struct generation *other_generation(const struct generation *generation)
{
	return &generations[generation == generations];
}

void erase_generation(struct generation *generation)
{
	must(munmap, generation->code, generation->size);
	/* A filter can also skip a call and report success. */
	if (!sys(mprotect, generation->code, PAGE, PROT_READ | PROT_EXEC))
		succeed("munmap", -ENODATA);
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
