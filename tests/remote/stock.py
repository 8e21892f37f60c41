# SPDX-License-Identifier: GPL-2.0-only
"""Stock Debian machines, with systemd, GRUB and Debian's kernel, to stand in for real hosts."""

import shlex
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from adelie.build import disk
from adelie.build.files import File
from adelie.core import cache, process
from adelie.testbed.machine import qemu as qemu_program
from adelie.testbed.remote.ssh import Login

from .. import roots
from ..adelie.server import eventually

PACKAGES = """dkms g++ gcc-12-plugin-dev grub-pc initramfs-tools iproute2 libc6-dev libelf1
    linux-image-amd64 make openssh-server sudo systemd-sysv udev zstd"""
UUID = "ade11e00-0000-4000-8000-000000000002"
FIRST_MENU = "linux /vmlinuz root=/dev/nvme0n1p1 console=ttyS0\ninitrd /initrd.img\nboot\n"
BOOT_SECONDS = 600


def build_disk(suite="bookworm", packages=PACKAGES, *options):
    customize = Path(__file__).with_name("customize-stock")
    hook = f'--customize-hook=sh {shlex.quote(str(customize))} "$1"'

    def fill(folder):
        subprocess.run(["ssh-keygen", "-qN", "", "-ted25519", "-f", folder / "key"], check=True)
        with cache.scratch() as work:
            roots.install(suite, packages.split(), work / "root.tar", hook, *options)
            top = work / "top"
            shutil.copytree(disk.grub_folder(), top / "boot/grub/i386-pc")
            (top / "boot/grub/grub.cfg").write_text(FIRST_MENU)
            File.read(folder / "key.pub").write(top / "etc/ssh/tester.pub")
            disk.write_disk(folder / "disk", work / "root.tar", ".", top, UUID)

    key = cache.digest(packages, FIRST_MENU, customize.read_bytes(), disk.EXT4_OPTIONS, *options)
    return cache.entry(f"stock/{suite}", key, fill, keep=1)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def qemu(folder, name, *arguments, pass_fds=(), forwards=""):
    """Yields the loopback port that leads to port 22 of the machine's netdev `control`."""
    port = free_port()
    command = [
        *[
            qemu_program(),
            "-nodefaults",
            "-display",
            "none",
            "-machine",
            "q35",
            "-cpu",
            "max",
            "-smp",
            "2",
        ],
        *["-m", "1536", "-serial", f"file:{folder / name}.console"],
        *["-netdev", f"user,id=control,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22{forwards}"],
        *arguments,
    ]
    with subprocess.Popen(process.tied_to_thread(command, "KILL"), pass_fds=pass_fds) as machine:
        try:
            yield port
        finally:
            machine.kill()


class Machine:
    def __init__(self, name, ssh_config):
        self.login = Login(name, name, ("-F", str(ssh_config)))
        self.sh = self.login.run

    def boot_id(self):
        return self.login.ask("cat /proc/sys/kernel/random/boot_id")

    def wait(self, old_boot=None):
        eventually(lambda: self.boot_id() not in (None, old_boot), BOOT_SECONDS)
        self.sh("systemctl is-system-running --wait || :")

    def reboot(self):
        old_boot = self.boot_id()
        self.sh("systemd-run --quiet --on-active=1 --timer-property=AccuracySec=1 reboot")
        self.wait(old_boot)

    def put(self, file):
        with file.open("rb") as content:
            self.sh('cat >"/root/$1"', file.name, stdin=content)


def ssh_options(built, folder):
    lines = [f"User tester\nIdentityFile {built}/key\nStrictHostKeyChecking accept-new"]
    return [*lines, f'UserKnownHostsFile "{folder}/known_hosts"\nKexAlgorithms curve25519-sha256']


@contextmanager
def machines(folder, *names):
    """The server is 10.77.5.1 on its e1000e, and the client 10.77.5.2. ssh_config names them."""
    built, config = build_disk(), folder / "ssh_config"
    with ExitStack() as stack:
        ends = [stack.enter_context(end).fileno() for end in socket.socketpair()]
        lines = ssh_options(built, folder)
        for index, name in enumerate(names):
            hardware = f"""
                -drive file={built}/disk,format=raw,if=none,id=disk,snapshot=on
                -device nvme,drive=disk,serial=disk,bootindex=0
                -device virtio-net-pci,netdev=control,mac=52:54:00:ad:06:01,romfile=
                -netdev socket,id=link,fd={ends[index]}
                -device e1000e,netdev=link,mac=52:54:00:ad:05:0{index + 1},romfile="""
            port = stack.enter_context(
                qemu(folder, name, *hardware.split(), pass_fds=[ends[index]])
            )
            lines += [f"Host {name}\nHostName 127.0.0.1\nPort {port}"]
        config.write_text("\n".join([*lines, ""]))
        started = [Machine(name, config) for name in names]
        for machine in started:
            machine.wait()
        started[0].sh("update-grub")
        yield started
