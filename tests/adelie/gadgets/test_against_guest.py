# SPDX-License-Identifier: GPL-2.0-only
"""What the census makes of a file, against what Ropper finds in a running guest's memory."""

import io
import json
import re
from pathlib import Path

import pytest

from adelie.build.kernel import build_kernel
from adelie.build.recipe import read_recipe
from adelie.defences.adelie.gadgets.code import running_code

pytestmark = pytest.mark.vm

# Addresses are part of the code, and the census has to make its own up.
TOLERANCE = 0.05
WRAPPER = re.compile(
    rb"\x49\xc7\xc3....\x44\x0f\xb7\x14\x25....(?:\xb8....)?\xe9....\xcc", re.DOTALL
)
KEY_OPERAND = re.compile(rb"(?<=\x4c\x8b\x1d)....(?=\x4c\x31\x1c\x24)", re.DOTALL)


def keys(text):
    """Where the code reads its key, from the start of the text"""
    return {
        operand.end() + int.from_bytes(operand[0], "little", signed=True)
        for operand in KEY_OPERAND.finditer(text)
    }


def with_key_at(place, text):
    return KEY_OPERAND.sub(lambda at: (place - at.end()).to_bytes(4, "little", signed=True), text)


@pytest.fixture(scope="module", params=["vanilla", "kaslr"])
def kernel(request, testbed, settings):
    # With KASLR, one boot in thirty has a return in the top byte of each call to the kernel.
    append = "nokaslr spectre_v2=retpoline,generic spec_rstack_overflow=off retbleed=off"
    # The census takes the functions in the file's order.
    testbed.boot(request.param, append=f"{append} indirect_target_selection=off adelie.shuffle=0")
    (dumper,) = testbed.build_module(Path(__file__).with_name("dumper"), request.param)
    testbed.server.put(dumper)
    return build_kernel(read_recipe(request.param, settings))


@pytest.fixture
def dump(testbed, tmp_path):
    def run(parameters):
        copy = "cat /sys/kernel/debug/dump >dump && rmmod dumper"
        testbed.server.run(f"insmod dumper.ko {parameters} && {copy}", check=True)
        testbed.server.get("dump", tmp_path / "dump")
        testbed.check_kernel_log()
        return (tmp_path / "dump").read_bytes()

    return run


def counted(adelie, *paths):
    done = adelie("gadgets", "--json", *paths)
    assert done.returncode == 0, done.stderr
    return [row["gadgets"] for row in json.loads(done.stdout)["files"]]


@pytest.mark.parametrize("name", ["e1000", "nvme", pytest.param("ext4", marks=pytest.mark.slow)])
def test_a_modules_count_is_near_that_of_its_running_code(kernel, dump, adelie, ropper_count, name):
    target = f"target=$(cat /sys/module/{name}/sections/.gnu.linkonce.this_module)"
    text = dump(target)
    (path,) = kernel.folder.rglob(f"{name}.ko")
    with path.open("rb") as file:
        code = running_code(file)
    if kernel.recipe.name == "kaslr":
        # Without KASLR, a module's data takes any free place, and its key with it.
        assert len(keys(text)) == 1
        (assumed,) = keys(code.text)
        assert len(code.text) < assumed < len(code.text) + (64 << 10)
        text = with_key_at(assumed, text)
    running, (ours,) = ropper_count(text), counted(adelie, path)
    print(f"{kernel.recipe.name} {name}: {ours} from the file, {running} running")
    assert ours == pytest.approx(running, rel=TOLERANCE)

    wrappers = len(WRAPPER.findall(code.fixed))
    assert wrappers == len(WRAPPER.findall(dump(f"{target} fixed=1")))
    assert (wrappers > 0) == (kernel.recipe.name == "kaslr")


def test_a_module_that_cannot_move_is_known_whatever_its_release(kernel):
    (path,) = kernel.folder.rglob("ahci.ko")
    renamed = io.BytesIO(path.read_bytes().replace(b"-KASLR ", b"-mine0 "))
    assert bool(running_code(renamed).fixed) == (kernel.recipe.name == "kaslr")


@pytest.mark.slow
def test_the_kernels_count_is_near_that_of_its_running_code(kernel, dump, adelie, ropper_count):
    lines = (kernel.folder / "System.map").read_text().splitlines()
    symbols = {name: address for address, _, name in map(str.split, lines)}
    running = ropper_count(dump(f"start=0x{symbols['_stext']} end=0x{symbols['_etext']}"))
    plain, packed = counted(adelie, kernel.folder / "vmlinux", kernel.image)
    print(f"{kernel.recipe.name}: {plain} from the file, {running} running")
    assert plain == packed == pytest.approx(running, rel=TOLERANCE)
