# SPDX-License-Identifier: GPL-2.0-only
"""A stock Debian 13 server with its cloud kernel, on which apt has installed our packages."""

import shutil
import subprocess
from contextlib import contextmanager

from adelie.core import cache
from adelie.testbed import console

from ..remote import stock
from .packager import COMPONENTS

PACKAGES = """apache2 apparmor busybox dbus dmsetup e2fsprogs grub-pc initramfs-tools
    iproute2 iptables linux-image-cloud-amd64 mariadb-server nftables openssh-server sudo sysbench
    systemd-sysv udev zfsutils-linux zstd"""
# The emulator does string instructions a byte at a time.
CPU = "max,-erms,-fsrm,-fsrs,-fzrm,-fsrc"
SLOW_TO_START = "apache2 mariadb"


class Server(stock.Machine):
    def __init__(self, folder, ports):
        super().__init__("server", folder / "ssh_config")
        self.console, self.ports = folder / "server.console", ports

    def reports(self):
        lines = console.clean_lines(self.sh("dmesg").encode())
        return [report.text for report in console.find_reports(lines)]

    def failed_units(self):
        return self.sh("systemctl list-units --failed --plain --no-legend | cut -d' ' -f1").split()

    def status(self):
        """adelie-status's own, and all that it printed."""
        said, _, status = self.sh("set +e; adelie-status 2>&1; printf %s $?").rpartition("\n")
        return int(status), said

    def set_command_line(self, words):
        line = f'GRUB_CMDLINE_LINUX_DEFAULT="{words}"'
        self.sh('echo "$1" >/etc/default/grub.d/test.cfg && update-grub 2>&1', line)


@contextmanager
def booted(built, folder, *arguments, keep=False, first=0):
    """Unless `keep`, the disk stays as it is. `first` is its place in the boot order."""
    ports = {port: stock.free_port() for port in (80, 8080)}
    forwards = "".join(f",hostfwd=tcp:127.0.0.1:{here}-:{there}" for there, here in ports.items())
    hardware = f"""-cpu {CPU} -m 2048 -device virtio-rng-pci
        -drive file={built}/disk,format=raw,if=none,id=disk,snapshot={"off" if keep else "on"}
        -device nvme,drive=disk,serial=disk,bootindex={first}
        -device virtio-net-pci,netdev=control,mac=52:54:00:ad:06:01,romfile="""
    with stock.qemu(folder, "server", *hardware.split(), *arguments, forwards=forwards) as port:
        lines = [*stock.ssh_options(built, folder), f"Host server\nHostName 127.0.0.1\nPort {port}"]
        (folder / "ssh_config").write_text("\n".join([*lines, ""]))
        server = Server(folder, ports)
        server.wait()
        yield server


def stock_disk():
    disable = f'--customize-hook=chroot "$1" systemctl disable {SLOW_TO_START}'
    # The tools come without the module, on any kernel, until a test adds it.
    mask = '--customize-hook=chroot "$1" systemctl mask zfs-load-module'
    # One certificate's name is not ASCII, which mke2fs cannot take from a tar file.
    certificates = '--customize-hook=rm -rf "$1/etc/ssl/certs" "$1/usr/share/ca-certificates"'
    return stock.build_disk("trixie", PACKAGES, COMPONENTS, disable, mask, certificates)


def install(packages):
    """A folder with the disk, and with what apt printed."""
    original = stock_disk()

    def fill(folder):
        subprocess.run(["cp", "--sparse=always", original / "disk", folder], check=True)
        shutil.copy(original / "key", folder)
        with cache.scratch() as work, booted(folder, work, keep=True) as server:
            assert server.sh("uname -r").endswith("-cloud-amd64\n")
            for pattern in ("linux-image-*.deb", "linux-common-*.deb"):
                server.put(next(packages.glob(pattern)))
            (folder / "said").write_text(server.sh("apt-get install --yes /root/linux-*.deb 2>&1"))
            server.sh("rm /root/linux-*.deb && sync")

    return cache.entry("server/disks", cache.digest(original.name, packages.name), fill, keep=1)
