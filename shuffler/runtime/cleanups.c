// SPDX-License-Identifier: GPL-2.0-only
/* Which functions have destructors, cleanups or catch clauses, by their file's unwind data */
#include <linux/elf.h>

#include "runtime.h"

#ifndef PT_GNU_EH_FRAME
#define PT_GNU_EH_FRAME	0x6474e550
#endif
/* Version 1, with every field in four bytes, as all linkers write it */
#define INDEX_FORMAT	0x3b031b01

/* .eh_frame_hdr. Distances count from its start. */
struct index {
	u32 format, frames, count;
	struct {
		int32_t function, description;
	} entries[];
};

/* An FDE. Its only extra data is the distance to an exception table. */
struct __attribute__((packed)) description {
	u32 length, common, start, size;
	uint8_t extra_bytes;
	u32 table;
};

static const struct index *index_of(const struct object *object)
{
	const Elf64_Ehdr *header = (void *)object->base;
	const Elf64_Phdr *segments = (void *)header + header->e_phoff;

	for (int i = 0; i < header->e_phnum; i++) {
		if (segments[i].p_type == PT_GNU_EH_FRAME)
			return (void *)object->base + segments[i].p_vaddr;
	}
	return NULL;
}

bool has_cleanups(const struct object *object, u64 original)
{
	const struct index *index = index_of(object);
	const struct description *found;
	int64_t distance = original - (u64)index;
	u32 low = 0, high;

	if (!index || index->format != INDEX_FORMAT || !index->count)
		return false;
	for (high = index->count; high - low > 1;) {
		u32 middle = (low + high) / 2;

		*(index->entries[middle].function <= distance ? &low : &high) = middle;
	}
	found = (void *)index + index->entries[low].description;
	return (u64)(distance - index->entries[low].function) < found->size && found->extra_bytes &&
	       found->table;
}
