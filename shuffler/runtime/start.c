// SPDX-License-Identifier: GPL-2.0-only
/*
 * Start-up takes three steps. The copy that the kernel loaded maps another into
 * the arena. That one loads the program, and makes the first generation. From
 * there, both lose their right to execute, and the program starts.
 */
#include <asm/hwcap2.h>
#include <linux/auxvec.h>
#include <linux/elf.h>
#include <linux/prctl.h>

#include "runtime.h"

#define MAX_SETTINGS	(256 << 10)
#define MAX_STRINGS	(WORD_LIBRARIES + MAX_OBJECTS)
/* Low enough that eight times an address can be added to GS */
#define ARENA_LOWEST	(1UL << 34)
#define ARENA_RANGE	((1UL << 42) - ARENA_LOWEST)

extern const char __ehdr_start[], __etext[], _end[];

struct settings settings;
static u64 first_copy, entry;

static u64 *end_of_environment(u64 *stack)
{
	u64 *word = stack + stack[0] + 2;

	while (*word)
		word++;
	return word;
}

/* The launcher's variable is the last. Returns the descriptor of the other settings. */
static int read_variable(u64 *stack)
{
	const char *list = after((char *)end_of_environment(stack)[-1], VARIABLE);
	struct outlet *outlet = this_outlet();

	if (!list)
		die("this runtime is for `adelie shuffle` to start.");
	settings.build = take_number(&list);
	outlet->kept = take_number(&list);
	outlet->is_log = take_number(&list);
	outlet->moved = take_number(&list);
	outlet->device = take_number(&list);
	outlet->inode = take_number(&list);
	return take_number(&list);
}

/* The auxiliary vector moves down into its place. */
static u64 *remove_variable(u64 *stack)
{
	u64 *word = end_of_environment(stack), *vector = word;

	memset((char *)word[-1], 0, strlen((char *)word[-1]));
	word[-1] = 0;
	do {
		word[0] = word[1];
		word[1] = word[2];
		word += 2;
	} while (word[-2] != AT_NULL);
	return vector;
}

static u64 *auxiliary(u64 *vector, u64 type)
{
	static u64 absent;

	while (*vector != type && *vector != AT_NULL)
		vector += 2;
	return *vector == type ? vector + 1 : &absent;
}

/* The launcher's command up to "--", its file and the runtime's, and each object's plan and path */
static void read_settings(int file)
{
	static char *strings[MAX_STRINGS];
	char *text = allocate(MAX_SETTINGS), *end = text + must(pread64, file, text, MAX_SETTINGS - 1);
	size_t count = 0;

	sys(close, file);
	do {
		strings[count++] = text;
		text += strlen(text) + 1;
	} while (text < end && count < MAX_STRINGS - 1 && !equal(strings[count - 1], "--"));
	for (int i = 0; i < 2; i++) {
		settings.images[i] = take_file(text);
		text += strlen(text) + 1;
	}
	while (text < end) {
		char *path = text + strlen(text) + 1;
		const char *limit = add_object(next_object(take_file(text), path));

		if (limit)
			die("the program has more than %s.", limit);
		text = path + strlen(path) + 1;
	}

	first_late_object = object_count;
	for (u32 i = 0; i <= LOADER && i < object_count; i++)
		objects[i].is_mapped = true;
	settings.launcher = strings;
	settings.period_ns = take_number(&(const char *){ strings[WORD_PERIOD_MS] }) * MILLISECOND;
	for (const char *flag = strings[WORD_FLAGS]; *flag; flag++) {
		settings.stats |= *flag == FLAG_STATS;
		settings.backtrace |= *flag == FLAG_BACKTRACE;
		settings.unencrypted |= *flag == FLAG_UNENCRYPTED;
	}
}

/*
 * The program comes last, since only its code has to be within the tables' reach.
 * What lies between is for the libraries that it loads later.
 */
static void place_objects(u64 *vdso)
{
	struct object *program = &objects[PROGRAM];
	u64 room = program->units[program->plan->units].original + (1 + random_below(512)) * PAGE;

	objects[RUNTIME].base = arena;
	libraries_end = arena + ROUND_UP(objects[RUNTIME].plan->span, PAGE);
	if (*vdso) {
		u64 copy = libraries_end;

		libraries_end += copy_vdso(*vdso, copy);
		*vdso = copy;
	}
	for (u32 i = object_count - 1; i > PROGRAM; i--)
		place_library(&objects[i]);

	program->base = (arena + TABLE_REACH - room) & -(u64)program->plan->alignment;
	if (program->base < libraries_end)
		die("the program's code and its libraries take more than 256 MiB of addresses.");
	if (!in_arena(program->base + program->plan->span))
		die("the program and its libraries take more than 1 GiB of addresses.");
}

static u64 entry_of(const struct object *object)
{
	return object->base + ((Elf64_Ehdr *)object->base)->e_entry;
}

static void load_program(u64 *vector)
{
	const struct object *program = &objects[PROGRAM], *loader = &objects[LOADER];
	const char *name = program->path;

	*auxiliary(vector, AT_PHDR) = map_image(program->path, program, program->base, PROT_READ);
	*auxiliary(vector, AT_PHNUM) = ((Elf64_Ehdr *)program->base)->e_phnum;
	*auxiliary(vector, AT_ENTRY) = entry = entry_of(program);
	*auxiliary(vector, AT_EXECFN) = (u64)program->path;
	if (object_count > LOADER) {
		map_image(loader->path, loader, loader->base, PROT_READ);
		*auxiliary(vector, AT_BASE) = loader->base;
		entry = entry_of(loader);
	}

	for (const char *letter = name; *letter; letter++)
		name = *letter == '/' ? letter + 1 : name;
	sys(prctl, PR_SET_NAME, name);
}

static void forbid_execution(u64 copy)
{
	must(mprotect, copy, ROUND_UP(__etext - __ehdr_start, PAGE), PROT_READ);
}

void on_start(u64 *stack)
{
	forbid_execution(first_copy);
	forbid_execution(arena);
	use_vdso_clock(true);
	set_up_signals();
	start_shuffler();
	enter_program(entry, stack);
}

static void start_in_arena(u64 *stack, u64 loaded_at)
{
	int file = read_variable(stack);
	u64 *vector = remove_variable(stack);

	if (!(*auxiliary(vector, AT_HWCAP2) & HWCAP2_FSGSBASE))
		die("this machine does not let programs set GS. That takes Linux 5.9, and a CPU with FSGSBASE.");
	first_copy = loaded_at;
	arena = (u64)__ehdr_start;
	read_settings(file);
	place_objects(auxiliary(vector, AT_SYSINFO_EHDR));
	load_program(vector);
	set_up_generations();
	newest = make_generation();
	set_up_threads();
	set_up_stacks();
	enter_generation(newest->gs, stack);
}

void start(u64 *stack)
{
	u64 self = (u64)__ehdr_start, copy;
	void (*go_on)(u64 *, u64);

	read_variable(stack);	/* This copy's messages need the outlet too. */
	copy = (u64)map_randomly(ARENA_LOWEST, ARENA_RANGE, HUGE_PAGE, _end - __ehdr_start);
	go_on = (void *)start_in_arena + (copy - self);
	map_image("/proc/self/exe", NULL, copy, PROT_READ | PROT_EXEC);
	go_on(stack, self);
}
