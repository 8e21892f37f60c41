# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=sh disable=SC2034
# What the scripts of `adelie torture` share.

SOURCE=/dev/shm/source
SUMS=/dev/shm/source.sha256
ON_EXT4=/var/tmp/ext4
BEHIND_FUSE=/var/tmp/behind-fuse
ON_FUSE=/var/tmp/fuse
USB_DISK=/dev/sda
FAIL=/sys/kernel/debug/adelie/fail_alloc

# nvme_disk SERIAL
nvme_disk() {
	for disk in /sys/block/nvme*; do
		read -r serial <"$disk/device/serial"
		if [ "$serial" = "$1" ]; then
			echo "/dev/${disk##*/}"
		fi
	done
}

# check_files FOLDER
check_files() {
	(cd "$1/files" && sha256sum --quiet --check "$SUMS")
}
