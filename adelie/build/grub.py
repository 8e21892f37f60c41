# SPDX-License-Identifier: GPL-2.0-only
"""The GRUB scripts that boot our kernels out of a store: a folder on some machine's disk."""

from collections.abc import Sequence
from dataclasses import dataclass

ONE_TIME_ENTRY = "adelie-lts"
ENTRY_FILE = "entry.cfg"

# A panic reboots the machine, and the one-time entry has been used up by then.
_COMMAND_LINE = "console=ttyS0,115200 printk.devkmsg=on panic=5 no_timer_check adelie_host=server"


@dataclass(frozen=True)
class Place:
    """A path from the top of a file system, wherever that is mounted."""

    uuid: str
    path: str

    def __str__(self) -> str:
        return f"{self.uuid}:{self.path}"


def _quoted(word: str) -> str:
    return "'" + word.replace("'", "'\\''") + "'"


def command_line(store: Place, grubenv: Place, *more: str) -> list[str]:
    return " ".join(
        [_COMMAND_LINE, f"adelie_store={store} adelie_grubenv={grubenv}", *more]
    ).split()


def entry(name: str, kernel: Place, arguments: Sequence[str], microcode: str | None = None) -> str:
    """Boots the files in the folder `kernel`. If it cannot, GRUB must not wait at its menu."""
    archives = filter(None, [microcode, f"{kernel.path}/initramfs.cpio"])
    return f"""\
menuentry {name} --id {name} {{
  search --no-floppy --fs-uuid --set=root {kernel.uuid}
  if linux {_quoted(f"{kernel.path}/bzImage")} {" ".join(map(_quoted, arguments))}; then
    if initrd {" ".join(map(_quoted, archives))}; then boot; fi
  fi
  reboot
}}
"""


def hook(store: Place) -> str:
    """The line that adds the store's entry, while there is one, to a machine's menu."""
    file = f"($adelie){store.path}/{ENTRY_FILE}"
    search = f"search --no-floppy --fs-uuid --set=adelie {store.uuid}"
    return f"{search}; if [ -f {file} ]; then source {file}; fi"
