#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# round.sh KIND NUMBER
# One round of one kind of load. It fails if any data came back wrong.
set -eu
# shellcheck source=vms/torture/common.sh
. "${0%/*}/common.sh"
number=$2

write_and_verify() {
	fio --name=torture --filename="$1" --size="$2" --randseed="$number" --rw=randwrite \
		--bsrange=4k-32k --direct=1 --ioengine=libaio --iodepth=4 --fsync=32 \
		--verify=crc32c --verify_fatal=1 --verify_state_save=0 --thread --max-jobs=1 --minimal
}

stress_files() {
	cd "$1"
	rm -rf files parts
	cp -R "$SOURCE" new
	mv new files
	mkdir parts
	split --bytes=$((100000 + number % 64 * 1001)) files/700000 parts/
	truncate --size=1 files/700000
	cat parts/* >files/700000
	ln files/4097 parts/hard
	ln -s ../files/59 parts/soft
	chmod -R go-r parts
	sync files/*
	# So that the check reads the disk
	dd if=files/700000 iflag=nocache count=0 status=none
	check_files "$1"
}

load_move_unload() {
	list=/sys/module/randmod/parameters/module_names
	others=$(cat "$list")
	# Another round may be making allocations fail.
	until said=$(modprobe ena 2>&1); do
		case $said in
		*"Cannot allocate memory"*) sleep 0.5 ;;
		*) echo "$said" >&2 && exit 1 ;;
		esac
	done
	echo "$others,ena" >"$list"
	while [ "$(cat /sys/module/ena/randmod/moves)" -lt 10 ]; do
		sleep 0.1
	done
	rmmod ena
	echo "$others" >"$list"
}

unplug_cpu() {
	echo 0 >/sys/devices/system/cpu/cpu1/online
	sleep 0.5
	echo 1 >/sys/devices/system/cpu/cpu1/online
	sleep 8
}

# Take nearly all that is free or cached. If that is too much, this is the one to be killed.
press_memory() {
	echo 1000 >/proc/self/oom_score_adj
	kilobytes=$(awk '/^MemAvailable:/ { print ($2 > 32768) ? $2 - 24576 : 8192 }' /proc/meminfo)
	dd if=/dev/zero of=/dev/null bs="${kilobytes}K" count=1 status=none || [ $? -eq 137 ]
	sleep 10
}

fail_allocations() {
	echo 5 >"$FAIL/probability"
	sleep 2
	echo 0 >"$FAIL/probability"
	sleep 6
}

case $1 in
nvme) write_and_verify "$(nvme_disk scratch)" 4M ;;
usb) write_and_verify "$USB_DISK" 1M ;;
ext4) stress_files "$ON_EXT4" ;;
fuse) stress_files "$ON_FUSE" ;;
modules) load_move_unload ;;
hotplug) unplug_cpu ;;
memory) press_memory ;;
allocations) fail_allocations ;;
*) echo "there is no round called $1" >&2 && exit 2 ;;
esac
