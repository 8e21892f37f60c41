#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# survey.sh MODULE [still]
# Load a module, move it twice unless told to leave it still, and unload it if it allows that.
# The status is 1 if it does not load, and 2 if it does not move.
set -u

modprobe "$1" || exit 1
if [ $# -eq 1 ]; then
	modprobe randmod module_names="$1" rand_period=1 || exit 2
	if ! grep -qE '^(moving|dormant)' "/sys/module/$1/randmod/state"; then
		rmmod randmod
		exit 2
	fi
	until read -r moves <"/sys/module/$1/randmod/moves" && [ "$moves" -ge 2 ]; do
		sleep 0.01
	done
	rmmod randmod || exit 2
fi
# The guest's own drivers are in use, or will be needed again.
case $1 in
e1000 | e1000e | nvme | nvme_core) ;;
*) rmmod "$1" 2>/dev/null ;;
esac
exit 0
