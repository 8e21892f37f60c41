#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# microcode.sh FIRMWARE FOLDER
# Pack a real server's own CPU microcode as FOLDER/microcode.cpio, for the start of an initramfs.
# Many mitigations do not work without it. See the kernel's Documentation/arch/x86/microcode.rst.
set -eu

cd -- "$2"
rm -rf kernel
mkdir -p kernel/x86/microcode

# pack VENDOR FILE...
pack() {
	target=kernel/x86/microcode/$1.bin
	shift
	[ ! -e "$1" ] || cat -- "$@" >"$target"
}
pack GenuineIntel "$1"/intel-ucode/*
pack AuthenticAMD "$1"/amd-ucode/microcode_amd*.bin

find kernel | cpio --create --quiet -H newc -R 0:0 >microcode.cpio
rm -r kernel
sync microcode.cpio
