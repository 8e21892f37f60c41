// SPDX-License-Identifier: GPL-2.0-only
/* Lay all code out anew, under a new key and with tables of its own. */
#include "runtime.h"

#define WINDOW	(arena - WINDOW_BYTES)

struct generation *newest;
u64 gate;

static struct generation generations[2];
static u32 *random_numbers;
static uint16_t *object_of_unit;

static void list_units(const struct object *object)
{
	for (u32 i = 0; i < object->plan->units; i++)
		object_of_unit[object->first_unit + i] = object - objects;
}

void set_up_generations(void)
{
	random_numbers = allocate(MAX_UNITS * sizeof(u32));
	object_of_unit = allocate(MAX_UNITS * sizeof(*object_of_unit));
	for (u32 i = 0; i < object_count; i++)
		list_units(&objects[i]);
	for (struct generation *each = generations; each < generations + 2; each++) {
		set_up_tables(each);
		each->offsets = allocate(MAX_UNITS * sizeof(u32));
		each->order = allocate(MAX_UNITS * sizeof(u32));
	}

	gate = (u64)map_randomly(GS_LOWEST, GS_RANGE, PAGE, PAGE);
	memcpy((void *)gate, gate_park, gate_end - gate_park);
	must(mprotect, gate, PAGE, PROT_READ | PROT_EXEC);
}

u64 address_of(const struct generation *generation, struct place place)
{
	return WINDOW + generation->offsets[place.object->first_unit + place.unit] + place.offset;
}

/* By a unit's number among those of all objects */
struct place place_in(u32 unit, u32 offset)
{
	const struct object *object = &objects[object_of_unit[unit]];

	return (struct place){ object, unit - object->first_unit, offset };
}

bool locate(const struct generation *generation, u64 address, struct place *place)
{
	const struct extent *extent = generation->extents;
	const struct extent *end = extent + __atomic_load_n(&generation->extent_count, __ATOMIC_ACQUIRE);
	const u64 offset = address - WINDOW;
	u32 low, high;

	while (extent < end && offset - extent->first_byte >= extent->bytes)
		extent++;
	if (extent == end)
		return false;
	for (low = extent->first_unit, high = low + extent->units; high - low > 1;) {
		u32 middle = (low + high) / 2;

		*(generation->offsets[generation->order[middle]] <= offset ? &low : &high) = middle;
	}
	*place = place_in(generation->order[low], offset - generation->offsets[generation->order[low]]);
	return true;
}

/* At random, as close to the first extent as there is room */
static u64 map_near(const struct extent *first, u64 size)
{
	for (u64 reach = 16 * HUGE_PAGE + size; reach < 4 * WINDOW_BYTES; reach += reach / 8) {
		u64 address = first->start - reach + random_below((2 * reach + first->size) / PAGE) * PAGE;

		address &= -PAGE;
		if (address - WINDOW <= WINDOW_BYTES - size &&
		    sys(mmap, address, size, PROT_READ | PROT_WRITE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1) == address)
			return address;
	}
	return (u64)map_randomly(WINDOW, WINDOW_BYTES - size, PAGE, size);
}

/* The code starts anywhere in the slack of its pages. Huge ones are quicker to get and to run from. */
static void draw_layout(struct generation *generation, struct extent *extent, u64 page)
{
	u32 *order = generation->order + extent->first_unit, offset;

	fill_randomly(random_numbers, extent->units * sizeof(u32));
	for (u32 i = 0; i < extent->units; i++) {
		u32 other = (u64)random_numbers[i] * (i + 1) >> 32;

		order[i] = order[other];
		order[other] = extent->first_unit + i;
	}

	extent->size = ROUND_UP(extent->bytes ?: 1, page);
	/* Scattered over the whole window, libraries could leave no room for the next layout. */
	if (page == HUGE_PAGE)
		extent->start = (u64)map_randomly(WINDOW, WINDOW_BYTES - extent->size, page, extent->size);
	else
		extent->start = map_near(generation->extents, extent->size);
	if (page == HUGE_PAGE && !is_frugal)
		sys(madvise, extent->start, extent->size, MADV_HUGEPAGE);

	offset = extent->start - WINDOW + random_below((extent->size - extent->bytes) / 16 + 1) * 16;
	extent->first_byte = offset;
	for (u32 i = 0; i < extent->units; i++) {
		const struct object *object = &objects[object_of_unit[order[i]]];
		const struct unit *unit = &object->units[order[i] - object->first_unit];

		generation->offsets[order[i]] = offset;
		offset += unit[1].code - unit->code;
	}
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
	const u32 key = generation->key, to_data = object->base - WINDOW;
	const struct fixup *fixup = object->fixups;

	for (u32 i = 0; i < object->plan->units; i++) {
		const struct unit *unit = &object->units[i];
		const struct fixup *end = object->fixups + unit[1].first_fixup;
		const u32 start = offsets[i];
		char *code = (char *)WINDOW + start;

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

/* No thread may be left in the generation before the newest. */
struct generation *make_generation(void)
{
	struct generation *generation = &generations[newest == generations];
	struct extent *extent = generation->extents;

	/* The key is sign-extended, so that an encrypted address is never a valid one. */
	generation->key = settings.unencrypted ? 0 : random_below(1UL << 31) | -(1UL << 31);
	generation->extent_count = 1;
	*extent = (struct extent){ .units = unit_count, .bytes = code_bytes };
	draw_layout(generation, extent, HUGE_PAGE);
	charge(PHASE_LAYOUT);

	for (u32 i = 0; i < object_count; i++)
		write_code(generation, &objects[i]);
	must(mprotect, extent->start, extent->size, PROT_READ | PROT_EXEC);
	charge(PHASE_CODE);

	for (u32 i = 0; i < object_count; i++)
		write_tables(generation, &objects[i]);
	write_slots(generation);
	write_vdso_entries(generation);
	charge(PHASE_TABLES);
	return generation;
}

/* With a new library, while threads run in it. The shuffling thread is stopped. */
void extend_generation(struct generation *generation, const struct object *object)
{
	struct extent *extent = &generation->extents[generation->extent_count];
	const u32 units = object->plan->units;

	list_units(object);
	*extent = (struct extent){ .first_unit = object->first_unit, .units = units,
				   .bytes = object->units[units].code };
	draw_layout(generation, extent, PAGE);
	write_code(generation, object);
	must(mprotect, extent->start, extent->size, PROT_READ | PROT_EXEC);
	__atomic_fetch_add(&generation->extent_count, 1, __ATOMIC_RELEASE);
	write_tables(generation, object);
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
	for (u32 i = 0; i < generation->extent_count; i++)
		must(munmap, generation->extents[i].start, generation->extents[i].size);
	/* A filter can also skip a call and report success. */
	if (!sys(mprotect, generation->extents->start, PAGE, PROT_READ | PROT_EXEC))
		succeed("munmap", -ENODATA);
}
