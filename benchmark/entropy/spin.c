// SPDX-License-Identifier: GPL-2.0-only
/* Whenever this is stopped, it is at the same instruction, unless it is moving its stack. */
#include <unistd.h>

int main(void)
{
	if (write(STDOUT_FILENO, "\n", 1) != 1)
		return 1;
	for (;;)
		;
}
