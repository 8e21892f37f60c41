# SPDX-License-Identifier: GPL-2.0-only
"""The one folder that we write to on a machine.

root/ has the guest image's files, kernels/, keys/ and microcode.cpio what their names say, and
entry.cfg the boot entry. NAME.key says what NAME was made from, and is written last.
"""

import io
import tarfile
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from typing import IO

from adelie.build import files, grub
from adelie.build.files import File
from adelie.build.image import build_archive, image_key
from adelie.build.initramfs import build_initramfs
from adelie.build.kernel import Kernel
from adelie.core import cache, progress
from adelie.testbed.remote.ssh import Login

MOUNTED = "/run/store"
"""Where the store is while the machine runs one of our kernels."""

# What is in the folder gets run as root, so nobody else may be able to replace it.
_CLAIM = """
refuse() { printf '%s\\nNext: %s\\n' "$1" "$2" >&2; exit 1; }
folder=$(realpath -m -- "$1")
if [ ! -e "$folder/.adelie-lts" ] && [ -n "$(ls -A "$folder" 2>/dev/null)" ]; then
    refuse "$1 holds other files." "Set HOST_FOLDER in config.py to a new or empty folder."
fi
path=$folder
while [ "$path" ]; do
    if [ -e "$path" ] && [ "$(find "$path" -maxdepth 0 ! -user root -o -perm /022)" ]; then
        refuse "Users other than root can change $path." \
            "Set HOST_FOLDER in config.py to a folder of root's, such as /srv/adelie."
    fi
    path=${path%/*}
done
[ -d "$folder" ] || mkdir -- "$folder"
chmod 700 "$folder"
touch "$folder/.adelie-lts"
"""
_REPLACE = """
cd -- "$1"
rm -rf --one-file-system -- "$2.key" "$2"
mkdir -p -- "$2"
tar -xpmf - --numeric-owner -C "$2"
sync -f .
printf %s "$3" >"$2.key"
"""


@dataclass(frozen=True)
class Store:
    login: Login
    folder: str

    def claim(self) -> None:
        """Make the folder, or check that it is ours."""
        self.login.run(_CLAIM, self.folder)

    def has(self, name: str, key: str) -> bool:
        return self.login.run('cat -- "$1/$2.key" 2>/dev/null || :', self.folder, name) == key

    def _replace(self, name: str, key: str, archive: IO[bytes]) -> None:
        with progress.task(f"Copying {name} to the {self.login.role}"):
            self.login.run(_REPLACE, self.folder, name, key, stdin=archive)

    def put_image(self) -> None:
        if not self.has("root", image_key()):
            with build_archive().open("rb") as archive:
                self._replace("root", image_key(), archive)

    def put_files(self, name: str, contents: Mapping[str, File]) -> None:
        """Make `name` a folder of these files, which root alone can read."""
        key = files.digest(contents)
        if self.has(name, key):
            return
        with cache.scratch() as work, tempfile.TemporaryFile(dir=work) as archive:
            with tarfile.open(fileobj=archive, mode="w") as tar:
                for path, file in contents.items():
                    member = tarfile.TarInfo(path)
                    member.size, member.mode = (
                        len(file.content),
                        0o700 if file.executable else 0o600,
                    )
                    tar.addfile(member, io.BytesIO(file.content))
            archive.seek(0)
            self._replace(name, key, archive)

    def put_kernel(self, kernel: Kernel) -> None:
        contents = {path.name: File.read(path) for path in (kernel.image, build_initramfs(kernel))}
        self.put_files(kernel_folder(kernel), contents)

    def put_entry(self, text: str) -> None:
        script = 'printf %s "$2" >"$1.new"; sync "$1.new"; mv "$1.new" "$1"'
        self.login.run(script, f"{self.folder}/{grub.ENTRY_FILE}", text)


def kernel_folder(kernel: Kernel) -> str:
    return f"kernels/{kernel.recipe.name}"
