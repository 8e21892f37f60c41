/* SPDX-License-Identifier: GPL-2.0-only */
/* About the shortest call that a program can make into e1000 */
#ifndef CALL_H
#define CALL_H

#include <err.h>
#include <glob.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

static inline void call_e1000(void)
{
	static struct ethtool_value level = { ETHTOOL_GMSGLVL };
	static struct ifreq request = { .ifr_data = (void *)&level };
	static int any_socket;
	glob_t found;

	if (!any_socket) {
		if (glob("/sys/bus/pci/drivers/e1000/*/net/*", 0, NULL, &found))
			errx(1, "e1000 has no interface");
		strncpy(request.ifr_name, strrchr(found.gl_pathv[0], '/') + 1, IFNAMSIZ - 1);
		any_socket = socket(AF_INET, SOCK_DGRAM, 0);
	}
	if (ioctl(any_socket, SIOCETHTOOL, &request))
		err(1, "calling e1000");
}

#endif
