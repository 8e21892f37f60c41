#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# inspect.sh FOLDER
# Describe a real server, as JSON, for adelie/testbed/remote/site.py. This changes nothing.
set -eu

mount_of() {
	findmnt --json --first-only --direction backward \
		--output SOURCE,FSTYPE,UUID,TARGET,FSROOT --target "$1" || echo null
}

text() {
	printf '"%s"' "$(base64 -w0)"
}

drivers() {
	for nic in /sys/class/net/*; do
		driver=$nic/device/driver
		[ ! -e "$driver/module" ] || driver=$driver/module
		[ ! -e "$driver" ] || printf '"%s": "%s", ' "${nic##*/}" "$(basename "$(readlink "$driver")")"
	done
	printf '"lo": ""'
}

cat <<END
{
"folder": $(realpath -- "$1" | text),
"folder_mount": $(mount_of "$1"),
"grub_mount": $(mount_of /boot/grub/grubenv),
"grub_layers": $(grub-probe --target=abstraction /boot/grub 2>/dev/null | text),
"menu": $(grep -s 'next_entry\|custom\.cfg' /boot/grub/grub.cfg | text),
"custom": $(grep -s adelie /boot/grub/custom.cfg | text),
"interfaces": $(ip -json address),
"routes": $(ip -json -4 route show default),
"drivers": {$(drivers)}
}
END
