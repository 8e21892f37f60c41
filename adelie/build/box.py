# SPDX-License-Identifier: GPL-2.0-only
"""The Vagrant box, for both roles: the guest image as a store, and two kernels behind GRUB."""

import json
import shutil
import string
import tarfile
from dataclasses import dataclass
from pathlib import Path

from adelie.build import build_all, disk, files, grub
from adelie.build.catalogue import read_catalogue
from adelie.build.files import File
from adelie.build.image import build_archive, image_key
from adelie.build.initramfs import build_initramfs
from adelie.build.keys import installation_keys
from adelie.build.recipe import read_recipe
from adelie.core import cache, progress
from adelie.core.errors import AdelieError
from adelie.core.paths import cache_dir, data_dir
from adelie.settings import Settings
from adelie.tools import tools


@dataclass(frozen=True)
class Role:
    """A machine's end of the private link."""

    mac: str
    address: str


ROLES = {
    "server": Role("52:54:00:ad:03:01", "10.77.3.1"),
    "client": Role("52:54:00:ad:03:02", "10.77.3.2"),
}
PROVIDERS = ("libvirt", "virtualbox")
STORE = grub.Place("ade11e00-0000-4000-8000-000000000001", "/store")
GRUBENV = grub.Place(STORE.uuid, "/boot/grub/grubenv")

_BOX_BYTES = 3 * cache.GIB
_SCRATCH_BYTES = 8 * cache.GIB
_MENU = """\
set timeout=0
load_env
if [ "$next_entry" ]; then
  set default="$next_entry"
  set next_entry=
  save_env next_entry
fi
"""


def box_key(settings: Settings) -> str:
    """Known before anything is built, because the Vagrantfile has to name the box."""
    return cache.digest(
        *(read_recipe(name, settings).key for name in read_catalogue().box),
        image_key(),
        files.digest(files.snapshot(data_dir("vms"))),
        files.digest(installation_keys().for_machines()),
        _menu(),
    )


def box_path(provider: str, key: str) -> Path:
    return cache_dir() / "boxes" / provider / key / "adelie.box"


def _menu() -> str:
    arguments = grub.command_line(STORE, GRUBENV)
    entries = [
        grub.entry(k, grub.Place(STORE.uuid, f"/boot/{k}"), arguments) for k in read_catalogue().box
    ]
    return "".join([_MENU, *entries, grub.hook(STORE), "\n"])


def _write_disk(path: Path, top: Path, settings: Settings) -> None:
    for name, kernel in build_all(read_catalogue().box, settings).items():
        for file in (kernel.image, build_initramfs(kernel)):
            File.read(file).write(top / "boot" / name / file.name)
    File(_menu().encode()).write(top / "boot/grub/grub.cfg")

    store = top / STORE.path.lstrip("/")
    scripts = {"prepare": "prepare", "lease": "lease", "shutdown": "root/usr/local/sbin/shutdown"}
    for name, target in scripts.items():
        File((data_dir("vms") / "box" / name).read_bytes(), executable=True).write(store / target)
    for name, key in installation_keys().for_machines().items():
        cache.write_atomically(store / "keys" / name, key.content, 0o600)
    roles = [f"{role.mac} {name} {role.address}/24\n" for name, role in ROLES.items()]
    (store / "roles").write_text("".join(roles))
    (store / "root.key").write_text(image_key())
    disk.write_disk(path, build_archive(), f"{STORE.path}/root", top, STORE.uuid)


def _write_blank_vmdk(path: Path) -> None:
    tools("box").run(
        ["qemu-img", "create", "-fvmdk", "-osubformat=streamOptimized", path, str(_SCRATCH_BYTES)],
        failure="Cannot make the blank disk for virtualbox.",
    )
    with path.open("ab") as file:
        file.write(bytes(512))  # The end-of-stream marker, without which VirtualBox refuses it


def _convert(raw: Path, provider: str, folder: Path) -> None:
    size, metadata = raw.stat().st_size, {"provider": provider}
    if provider == "libvirt":
        output = ["qcow2", str(folder / "box.img")]
        details: dict[str, object] = {"format": "qcow2", "virtual_size": size // cache.GIB + 1}
    else:
        output = ["vmdk", "-o", "subformat=streamOptimized", str(folder / "disk.vmdk")]
        details = {}
        ovf = string.Template((data_dir("vms") / "box/box.ovf").read_text())
        (folder / "box.ovf").write_text(ovf.substitute(capacity=size, scratch=_SCRATCH_BYTES))
        _write_blank_vmdk(folder / "scratch.vmdk")
    (folder / "metadata.json").write_text(json.dumps(metadata | details))
    tools("box").run(
        ["qemu-img", "convert", "-f", "raw", raw, "-O", *output],
        failure=f"Cannot convert the disk for {provider}.",
    )


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def build_box(provider: str, settings: Settings) -> Path:
    if provider not in PROVIDERS:
        raise AdelieError(
            f"There is no box for the provider {provider!r}.", f"Use {' or '.join(PROVIDERS)}."
        )
    key = box_key(settings)

    def fill(folder: Path) -> None:
        build_all(read_catalogue().box, settings)
        cache.require_space(_BOX_BYTES, "the box")
        with progress.task(f"Building the box for {provider}", seconds=30), cache.scratch() as work:
            _write_disk(work / "disk", work / "top", settings)
            shutil.rmtree(work / "top")
            (work / "box").mkdir()
            _convert(work / "disk", provider, work / "box")
            folder.chmod(0o700)  # The box holds the machines' host key.
            with tarfile.open(folder / box_path(provider, key).name, "w") as box:
                for file in sorted((work / "box").iterdir()):
                    box.add(file, file.name, filter=_anonymous)

    cache.entry(f"boxes/{provider}", key, fill, keep=1)
    return box_path(provider, key)
