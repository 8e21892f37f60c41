#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# check-disk.sh APACHE_PID_FILE
# Stop what writes to the root file system, and check its files and its structure.
set -eu
# shellcheck source=vms/torture/common.sh
. "${0%/*}/common.sh"

kill "$(cat "$1")"
umount "$ON_FUSE"
until mount -o remount,ro "$(nvme_disk root)" / 2>/dev/null; do
	sleep 0.5
done

echo 3 >/proc/sys/vm/drop_caches
check_files "$ON_EXT4"
check_files "$BEHIND_FUSE"
e2fsck -f -n "$(nvme_disk root)"
