// SPDX-License-Identifier: GPL-2.0-only
/* The files that the process runs from, and their plans */
#include <linux/elf.h>
#include <linux/fcntl.h>

#include "runtime.h"

struct object objects[MAX_OBJECTS];
u32 object_count, unit_count;
u64 arena;

static int open_file(const char *path, struct stat *status)
{
	long file = sys(open, path, O_RDONLY | O_CLOEXEC);

	if (file < 0 || status_of(file, status))
		die("%s cannot be opened, with error %d. Check its permissions.", path, -file);
	return file;
}

static const void *map_whole(int file, const struct stat *status, const char *path)
{
	long address = sys(mmap, 0, status->st_size, PROT_READ, MAP_PRIVATE, file);

	if (FAILED(address))
		die("%s cannot be mapped, with error %d. Raise the memory limit.", path, -address);
	return (void *)address;
}

/* The launcher passes what it cannot get from the cache as a descriptor, for us to close. */
struct mapped take_file(const char *path)
{
	const char *number = after(path, LINKS);
	struct stat status;
	int file = open_file(path, &status);
	const char *bytes = map_whole(file, &status, path);

	sys(close, file);
	if (number)
		sys(close, take_number(&number));
	return (struct mapped){ bytes, status.st_size, status.st_dev, status.st_ino };
}

/* The plan has the file's code, and the file its data, so they have to be of one build. */
bool is_unchanged(const struct object *object, int file, const struct stat *status)
{
	const struct stamp *stamp = &object->stamp;
	u64 checksum = FNV_BASIS;
	const uint8_t *bytes;

	if (status->st_size != stamp->size)
		return false;
	if (status->st_dev == stamp->device && status->st_ino == stamp->inode &&
	    status->st_ctime == stamp->seconds && status->st_ctime_nsec == stamp->nanoseconds)
		return true;
	/* A new link or new permissions change that time too. */
	bytes = map_whole(file, status, object->path);
	for (size_t i = 0; i < stamp->size; i++)
		checksum = (checksum ^ bytes[i]) * FNV_PRIME;
	sys(munmap, bytes, stamp->size);
	return checksum == stamp->checksum;
}

static bool map_segment(int file, const Elf64_Phdr *segment, u64 base, int protection)
{
	u64 start = base + segment->p_vaddr, lead = start % PAGE, filled = start + segment->p_filesz;
	u64 zeros = ROUND_UP(filled, PAGE), end = start + segment->p_memsz;
	int flags = MAP_PRIVATE | MAP_FIXED;

	if (segment->p_filesz && FAILED(sys(mmap, start - lead, filled - start + lead, protection,
					    flags, file, segment->p_offset - lead)))
		return false;
	if (!segment->p_filesz)
		zeros = start - lead;
	else if (end > filled && (protection & PROT_WRITE))
		memset((void *)filled, 0, zeros - filled);
	return end <= zeros ||
	       !FAILED(sys(mmap, zeros, end - zeros, protection, flags | MAP_ANONYMOUS, -1));
}

/* As the kernel would, but for the protection of code. Returns where the program headers are. */
u64 map_image(const char *path, const struct object *object, u64 base, int code_protection)
{
	struct stat status;
	int file = open_file(path, &status);
	const Elf64_Ehdr *header;
	const Elf64_Phdr *segment;
	u64 headers;

	if (object && !is_unchanged(object, file, &status))
		die("%s has changed since it was analysed. Start it again.", path);
	header = map_whole(file, &status, path);
	segment = (void *)header + header->e_phoff;
	headers = base + header->e_phoff;
	for (int i = 0; i < header->e_phnum; i++, segment++) {
		int protection = segment->p_flags & PF_X ? code_protection :
				 PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0);

		if (segment->p_type == PT_LOAD && !map_segment(file, segment, base, protection))
			die("%s is damaged: a segment cannot be mapped. Build it again.", path);
	}
	sys(munmap, header, status.st_size);
	sys(close, file);
	return headers;
}

void add_object(const char *plan_path, const char *path)
{
	struct object *object = &objects[object_count];
	const struct mapped file = take_file(plan_path);
	const struct plan *plan = (void *)file.bytes;
	const char *end = file.bytes + file.size - sizeof(struct stamp);

	if (object_count++ == MAX_OBJECTS)
		die("the program has more than %d libraries. Link it statically.", MAX_OBJECTS - 3UL);
	object->path = path;
	object->plan = plan;
	object->units = (void *)(plan + 1);
	object->fixups = (void *)(object->units + plan->units + 1);
	object->rows = (void *)(object->fixups + plan->fixups);
	object->entries = (void *)(object->rows + plan->rows);
	object->cases = (void *)(object->entries + plan->entries);
	object->code = (void *)(object->cases + plan->cases);
	if (plan->magic != PLAN_MAGIC || object->code > end ||
	    object->code + object->units[plan->units].code != end)
		die("%s, the analysis of %s, is damaged. Remove it.", plan_path, path);
	object->first_unit = unit_count;
	unit_count += plan->units;
	object->plan_file = file;
	memcpy(&object->stamp, end, sizeof(struct stamp));
}

const struct object *object_of_file(const struct stat *status)
{
	for (u32 i = 0; i < object_count; i++) {
		if (objects[i].stamp.device == status->st_dev && objects[i].stamp.inode == status->st_ino)
			return &objects[i];
	}
	return NULL;
}

const struct object *object_with_code(u64 original)
{
	for (const struct object *object = objects; object < objects + object_count; object++) {
		u32 start = object->units[0].original, end = object->units[object->plan->units].original;

		if (original - object->base - start < end - start)
			return object;
	}
	return NULL;
}

const struct row *row_at(struct place place)
{
	const struct unit *unit = &place.object->units[place.unit];
	const struct row *rows = place.object->rows;
	u32 low = unit->first_row, high = unit[1].first_row;

	while (high - low > 1) {
		u32 middle = (low + high) / 2;

		*(rows[middle].offset <= place.offset ? &low : &high) = middle;
	}
	return &rows[low];
}

u64 original_address(struct place place)
{
	const struct row *row = row_at(place);

	return place.object->base + row->original + place.offset - row->offset;
}

/* Where the call that ends at this original address now returns to */
bool find_return_site(u64 original, struct place *place)
{
	for (const struct object *object = objects; object < objects + object_count; object++) {
		u64 address = original - object->base;
		u32 low = 0, high = object->plan->units;

		if (address >= object->plan->span)
			continue;
		while (high - low > 1) {
			u32 middle = (low + high) / 2;

			*(object->units[middle].original < address ? &low : &high) = middle;
		}
		for (u32 i = object->units[low].first_row; i < object->units[low + 1].first_row; i++) {
			const struct row *row = &object->rows[i];

			if (row->original == address &&
			    (row->flags & (ROW_RETURN_SITE | ROW_AFTER_HOOK)) == ROW_RETURN_SITE) {
				*place = (struct place){ object, low, row->offset };
				return true;
			}
		}
	}
	return false;
}
