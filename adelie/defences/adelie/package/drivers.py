# SPDX-License-Identifier: GPL-2.0-only
"""Which drivers a machine uses, and which built-in ones an initramfs can load instead."""

import re
from pathlib import Path

from adelie.build.menus import Menus
from adelie.core.errors import AdelieError
from adelie.core.text import decode
from adelie.defences.adelie import choose

LIST = "modules.formerly-builtin"
"""Beside modules.dep. The initramfs loads these, so the machine has them as early as it can."""

_MAX_LIST_BYTES = 1 << 20

# Disks, networks, USB and file systems. Consoles, clocks, TPMs, firmware interfaces and what
# starts /init are needed before the initramfs runs.
_CARRIED = re.compile(
    r"drivers/(ata|block|cdrom|hid|md|message|mmc|net|nvme|scsi|ufs|usb|virtio)/.*"
    r"|fs/(mbcache\.ko|(?!pstore/|unicode/|exportfs/).*/.*)"
)


def built_in(source: Path, options: choose.Options, menus: Menus) -> dict[str, choose.Candidate]:
    """By the names that they would have as modules."""
    if "CONFIG_BLK_DEV_INITRD" not in options or options["CONFIG_BLK_DEV_INITRD"].value != "y":
        return {}
    found = choose.find_modules(source, options, "y")
    # An option may also build something that has to stay.
    staying = {each.option for each in found.values() if not _CARRIED.fullmatch(str(each.file))}
    return {
        name: each
        for name, each in found.items()
        if each.option not in staying and menus.can_be_module(each.option)
    }


def carried_before(config: Path) -> list[str]:
    """If this is the configuration of an installed package of ours, the list of that one."""
    release = config.name.removeprefix("config-")
    listed = Path("/lib/modules", release, LIST)
    return listed.read_text().split() if config.parent == Path("/boot") and listed.exists() else []


def parse_lsmod(text: str, origin: str) -> set[str]:
    """The first word of each line, as lsmod and /proc/modules have it."""
    names = set()
    for number, line in enumerate(text.splitlines(), 1):
        words = line.split()
        if not words or words[0].startswith("#") or words[:2] == ["Module", "Size"]:
            continue
        if not re.fullmatch(r"[\w-]+", words[0], re.ASCII):
            raise AdelieError(
                f"{origin}, line {number}: {words[0]!r} is not the name of a module.",
                "Give the output of `lsmod`, or a name on each line.",
            )
        names.add(words[0].replace("-", "_"))
    if not names:
        raise AdelieError(
            f"{origin} names no module.",
            "Run `lsmod >FILE` on the machine that is to boot the kernel, and give --lsmod FILE.",
        )
    return names


def read_lsmod(path: Path) -> set[str]:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_LIST_BYTES + 1)
    except OSError as error:
        raise AdelieError(
            f"Cannot read {path}: {error.strerror}.", "Give the output of `lsmod` with --lsmod."
        ) from error
    if len(data) > _MAX_LIST_BYTES:
        raise AdelieError(f"{path} has more than 1 MiB.", "Give the output of `lsmod`.")
    return parse_lsmod(decode(data), str(path))
