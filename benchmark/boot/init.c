// SPDX-License-Identifier: GPL-2.0-only
/* The whole of a microVM's user space: tell the host that init runs, and stop. */
#include <err.h>
#include <sys/io.h>
#include <sys/reboot.h>

#define MARK_PORT	0xe9

int main(void)
{
	if (ioperm(MARK_PORT, 1, 1))
		err(1, "ioperm");
	outb('I', MARK_PORT);
	return reboot(RB_AUTOBOOT);
}
