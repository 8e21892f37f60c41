# SPDX-License-Identifier: GPL-2.0-only
"""`adelie module` on folders as people keep them, with the real kbuild."""

import subprocess

import pytest

from adelie.core import process

pytestmark = pytest.mark.vm

HEAD = '#include <linux/module.h>\nMODULE_LICENSE("GPL");\nMODULE_DESCRIPTION("A test");\n'


@pytest.fixture
def top(tmp_path):
    return tmp_path / "my drivers"


@pytest.fixture
def write(top):
    def run(files):
        for name, text in files.items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_text(text)

    return run


@pytest.fixture
def build(adelie, top):
    def run(folder, *variables):
        done = adelie("module", top / folder, *variables, "--kernel", "vanilla")
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    return run


def field(module, name):
    return process.output("modinfo", "--field", name, module)


def test_headers_by_pwd_and_beside_the_folder_and_an_option_for_make(write, build, top):
    source = '#include "own.h"\n#include "shared.h"\nMODULE_INFO(words, OWN SHARED);\n'
    write(
        {
            "nic/Makefile": "obj-$(CONFIG_NIC) := nic.o\nccflags-y := -I$(PWD)/h -I$(src)/../h\n",
            "nic/nic.c": HEAD + source,
            "nic/h/own.h": '#define OWN "own "\n',
        }
    )
    for word in ("first", "second"):
        write({"h/shared.h": f'#define SHARED "{word}"\n'})
        (module,) = build("nic", "CONFIG_NIC=m")
        assert field(module, "words") == f"own {word}"
    left = {path.name for path in (top / "nic").iterdir()}
    assert left == {"Makefile", "nic.c", "h", "nic.ko", "Module.symvers"}


def test_a_prebuilt_object_and_another_modules_symbols(write, build, top):
    write(
        {
            "core/Kbuild": "obj-m := core.o\ncore-y := shim.o blob.o\n",
            "core/shim.c": HEAD + "extern int from_blob;\nEXPORT_SYMBOL(from_blob);\n",
            "core/shim.o": "left by another build",
            "card/Kbuild": "obj-m := card.o\n"
            "KBUILD_EXTRA_SYMBOLS := $(src)/../core/Module.symvers\n",
            "card/card.c": HEAD + "extern int from_blob;\nint *pointer = &from_blob;\n",
        }
    )
    compiler = ["gcc", "-xc", "-c", "-", "-o", top / "core/blob.o"]
    subprocess.run(compiler, input=b"int from_blob = 5;", check=True)
    assert build("core") == [str(top / "core/core.ko")]
    (card,) = build("card")
    assert field(card, "depends") == "core"
