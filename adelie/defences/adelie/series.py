# SPDX-License-Identifier: GPL-2.0-only
"""What the kaslr kernel has of ours, as one mailbox, for `git am` in a Linux 6.12 tree."""

import re
from collections.abc import Mapping
from pathlib import Path

from adelie.build.files import File
from adelie.build.recipe import KERNELS, check_kernel_name
from adelie.build.series import PLUGIN_FOLDER, read_overlay, read_patches
from adelie.core import output
from adelie.core.errors import AdelieError

_START = b"From 0000000000000000000000000000000000000000 Mon Sep 17 00:00:00 2001\n"
_AUTHOR = b"From: The adelie-lts developers <adelie-lts@invalid>\n"
_PLUGIN_MESSAGE = """gcc-plugins: Add Adelie's plugin

It prepares the functions of modules for moving. A later patch builds it."""
_OVERLAY_MESSAGE = """x86: Add Adelie, which keeps modules moving

These are its new files. The patches that follow hook them in."""


def _creation(path: str, file: File) -> bytes:
    lines = re.findall(rb"[^\n]*\n|[^\n]+", file.content)
    mode = "100755" if file.executable else "100644"
    head = f"diff --git a/{path} b/{path}\nnew file mode {mode}\n"
    if not lines:
        return head.encode()
    head += f"--- /dev/null\n+++ b/{path}\n@@ -0,0 +1,{len(lines)} @@\n"
    end = b"" if lines[-1].endswith(b"\n") else b"\n\\ No newline at end of file\n"
    return head.encode() + b"".join(b"+" + line for line in lines) + end


def new_files_patch(message: str, files: Mapping[str, File]) -> bytes:
    head = _START + _AUTHOR + f"Subject: [PATCH] {message}\n---\n".encode()
    return head + b"".join(_creation(path, file) for path, file in sorted(files.items()))


def export_series(out: Path) -> Path:
    if out.is_dir():
        out /= "adelie.mbox"
    if out.exists() and out.stat().st_size:
        with out.open("rb") as file:
            if file.read(len(_START + _AUTHOR)) != _START + _AUTHOR:
                raise AdelieError(
                    f"{out} exists, and is not an earlier export.", "Name another file with --out."
                )
    check_kernel_name("kaslr")
    series = KERNELS["kaslr"].series
    overlay = read_overlay(series)
    plugin = {path: overlay.pop(path) for path in list(overlay) if path.startswith(PLUGIN_FOLDER)}
    patches = [
        new_files_patch(_PLUGIN_MESSAGE, plugin),
        new_files_patch(_OVERLAY_MESSAGE, overlay),
        *(patch.content for patch in read_patches(series).values()),
    ]
    numbered = [
        patch.replace(b"[PATCH]", f"[PATCH {number:02}/{len(patches)}]".encode(), 1)
        for number, patch in enumerate(patches, 1)
    ]
    output.write_file(out, b"\n".join(numbered))
    return out
