# SPDX-License-Identifier: GPL-2.0-only
"""Firmware with Microsoft's keys, Debian's shim and GRUB, and a key of the machine's owner."""

import pytest

from ..adelie.server import eventually
from ..remote import stock
from . import machine
from .packager import packager

pytestmark = [pytest.mark.vm, pytest.mark.slow]

# The image is signed as docs/adelie/packages.md says. The key is enrolled as MokManager would.
PREPARE = """
dpkg-deb --fsys-tarfile "$1" | tar -xO --wildcards './boot/vmlinuz-*' >/tmp/unsigned
cd "$2"
openssl req -new -x509 -newkey rsa:2048 -nodes -subj /CN=owner/ -keyout MOK.key -out MOK.pem
mkdir -p esp/EFI/BOOT esp/EFI/debian
sbsign --key MOK.key --cert MOK.pem --output esp/signed /tmp/unsigned
cp /tmp/unsigned esp/unsigned
cp /usr/lib/shim/shimx64.efi.signed esp/EFI/BOOT/BOOTX64.EFI
cp /usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed esp/EFI/BOOT/grubx64.efi
cp /usr/share/OVMF/OVMF_CODE_4M.secboot.fd code
virt-fw-vars --input /usr/share/OVMF/OVMF_VARS_4M.ms.fd --output vars \
    --add-mok 605dab50-e046-4300-abb6-3dd810dd8b23 MOK.pem
"""
MENU = """echo Trying the unsigned image
linux /unsigned
echo Trying the signed image
linux /signed root=UUID={uuid} console=ttyS0
search --set=root --fs-uuid {uuid}
initrd /boot/initrd.img-{release}
boot
"""


def test_a_signed_image_boots_and_its_modules_move(disk, image, tmp_path):
    with packager(image, tmp_path) as system:
        system.run("sh", "-ec", PREPARE, "sh", image, tmp_path)
    release = image.name.split("_")[0].removeprefix("linux-image-").upper()
    menu = MENU.format(uuid=stock.UUID, release=release)
    (tmp_path / "esp/EFI/debian/grub.cfg").write_text(menu)
    firmware = f"""-machine smm=on -global driver=cfi.pflash01,property=secure,value=on
        -drive if=pflash,format=raw,readonly=on,file={tmp_path}/code
        -drive if=pflash,format=raw,file={tmp_path}/vars
        -drive if=none,id=esp,format=raw,readonly=on,file=fat:{tmp_path}/esp
        -device virtio-blk-pci,drive=esp,bootindex=0"""

    with machine.booted(disk, tmp_path, *firmware.split(), first=1) as server:
        said = server.console.read_text(errors="replace")
        assert "bad shim" in said.partition("unsigned image")[2].partition("the signed image")[0]
        assert server.sh("uname -r") == f"{release}\n"
        assert "Secure boot enabled" in server.sh("dmesg")
        assert "[integrity]" in server.sh("cat /sys/kernel/security/lockdown")
        assert (server.failed_units(), server.status()[0], server.reports()) == ([], 0, [])
        assert server.sh("cat /proc/sys/kernel/tainted") == "0\n"

        before = server.sh("cat /sys/module/efivarfs/randmod/moves")
        server.sh("for i in 1 2 3; do cat /sys/firmware/efi/efivars/Boot* >/dev/null; done")
        eventually(lambda: server.sh("cat /sys/module/efivarfs/randmod/moves") != before)
