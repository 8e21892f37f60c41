// SPDX-License-Identifier: GPL-2.0-only
/* kexec BZIMAGE COMMAND_LINE loads a kernel. With no arguments it starts that. */
#include <err.h>
#include <fcntl.h>
#include <linux/kexec.h>
#include <string.h>
#include <sys/reboot.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	if (argc != 3) {
		reboot(RB_KEXEC);
		err(1, "reboot");
	}
	if (syscall(SYS_kexec_file_load, open(argv[1], O_RDONLY), -1, strlen(argv[2]) + 1, argv[2],
		    KEXEC_FILE_NO_INITRAMFS))
		err(1, "kexec_file_load");
	return 0;
}
