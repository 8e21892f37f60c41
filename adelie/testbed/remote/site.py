# SPDX-License-Identifier: GPL-2.0-only
"""What our kernels need to know to boot on a machine, and whether a real server can boot them."""

import re
import shlex
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from pydantic import Base64Str, BaseModel, ValidationError

from adelie.build import grub
from adelie.core.errors import AdelieError
from adelie.settings import closest

_GRUBENV = "/boot/grub/grubenv"
_CUSTOM = "/boot/grub/custom.cfg"
_SEE_DOCS = "docs/hardware.md lists what a server needs."


@dataclass(frozen=True)
class Interface:
    mac: str
    address: str
    prefix: int
    driver: str


@dataclass(frozen=True)
class Site:
    store: grub.Place
    grubenv: grub.Place
    measured: Interface
    drivers: frozenset[str] = frozenset()
    """Without these, the machine would not be reachable."""
    arguments: str = ""
    """For vms/init."""
    peers: tuple[str, ...] = ()
    """The only addresses that may reach it. With none, its networks have to be private."""
    microcode: str | None = None
    """An archive to load before the initramfs, as a path on the store's file system."""


class _Mount(BaseModel):
    source: str
    fstype: str
    uuid: str | None
    target: str
    fsroot: str

    def place(self, path: str) -> grub.Place:
        inside = PurePosixPath(self.fsroot) / PurePosixPath(path).relative_to(self.target)
        if not self.uuid or not re.fullmatch(r"[\w/.+@-]+", str(inside), re.ASCII):
            raise AdelieError(
                f"GRUB could not find {path} on the server: its file system has no UUID, or its "
                f"path there, {inside}, has unusual characters.",
                _SEE_DOCS,
            )
        return grub.Place(self.uuid, str(inside))


class _Mounts(BaseModel):
    filesystems: tuple[_Mount]


class _Address(BaseModel):
    family: str = ""
    local: str = ""
    prefixlen: int = 0


class _Link(BaseModel):
    ifname: str
    address: str = ""
    altnames: list[str] = []
    addr_info: list[_Address] = []


class _Route(BaseModel):
    gateway: str = ""
    dev: str = ""


class _Facts(BaseModel):
    """What vms/inspect.sh prints."""

    folder: Base64Str
    folder_mount: _Mounts
    grub_mount: _Mounts | None
    grub_layers: Base64Str
    menu: Base64Str
    custom: Base64Str
    interfaces: list[_Link]
    routes: list[_Route]
    drivers: dict[str, str]


def _store(facts: _Facts) -> grub.Place:
    (mount,), folder = facts.folder_mount.filesystems, facts.folder.rstrip("\n")
    if mount.fstype != "ext4" or not mount.source.startswith("/dev/nvme"):
        raise AdelieError(
            f"HOST_FOLDER is on {mount.source} ({mount.fstype}) on the server, and the experiments "
            "measure ext4 directly on an NVMe disk.",
            "Set HOST_FOLDER in config.py to a folder on such a file system.",
        )
    return mount.place(folder)


def _grubenv(facts: _Facts, store: grub.Place) -> grub.Place:
    if not facts.grub_mount or not all(word in facts.menu for word in ("next_entry", "custom.cfg")):
        raise AdelieError("The server has no Debian GRUB in /boot/grub.", _SEE_DOCS)
    (mount,) = facts.grub_mount.filesystems
    if facts.grub_layers.split() or mount.fstype not in ("ext2", "ext3", "ext4"):
        raise AdelieError(
            f"The server's /boot/grub is on {' '.join(facts.grub_layers.split()) or mount.fstype}, "
            "where a one-time boot entry cannot be relied on: a bad kernel could boot for ever.",
            "Put /boot on a plain ext4 partition.",
        )
    if grub.hook(store) not in map(str.strip, facts.custom.splitlines()):
        raise AdelieError(
            "The server's boot menu does not look in HOST_FOLDER yet, and we change no file "
            "outside that folder. This command adds the line that it needs:",
            "Run it on the server, once, and start again.",
            excerpt=f"echo {shlex.quote(grub.hook(store))} | sudo tee -a {_CUSTOM}",
        )
    return mount.place(_GRUBENV)


def _interface(facts: _Facts, link: _Link, address: str = "") -> Interface:
    addresses = [a for a in link.addr_info if a.family == "inet" and address in ("", a.local)]
    if not facts.drivers.get(link.ifname):
        raise AdelieError(
            f"The server's {link.ifname} is a bridge, bond, VLAN or other virtual interface.",
            "Use an address and an ETH_NAME that belong to a network card itself.",
        )
    if not addresses:
        raise AdelieError(
            f"The server's {link.ifname} has no IPv4 address that we can use.",
            "Give it one, or change HOSTNAME or ETH_NAME in config.py.",
        )
    driver = facts.drivers[link.ifname].replace("-", "_")
    return Interface(link.address, addresses[0].local, addresses[0].prefixlen, driver)


def _named(facts: _Facts, name: str) -> _Link:
    for link in facts.interfaces:
        if name in (link.ifname, *link.altnames):
            return link
    cards = [card for card, driver in facts.drivers.items() if driver]
    guess = closest(name, cards)
    raise AdelieError(
        f"ETH_NAME is {name!r}, and the server has no such interface. It has {', '.join(cards)}.",
        f"Did you mean {guess}?" if guess else "Set ETH_NAME in config.py to one of those.",
    )


def parse_site(inspection: str, connection: str, eth_name: str | None) -> Site:
    """`connection` is $SSH_CONNECTION. With no `eth_name`, the load takes the same way as SSH."""
    try:
        # A login script may print before and after us.
        facts = _Facts.model_validate_json(inspection[inspection.find('{\n"folder"') :])
        *_, controller, _, address, port = connection.split()
        control = next(i for i in facts.interfaces if address in (a.local for a in i.addr_info))
    except (ValidationError, ValueError, StopIteration) as error:
        raise AdelieError(
            "Cannot make sense of the server's disks and interfaces.", _SEE_DOCS, excerpt=str(error)
        ) from error

    load = _named(facts, eth_name) if eth_name else control
    used = {control.ifname: _interface(facts, control, address)}
    measured = used.setdefault(load.ifname, _interface(facts, load))
    links = ",".join(f"{nic.mac}={nic.address}/{nic.prefix}" for nic in used.values())
    gateway = next((route.gateway for route in facts.routes if route.dev in used), "")
    store = _store(facts)
    return Site(
        store=store,
        grubenv=_grubenv(facts, store),
        measured=measured,
        drivers=frozenset(nic.driver for nic in used.values()),
        arguments=f"adelie_net={links} adelie_gateway={gateway} adelie_port={port}",
        peers=(controller,),
        microcode=f"{store.path}/microcode.cpio",
    )


def admit_client(site: Site, route: str) -> Site:
    """`route` is what `ip route get` says on the client about the measured address."""
    source = re.search(r" src (\d+\.\d+\.\d+\.\d+)\s", route)
    if not source:
        raise AdelieError(
            f"The client has no route to the server's {site.measured.address}.",
            "Connect it to the interface that ETH_NAME names, and check that it has `ip`.",
            excerpt=route,
        )
    return replace(site, peers=(*site.peers, source[1]))
