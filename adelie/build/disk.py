# SPDX-License-Identifier: GPL-2.0-only
"""File systems and bootable disks, written with no mount and no root."""

import struct
import tarfile
from pathlib import Path, PurePosixPath

from adelie.core import cache
from adelie.tools import tools

SIZE = "8G"  # As the guest sees it. The file is sparse.
EXT4_OPTIONS = "lazy_itable_init=0,lazy_journal_init=1"

_SECTOR = 512
_PARTITION_START = cache.MIB
_BOOT_CODE_BYTES = 440
_PARTITION_TABLE = 446
_GRUB_MODULES = "biosdisk boot configfile ext2 linux loadenv normal part_msdos reboot search test"


def grub_folder() -> Path:
    return tools("box").root / "usr/lib/grub/i386-pc"


def _as_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    member.mode &= 0o755
    return member


def _compose(archive: Path, inside: str, extra: Path, out: Path) -> None:
    def moved(name: str) -> str:
        return str(PurePosixPath(inside.lstrip("/"), name))

    with tarfile.open(archive) as source, tarfile.open(out, "w") as target:
        above = [str(folder) for folder in reversed(PurePosixPath(moved(".")).parents[:-1])]
        for name in above:
            target.add(extra / name, name, recursive=False, filter=_as_root)
        for member in source.getmembers():
            content = source.extractfile(member) if member.isreg() else None
            member.name, member.pax_headers = moved(member.name), {}
            if member.islnk():
                member.linkname = moved(member.linkname)
            target.addfile(member, content)
        present = set(target.getnames())
        for path in sorted(extra.rglob("*")):
            if (name := str(path.relative_to(extra))) not in present or not path.is_dir():
                target.add(path, name, recursive=False, filter=_as_root)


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
    options = ["-q", "-F", "-t", "ext4", "-U", uuid, "-E", f"offset={offset},{EXT4_OPTIONS}"]
    with cache.scratch() as work:
        if extra:
            _compose(archive, inside, extra, work / "both.tar")
        # A tar file can hold root's files, whoever made it.
        tools().run(
            ["mke2fs", *options, "-d", work / "both.tar" if extra else archive, image, SIZE],
            failure="Cannot make the guests' file system.",
        )


def _boot_sector(disk_bytes: int) -> bytes:
    """GRUB's first stage, and an MBR table with one active Linux partition."""
    start, no_geometry = _PARTITION_START // _SECTOR, b"\xfe\xff\xff"
    entry = struct.pack(
        "<B3sB3sII", 0x80, no_geometry, 0x83, no_geometry, start, disk_bytes // _SECTOR - start
    )
    code = (grub_folder() / "boot.img").read_bytes()[:_BOOT_CODE_BYTES]
    return (code.ljust(_PARTITION_TABLE, b"\0") + entry).ljust(_SECTOR - 2, b"\0") + b"\x55\xaa"


def write_disk(disk: Path, archive: Path, inside: str, extra: Path, uuid: str) -> None:
    """A raw disk that a BIOS boots. `extra` must hold boot/grub/grub.cfg, and gets a grubenv."""
    with cache.scratch() as work:
        core = ["-O", "i386-pc", "-p", "(,msdos1)/boot/grub", "-o", str(work / "core.img")]
        for command in (
            ["grub-mkimage", "-d", str(grub_folder()), *core, *_GRUB_MODULES.split()],
            ["grub-editenv", str(extra / "boot/grub/grubenv"), "create"],
        ):
            tools("box").run(command, failure="Cannot make the boot loader.")
        write_file_system(
            disk, archive, inside=inside, extra=extra, offset=_PARTITION_START, uuid=uuid
        )
        with disk.open("r+b") as file:
            # As they are built, the two stages expect to follow each other from the first sector.
            file.write(_boot_sector(disk.stat().st_size) + (work / "core.img").read_bytes())
