#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# libvirt.sh FOLDER
# Run libvirtd as process 1 of new mount, network and PID namespaces. Whatever it writes to /etc
# and /var ends up in FOLDER.
set -eu
[ $$ -eq 1 ] || { echo "This must run in namespaces of its own." >&2 && exit 1; }

for top in etc var; do
	mkdir "$1/$top" "$1/$top.work"
	mount -t overlay -o "lowerdir=/$top,upperdir=$1/$top,workdir=$1/$top.work" overlay "/$top"
done
mount -t tmpfs tmpfs /run
mount -t sysfs sysfs /sys
ip link set lo up

id libvirt-qemu >/dev/null 2>&1 || useradd --system --user-group libvirt-qemu
mkdir -p /etc/libvirt /var/lib/libvirt/images
echo 'auth_unix_rw = "none"' >/etc/libvirt/libvirtd.conf
cat >/etc/libvirt/qemu.conf <<END
user = "libvirt-qemu"
group = "libvirt-qemu"
security_driver = "none"
cgroup_controllers = []
namespaces = []
stdio_handler = "file"
END

/usr/sbin/libvirtd &
wait
