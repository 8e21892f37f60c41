// SPDX-License-Identifier: GPL-2.0-only
/* Run a case of conventions.S until the code has moved under it often, or list the cases. */
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "layouts.h"

extern const struct named {
	const char *name;
	long (*run)(void);
} __start_cases[], __stop_cases[];

int main(int argc, char **argv)
{
	for (const struct named *each = __start_cases; each < __stop_cases; each++) {
		long result = 42;

		if (argc == 1) {
			puts(each->name);
		} else if (!strcmp(argv[1], each->name)) {
			clock_t end = clock() + CLOCKS_PER_SEC / 30;

			do {
				for (int i = 0; i < 1000 && result == 42; i++)
					result = each->run();
			} while (result == 42 && layout() && clock() < end);
			printf("%ld\n", result);
		}
	}
}
