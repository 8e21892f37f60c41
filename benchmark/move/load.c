// SPDX-License-Identifier: GPL-2.0-only
/*
 * load FILE NAME COPY...
 *
 * Load the module NAME once under each COPY, a name of the same length. That
 * changes no offset in the file, and saves a build and a process for each.
 */
#define _GNU_SOURCE
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static char template[1 << 20], copy[sizeof(template)];

int main(int argc, char **argv)
{
	size_t size, length;
	FILE *file;

	if (argc < 3)
		errx(2, "usage: load FILE NAME COPY...");
	file = fopen(argv[1], "r");
	if (!file)
		err(1, "%s", argv[1]);
	size = fread(template, 1, sizeof(template), file);
	if (!feof(file))
		errx(1, "%s is too large", argv[1]);
	length = strlen(argv[2]);

	for (int i = 3; i < argc; i++) {
		char *at = memcpy(copy, template, size);

		if (strlen(argv[i]) != length)
			errx(2, "%s is not as long as %s", argv[i], argv[2]);
		while ((at = memmem(at, copy + size - at, argv[2], length)))
			at = mempcpy(at, argv[i], length);
		if (syscall(SYS_init_module, copy, size, ""))
			err(1, "loading %s", argv[i]);
	}
	return 0;
}
