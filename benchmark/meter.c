// SPDX-License-Identifier: GPL-2.0-only
/*
 * meter [MODULE...]
 *
 * Print the server's clock, its idle time and each module's count of moves.
 * Two readings enclose a sample. This is a static program because a shell
 * pipeline would itself be a visible load on an emulated machine.
 */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "clock.h"

static void scan(const char *path, int count, const char *format, ...)
{
	FILE *file = fopen(path, "r");
	va_list values;

	if (!file) {
		perror(path);
		exit(1);
	}
	va_start(values, format);
	if (vfscanf(file, format, values) != count) {
		fprintf(stderr, "%s: unexpected contents\n", path);
		exit(1);
	}
	va_end(values);
	fclose(file);
}

int main(int argc, char **argv)
{
	unsigned long long idle, iowait, moves;
	char path[256];

	/*
	 * A tickless kernel times its idle periods. The busy columns are sampled
	 * at each tick instead, and so can miss a thread that wakes periodically.
	 */
	scan("/proc/stat", 2, "cpu %*u %*u %*u %llu %llu", &idle, &iowait);

	printf("clock_ns %llu\n", now_ns());
	printf("idle_ns %llu\n", (idle + iowait) * (NSEC_PER_SEC / sysconf(_SC_CLK_TCK)));
	printf("cpus %ld\n", sysconf(_SC_NPROCESSORS_ONLN));

	for (int i = 1; i < argc; i++) {
		snprintf(path, sizeof(path), "/sys/module/%s/randmod/moves", argv[i]);
		scan(path, 1, "%llu", &moves);
		printf("moves.%s %llu\n", argv[i], moves);
	}
	return 0;
}
