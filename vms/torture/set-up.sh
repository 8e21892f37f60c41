#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# Load the drivers, and make the files that the rounds work on.
set -eu
# shellcheck source=vms/torture/common.sh
. "${0%/*}/common.sh"

modprobe --all xhci_pci usb_storage sd_mod fuse
until [ -b "$USB_DISK" ] && [ -n "$(nvme_disk scratch)" ]; do
	sleep 0.2
done

mkdir "$SOURCE" "$ON_EXT4" "$BEHIND_FUSE" "$ON_FUSE"
cd "$SOURCE"
for size in 0 1 59 511 4096 4097 20000 65536 150001 700000; do
	head --bytes="$size" /dev/urandom >"./$size"
done
sha256sum ./* >"$SUMS"
bindfs "$BEHIND_FUSE" "$ON_FUSE"

# Closed connections linger for a minute, and would pass for a leak.
echo 64 >/proc/sys/net/ipv4/tcp_max_tw_buckets
echo 0 >"$FAIL/verbose"
