// SPDX-License-Identifier: GPL-2.0-only
/* The loader gets a library's code only to read, at a place that is kept for it in the arena. */
#include "runtime.h"

#define PATH_BYTES	PAGE

u64 libraries_end;
bool may_analyse = true, may_read_links = true;

void place_library(struct object *object)
{
	object->base = ROUND_UP(libraries_end + (1 + random_below(16)) * PAGE, object->plan->alignment);
	libraries_end = ROUND_UP(object->base + object->plan->span, PAGE);
}

/* With the shuffling thread stopped. Returns why it cannot be, or NULL. */
static const char *admit(struct object *object)
{
	static char cause[96];
	const u64 before = libraries_end;
	const char *limit;

	place_library(object);
	if (libraries_end > objects[PROGRAM].base)
		limit = "256 MiB of libraries";
	else if (!extend_tables(newest, object) || !extend_tables(other_generation(newest), object))
		return "has no room for its tables, since the program has mapped something there";
	else
		limit = add_object(object);
	if (limit) {
		libraries_end = libraries_end > objects[PROGRAM].base ? before : libraries_end;
		put(cause, cause + sizeof(cause), "would make more than %s", limit);
		return cause;
	}
	extend_generation(newest, object);
	if (leaving_generation())
		extend_generation(leaving_generation(), object);
	return NULL;
}

static __attribute__((noinline)) struct object *load(int file, const struct stat *status)
{
	char link[LINK_BYTES], *path = allocate(PATH_BYTES);
	const char *cause = "was not analysed, and the program's seccomp filter forbids that now. Name it with --with";
	struct object *object = NULL;
	struct mapped plan = {};

	if (!may_read_links || sys(readlink, link_to(file, link), path, PATH_BYTES - 1) <= 0)
		put(path, path + PATH_BYTES, "a library");
	if (may_analyse)
		cause = analyse(file, &plan);
	if (!cause) {
		u64 mask = pause_shuffling();

		object = next_object(plan, path);
		cause = is_unchanged(object, file, status) ? admit(object) : "has changed while it was analysed";
		resume_shuffling(mask);
	}
	if (!cause)
		return object;
	say("refused to load %s, which %s.", path, cause);
	sys(munmap, plan.bytes, plan.size);
	sys(munmap, path, PATH_BYTES);
	return NULL;
}

/* Those frames had the key, and addresses of code and of the tables. */
static __attribute__((noinline)) void scrub_stack(void)
{
	char below[2 * PAGE];

	memset(below, 0, sizeof(below));
	__asm__ volatile("" :: "m" (below));
}

/* Each of the loader's namespaces has a copy of its own. */
static struct object *unmapped_object(int file, const struct stat *status)
{
	struct object *object;

	for (object = objects; object < objects + object_count; object++) {
		if (object->stamp.device == status->st_dev && object->stamp.inode == status->st_ino &&
		    !object->is_mapped && is_unchanged(object, file, status))
			return object;
	}
	object = load(file, status);
	scrub_stack();
	return object;
}

/* The first mapping takes all of a library's addresses, and the others lie within it. */
long map_library(const u64 *a)
{
	u64 address = a[0], flags = a[3];
	struct object *library = NULL;
	struct stat status;

	if (!(flags & MAP_FIXED) || !in_arena(address)) {
		library = status_of(a[4], &status) ? NULL : unmapped_object(a[4], &status);
		if (!library)
			return -EPERM;
		address = library->base;
		flags = (flags & ~MAP_FIXED) | MAP_FIXED_NOREPLACE;
	}
	address = wait_in(__NR_mmap, address, a[1], a[2] & ~PROT_EXEC, flags, a[4], a[5]);
	if (library)
		library->is_mapped = !FAILED(address);
	return address;
}

/*
 * To align a library, the loader takes more addresses than it needs, and then unmaps from their
 * start to the library, and from the library to their end. Since the library is in the arena, those
 * two calls are made into one. An unloaded library keeps its place and its code.
 */
long unmap(u64 start, u64 size)
{
	struct thread *thread = this_thread();
	u64 end = start + size;

	if (end < start && in_arena(end)) {
		thread->trimmed = start;
		return 0;
	}
	if (in_arena(start) && thread->trimmed && end > thread->trimmed) {
		start = thread->trimmed;
		thread->trimmed = 0;
	}
	for (u32 i = 0; in_arena(start) && i < object_count; i++)
		objects[i].is_mapped &= objects[i].base != start;
	return wait_in(__NR_munmap, start, end - start, 0, 0, 0, 0);
}
