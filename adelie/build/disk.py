# SPDX-License-Identifier: GPL-2.0-only
"""File systems and bootable disks, written with no mount and no root."""

import os
import struct
from pathlib import Path

from adelie.core import cache, process
from adelie.core.errors import AdelieError

SIZE = "8G"  # As the guest sees it. The file is sparse.
GRUB_FOLDER = Path("/usr/lib/grub/i386-pc")

# A tar file can hold root's files and device nodes whoever made it. fakeroot carries them over
# into the image, and mke2fs -d needs no mount.
TAR_TO_EXT4 = """
image=$1 size=$2 archive=$3 inside=$4 extra=$5 offset=$6 uuid=$7
umask 022
mkdir -p "root/$inside"
tar -xpf "$archive" --numeric-owner --same-owner -C "root/$inside"
[ -z "$extra" ] || tar -C "$extra" -c --mode=go-w . |
    tar -C root -xp --no-same-owner --no-overwrite-dir
mke2fs -q -F -t ext4 -U "$uuid" -E "offset=$offset,lazy_itable_init=0,lazy_journal_init=1" \
    -d root "$image" "$size"
"""

_SECTOR = 512
_PARTITION_START = cache.MIB
_BOOT_CODE_BYTES = 440
_PARTITION_TABLE = 446
_GRUB_MODULES = "biosdisk boot configfile ext2 linux loadenv normal part_msdos reboot search test"
_TRY_AGAIN = "Fix the error above and run the command again."


def write_file_system(
    image: Path,
    archive: Path,
    *,
    inside: str = ".",
    extra: Path | None = None,
    offset: int = 0,
    uuid: str = "random",
) -> None:
    """An ext4 with the tar file's content in its folder `inside`, and `extra`'s at its top."""
    as_root = [] if os.geteuid() == 0 else ["fakeroot", "--"]
    arguments = [image, SIZE, archive, inside, extra or "", offset, uuid]
    with cache.scratch() as work:
        process.run(
            [*as_root, "sh", "-ec", TAR_TO_EXT4, "sh", *map(str, arguments)],
            cwd=work,
            failure="Cannot make the guests' file system.",
            next_step=_TRY_AGAIN,
        )


def _boot_sector(disk_bytes: int) -> bytes:
    """GRUB's first stage, and an MBR table with one active Linux partition."""
    start, no_geometry = _PARTITION_START // _SECTOR, b"\xfe\xff\xff"
    entry = struct.pack(
        "<B3sB3sII", 0x80, no_geometry, 0x83, no_geometry, start, disk_bytes // _SECTOR - start
    )
    code = (GRUB_FOLDER / "boot.img").read_bytes()[:_BOOT_CODE_BYTES]
    return (code.ljust(_PARTITION_TABLE, b"\0") + entry).ljust(_SECTOR - 2, b"\0") + b"\x55\xaa"


def write_disk(disk: Path, archive: Path, inside: str, extra: Path, uuid: str) -> None:
    """A raw disk that a BIOS boots. `extra` must hold boot/grub/grub.cfg, and gets a grubenv."""
    if not (GRUB_FOLDER / "boot.img").exists():
        raise AdelieError(
            f"GRUB's files for a BIOS are not in {GRUB_FOLDER}.", "Install grub-pc-bin."
        )
    with cache.scratch() as work:
        core = ["-O", "i386-pc", "-p", "(,msdos1)/boot/grub", "-o", str(work / "core.img")]
        for command in (
            ["grub-mkimage", "-d", str(GRUB_FOLDER), *core, *_GRUB_MODULES.split()],
            ["grub-editenv", str(extra / "boot/grub/grubenv"), "create"],
        ):
            process.run(command, failure="Cannot make the boot loader.", next_step=_TRY_AGAIN)
        write_file_system(
            disk, archive, inside=inside, extra=extra, offset=_PARTITION_START, uuid=uuid
        )
        with disk.open("r+b") as file:
            # As they are built, the two stages expect to follow each other from the first sector.
            file.write(_boot_sector(disk.stat().st_size) + (work / "core.img").read_bytes())
