#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# system.sh ROOT FOLDER [SHARED...]
# Be process 1 of the Debian system ROOT, in new mount, network and PID namespaces, until the input
# ends. What the system writes ends up in FOLDER. It sees each of SHARED at its own path.
set -eu
[ $$ -eq 1 ] || { echo "This must run in namespaces of its own." >&2 && exit 1; }

lower=$1
cd "$2"
shift 2
mkdir upper work root
mount -t overlay -o "lowerdir=$lower,upperdir=$PWD/upper,workdir=$PWD/work" overlay root
cd root

mount -t proc proc proc
mount -t sysfs sysfs sys
mount -t tmpfs -o mode=755 tmpfs run
mount -t tmpfs -o mode=755 tmpfs dev
for device in full kvm net/tun null random tty urandom zero; do
	[ ! -e "/dev/$device" ] || cp --archive --parents "/dev/$device" .
done
mkdir -m 1777 dev/pts dev/shm run/lock
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd
for shared; do
	if [ -d "$shared" ]; then mkdir -p ".$shared"; else install -D /dev/null ".$shared"; fi
	mount --bind "$shared" ".$shared"
done

ip link set lo up
mount --move . /
# A shell that waits for a child also reaps the orphans.
exec chroot . /bin/sh -c 'echo ready; /bin/cat; exit'
