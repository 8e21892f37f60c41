// SPDX-License-Identifier: GPL-2.0-only
/*
 * pace STEPS
 *
 * Keep the clock of a guest that counts going by instructions alone. While every CPU is idle it
 * follows the host's time, and the host's delays would then decide which interrupts coincide.
 * Each turn of this CPU advances it by so many steps.
 */
#include <err.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	int steps = argc == 2 ? atoi(argv[1]) : 0;

	if (steps <= 0)
		errx(2, "usage: pace STEPS");
	if (daemon(0, 0))
		err(1, "daemon");
	for (;;) {
		for (int i = 0; i < steps; i++)
			asm volatile(".rept 50; nop; .endr");
		/* QEMU turns to the next CPU here. */
		asm volatile("pause");
	}
}
