# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=dash disable=SC2154
#
# Part of ../init, for a machine with a boot loader. Its root is the folder root/ of the store,
# which is the folder PATH on the ext4 file system UUID. Nothing outside the store is written.
#   adelie_store=UUID:PATH
#   adelie_gateway=ADDRESS
#   adelie_peers=ADDRESS,...    the only machines that can reach it

find_store() {
	device=$(findfs "UUID=${adelie_store%%:*}" 2>/dev/null)
}

has_every_nic() {
	local IFS=,

	for link in $adelie_net; do
		grep -q "${link%=*}" /sys/class/net/*/address || return 1
	done
}

# There is no udev. Most devices have no driver in our kernels, and need none.
for alias in /sys/bus/pci/devices/*/modalias; do
	modprobe -q "$(cat "$alias")" || true
done
modprobe sd_mod

wait_for has_every_nic
configure_network
[ -z "${adelie_gateway:-}" ] || ip route add default via "$adelie_gateway"
[ -z "${adelie_peers:-}" ] || echo "$adelie_peers" | tr , " " | xargs /host/confine

wait_for find_store
mkdir /disk
mount -t ext4 -o noatime "$device" /disk
store=/disk${adelie_store#*:}
mount --bind "$store/root" /newroot
for folder in work tmp; do
	rm -rf "/newroot/${folder:?}"
	mkdir -m 1777 "/newroot/$folder"
done

mount -t tmpfs -o mode=755 tmpfs /newroot/run
mkdir /newroot/run/store /newroot/run/bin /newroot/run/sshd
mount --bind "$store" /newroot/run/store
umount /disk

cp /bin/busybox /host/* /newroot/run/bin
ln -s busybox /newroot/run/bin/reboot
ln -s busybox /newroot/run/bin/poweroff
set -- /run/bin/init
