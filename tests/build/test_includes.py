# SPDX-License-Identifier: GPL-2.0-only
"""The linter that keeps the kernel's files in layers."""

import runpy
import shutil

import pytest

from adelie.core.paths import data_dir

include_faults = runpy.run_path(str(data_dir("scripts") / "lint.py"))["include_faults"]

ADELIE = "adelie/arch/x86/adelie"


@pytest.fixture
def overlays(tmp_path):
    return shutil.copytree(data_dir("kernel-src") / "overlay", tmp_path / "overlay")


def include(file, header):
    file.write_text(f"{file.read_text()}#include {header}\n")


def test_our_files_are_in_layers(overlays):
    assert include_faults(overlays) == []


@pytest.mark.parametrize(
    ("file", "header", "through"),
    [
        (f"{ADELIE}/mapper.c", '"reaper.h"', "arch/x86/adelie/mapper"),
        (f"{ADELIE}/cover.h", '"mapper.h"', "arch/x86/adelie/cover"),
        ("flare/arch/x86/include/asm/flare.h", "<linux/flare.h>", "include/linux/flare"),
        (f"{ADELIE}/core.c", '"../flare/zones.h"', "arch/x86/flare/zones"),
    ],
)
def test_a_circle_is_named(overlays, file, header, through):
    include(overlays / file, header)
    circle = include_faults(overlays)[0]
    assert circle.startswith("a circle: ")
    assert through in circle.split()


def test_an_include_from_a_higher_layer_is_named_without_a_circle(overlays):
    include(overlays / ADELIE / "stack.c", '"elf.h"')
    assert include_faults(overlays) == [
        "arch/x86/adelie/stack includes arch/x86/adelie/elf, which its Makefile lists after it"
    ]
