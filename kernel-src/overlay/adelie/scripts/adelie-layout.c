// SPDX-License-Identifier: GPL-2.0-only
/*
 * Align each section of a module in its file as it would be in memory.
 *
 * perf turns an address from a module's DWARF into a place in its file by the
 * distance that holds for .text. Since binutils 2.44 the linker aligns nothing
 * in such a file to more than 8 bytes, so with a section for each function that
 * distance drifts, and `perf probe` would probe the wrong instruction.
 *
 * Only offsets change, and a file that is already so is not written.
 */
#include <elf.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static size_t align_up(size_t offset, size_t alignment)
{
	return alignment ? (offset + alignment - 1) & -alignment : offset;
}

static size_t place(Elf64_Shdr *section, size_t offset)
{
	section->sh_offset = align_up(offset, section->sh_addralign);
	return section->sh_offset + section->sh_size;
}

/* What is loaded goes first, in the order in which libdw gives it addresses. Returns the end. */
static size_t lay_out(Elf64_Shdr *sections, size_t count)
{
	size_t offset = sizeof(Elf64_Ehdr), last_code = 0;

	for (size_t i = 1; i < count; i++) {
		if (sections[i].sh_flags & SHF_ALLOC)
			offset = align_up(offset, sections[i].sh_addralign);
		if (sections[i].sh_flags & SHF_EXECINSTR)
			last_code = i;
	}
	for (size_t i = 1; i < count; i++) {
		if (sections[i].sh_type == SHT_NOBITS && i > last_code)
			sections[i].sh_offset = offset;
		else if (sections[i].sh_flags & SHF_ALLOC)
			offset = place(&sections[i], offset);
	}
	for (size_t i = 1; i < count; i++) {
		if (!(sections[i].sh_flags & SHF_ALLOC))
			offset = place(&sections[i], offset);
	}
	return align_up(offset, 8);
}

static void *allocate(size_t size)
{
	void *memory = calloc(1, size);

	if (!memory)
		err(1, "no memory for %zu bytes", size);
	return memory;
}

static Elf64_Ehdr *read_module(const char *path, size_t *size)
{
	FILE *file = fopen(path, "rb");
	struct stat status;
	Elf64_Ehdr *header;

	if (!file || fstat(fileno(file), &status))
		err(1, "cannot open %s", path);
	*size = status.st_size;
	header = allocate(*size + sizeof(*header));
	if (fread(header, 1, *size, file) != *size || fclose(file))
		err(1, "cannot read %s", path);
	if (memcmp(header, ELFMAG, SELFMAG) || header->e_ident[EI_CLASS] != ELFCLASS64 ||
	    header->e_type != ET_REL || header->e_shoff > *size ||
	    header->e_shnum > (*size - header->e_shoff) / sizeof(Elf64_Shdr))
		errx(1, "%s is not a whole 64-bit module. Delete it, and build again.", path);
	return header;
}

int main(int argc, char **argv)
{
	size_t size, table, end;
	Elf64_Shdr *before, *after;
	Elf64_Ehdr *old, *new;
	FILE *file;

	if (argc != 2)
		errx(2, "usage: adelie-layout MODULE");
	old = read_module(argv[1], &size);
	/* It has more sections than the kernel loads. */
	if (!old->e_shnum)
		return 0;

	table = old->e_shnum * sizeof(*before);
	before = (void *)old + old->e_shoff;
	after = memcpy(allocate(table), before, table);
	end = lay_out(after, old->e_shnum);
	if (!memcmp(before, after, table))
		return 0;

	new = allocate(end + table);
	*new = *old;
	new->e_shoff = end;
	memcpy((void *)new + end, after, table);
	for (size_t i = 1; i < old->e_shnum; i++) {
		if (before[i].sh_type == SHT_NOBITS)
			continue;
		if (before[i].sh_offset > size || before[i].sh_size > size - before[i].sh_offset)
			errx(1, "%s is cut short. Delete it, and build again.", argv[1]);
		memcpy((void *)new + after[i].sh_offset, (void *)old + before[i].sh_offset,
		       before[i].sh_size);
	}

	file = fopen(argv[1], "wb");
	if (!file || fwrite(new, end + table, 1, file) != 1 || fclose(file))
		err(1, "cannot write %s", argv[1]);
	return 0;
}
