// SPDX-License-Identifier: GPL-2.0-only
/* The files that the process runs from, and their plans */
#include <linux/elf.h>
#include <linux/fcntl.h>

#include "runtime.h"

struct object objects[MAX_OBJECTS];
u32 object_count, unit_count;
u64 arena, code_bytes;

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

struct mapped map_file(int file, const char *path)
{
	struct stat status;

	succeed("newfstatat", status_of(file, &status));
	return (struct mapped){ map_whole(file, &status, path), status.st_size, status.st_dev, status.st_ino };
}

/* The launcher passes what it cannot get from the cache as a descriptor, for us to close. */
struct mapped take_file(const char *path)
{
	const char *number = after(path, LINKS);
	int file = open_file(path, &(struct stat){});
	struct mapped mapped = map_file(file, path);

	sys(close, file);
	if (number)
		sys(close, take_number(&number));
	return mapped;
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

/* It counts once add_object() has taken it. The last one never does. */
struct object *next_object(struct mapped file, const char *path)
{
	struct object *object = &objects[object_count];
	const struct plan *plan = (void *)file.bytes;
	const char *end = file.bytes + file.size - sizeof(struct stamp);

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
		die("the analysis of %s is damaged. Remove the cache's shuffle-plans.", path);
	object->first_unit = unit_count;
	object->plan_file = file;
	memcpy(&object->stamp, end, sizeof(struct stamp));
	return object;
}

/* Returns the limit that the process would pass with it, or NULL. */
const char *add_object(struct object *object)
{
	u32 units = object->plan->units, bytes = object->units[units].code;

	if (object_count == MAX_OBJECTS - 1)
		return "1,020 libraries";
	if (code_bytes + bytes > MAX_CODE_BYTES)
		return "128 MiB of code";
	if (unit_count + units > MAX_UNITS)
		return "two million functions";
	code_bytes += bytes;
	unit_count += units;
	__atomic_store_n(&object_count, object_count + 1, __ATOMIC_RELEASE);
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

/* The unit that has the byte at this original address */
static bool find_unit(u64 original, struct place *place)
{
	const struct object *object = object_with_code(original);
	u32 low = 0, high;

	if (!object)
		return false;
	for (high = object->plan->units; high - low > 1;) {
		u32 middle = (low + high) / 2;

		*(object->units[middle].original <= original - object->base ? &low : &high) = middle;
	}
	*place = (struct place){ object, low };
	return true;
}

#define for_each_row(row, place) \
	for (const struct row *row = (place)->object->rows + (place)->object->units[(place)->unit].first_row; \
	     row < (place)->object->rows + (place)->object->units[(place)->unit + 1].first_row; row++)

/* Where the call that ends at this original address now returns to */
bool find_return_site(u64 original, struct place *place)
{
	if (!find_unit(original - 1, place))
		return false;
	for_each_row(row, place) {
		if (row->original == original - place->object->base &&
		    (row->flags & (ROW_RETURN_SITE | ROW_AFTER_HOOK)) == ROW_RETURN_SITE) {
			place->offset = row->offset;
			return true;
		}
	}
	return false;
}

/* A row starts there, or the instruction has been copied along with those before it. */
bool find_instruction(u64 original, struct place *place)
{
	const struct row *last = NULL;

	if (!find_unit(original, place))
		return false;
	original -= place->object->base;
	for_each_row(row, place) {
		/* The unit's entrance, and the copy of a callee */
		if ((!row->offset && !settings.unencrypted) || row->caller)
			continue;
		/* What follows the unit's own code starts over. */
		if (row->original > original || (last && (last->original == original || last->original > row->original)))
			break;
		last = row;
	}
	if (last)
		place->offset = last->offset + original - last->original;
	return last && !last->lowered && row_at(*place) == last;
}
