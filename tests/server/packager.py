# SPDX-License-Identifier: GPL-2.0-only
"""The Debian 13 machine on which an administrator builds. It runs natively, in namespaces."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from adelie.build import files
from adelie.core import cache
from adelie.core.paths import cache_dir, data_dir, data_root

from .. import roots
from ..checkout import copy_checkout
from ..remote.system import running

# What docs/adelie/packages.md asks for
DOCUMENTED = "bc bison flex g++ gcc-14-plugin-dev libelf-dev libssl-dev lz4 make python3-venv"
OTHERS = """ca-certificates dkms grub-efi-amd64-signed initramfs-tools openssl ovmf
    python3-virt-firmware sbsigntool shim-signed"""
COMPONENTS = "--components=main,contrib"
DRIVERS = {
    "zfs-dkms": ("spl", "zfs"),
    "v4l2loopback-dkms": ("v4l2loopback",),
    "openvpn-dco-dkms": ("ovpn_dco_v2",),
    "jool-dkms": ("jool", "jool_common", "jool_siit"),
    "dm-writeboost-dkms": ("dm_writeboost",),
    "xtables-addons-dkms": ("compat_xtables", "xt_TARPIT", "xt_geoip", "xt_pknock"),
}
# For v4l2loopback, and the NICs that `adelie audit` moves
EXTRA = "MEDIA_SUPPORT=m MEDIA_SUPPORT_FILTER=y MEDIA_CAMERA_SUPPORT=y VIDEO_DEV=m E1000=m E1000E=m"
INSTALL = ("apt-get", "install", "--yes", "--no-install-recommends")


def root():
    return roots.debian_root("packager", "trixie", f"{DOCUMENTED} {OTHERS}".split(), COMPONENTS)


@contextmanager
def packager(*shared):
    with cache.scratch() as work, running(root(), work, *shared) as system:
        system.environment["DEBIAN_FRONTEND"] = "noninteractive"
        yield system


def build_packages():
    """The folder with Debian's cloud configuration as our packages. That takes over an hour."""

    def fill(folder):
        with packager(cache_dir()) as system:
            system.environment["ADELIE_CACHE"] = str(cache_dir())
            system.folder = f"/srv/{copy_checkout(system.path('/srv/adelie-lts')).name}"
            extra = [f"CONFIG_{option}" for option in EXTRA.split()]
            system.path("config.py").write_text(f"EXTRA_KCONFIG = {extra!r}\n")
            system.run("make", "setup", online=True)
            command = [".venv/bin/adelie", "package", "--kconfig", "cloud", "--out", folder]
            (folder / "said").write_text(system.run(*command, online=True, hours=4))

    inputs = [data_dir("kernel-src"), data_dir("plugin")]
    inputs.append(Path(str(data_root()), "adelie/defences/adelie/package"))
    key = cache.digest(EXTRA, *(files.digest(files.snapshot(folder)) for folder in inputs))
    return cache.entry("server/packages", key, fill, keep=2)


def install_headers(system, packages):
    wanted = [*packages.glob("linux-common-*.deb"), *packages.glob("linux-headers-*.deb")]
    system.run("apt-get", "update", online=True)
    system.run(*INSTALL, *wanted, online=True)


def export_drivers(system, archive):
    system.run("sh", "-ec", "cd /usr/lib/modules; tar -cf /tmp/drivers.tar *-KASLR/updates")
    shutil.copy(system.path("/tmp/drivers.tar"), archive)
    return archive


def build_drivers(packages):
    """A tar file of what DKMS makes of Debian's packages. In a guest, ZFS would take hours."""

    def fill(folder):
        with packager(packages) as system:
            install_headers(system, packages)
            system.run(*INSTALL, *DRIVERS, online=True)
            export_drivers(system, folder / "drivers.tar")

    # The kernel proper can change without a symbol's version, but these cannot.
    ours = data_dir("kernel-src")
    inputs = [data_dir("plugin"), ours / "overlay/adelie/scripts", ours / "overlay/adelie/include"]
    key = cache.digest(*DRIVERS, EXTRA, *(files.digest(files.snapshot(each)) for each in inputs))
    return cache.entry("server/drivers", key, fill, keep=1) / "drivers.tar"
