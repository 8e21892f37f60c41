// SPDX-License-Identifier: GPL-2.0-only
/*
 * The program finds the vDSO's functions in a copy that lies in the arena. Their
 * entries lead to wrappers, which call the real ones. Those cannot be shuffled.
 */
#include <linux/elf.h>
#include <linux/time.h>

#include "runtime.h"

static const char names[VDSO_FUNCTIONS][24] = {
	"clock_gettime", "gettimeofday", "time", "getcpu", "clock_getres",
};
static u64 real_image, copied_image, image_size, offsets[VDSO_FUNCTIONS];
static int (*vdso_clock)(int clock, struct timespec *time);

/* A function that we have no wrapper for is hidden, and the C library makes the system call. */
static void read_symbols(Elf64_Sym *symbol, const Elf64_Sym *end, const char *strings)
{
	for (; symbol < end; symbol++) {
		const char *name = strings + symbol->st_name;
		int i = 0;

		if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
			continue;
		name += *name == '_' ? sizeof("__vdso_") - 1 : 0;
		while (i < VDSO_FUNCTIONS && !equal(name, names[i]))
			i++;
		if (i < VDSO_FUNCTIONS)
			offsets[i] = symbol->st_value;
		else
			symbol->st_value = symbol->st_shndx = 0;
	}
}

/* Returns the size of the copy. */
u64 copy_vdso(u64 real, u64 place)
{
	const Elf64_Ehdr *header = (void *)real;
	const Elf64_Shdr *sections = (void *)real + header->e_shoff;
	u64 size = header->e_shoff + header->e_shnum * sizeof(*sections);
	void *copy = map_randomly(place, PAGE, PAGE, size);

	memcpy(copy, header, size);
	for (const Elf64_Shdr *each = sections; each < sections + header->e_shnum; each++) {
		if (each->sh_type == SHT_DYNSYM)
			read_symbols(copy + each->sh_offset, copy + each->sh_offset + each->sh_size,
				     copy + sections[each->sh_link].sh_offset);
	}
	must(mprotect, copy, size, PROT_READ);
	real_image = real;
	copied_image = place;
	image_size = size;
	return size;
}

bool in_vdso(u64 address)
{
	return address - real_image < image_size;
}

/* Programs need no system call for the time, and so their sandboxes often allow none. */
void use_vdso_clock(bool usable)
{
	vdso_clock = usable && offsets[0] ? (void *)(copied_image + offsets[0]) : NULL;
}

u64 read_clock(int clock)
{
	typeof(vdso_clock) quick = __atomic_load_n(&vdso_clock, __ATOMIC_RELAXED);
	struct timespec now = { -1 };
	long error = quick ? quick(clock, &now) : sys(clock_gettime, clock, &now);

	/* A filter can also skip a call and report success. */
	succeed("clock_gettime", error ?: now.tv_sec < 0 ? -ENODATA : 0);
	return now.tv_sec * SECOND + now.tv_nsec;
}

void write_vdso_entries(struct generation *generation)
{
	/* Filled in here, since the runtime has no relocations */
	volatile u64 wrappers[VDSO_FUNCTIONS];

	wrappers[0] = (u64)call_vdso0;
	wrappers[1] = (u64)call_vdso1;
	wrappers[2] = (u64)call_vdso2;
	wrappers[3] = (u64)call_vdso3;
	wrappers[4] = (u64)call_vdso4;
	for (int i = 0; i < VDSO_FUNCTIONS; i++) {
		if (offsets[i]) {
			((u64 *)(generation->gs + SLOT_VDSO))[i] = real_image + offsets[i];
			alias_entry(generation, copied_image + offsets[i], wrappers[i]);
		}
	}
}
