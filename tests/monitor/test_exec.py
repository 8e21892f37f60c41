# SPDX-License-Identifier: GPL-2.0-only
"""`adelie exec --boot`, on the whole server."""

import re

import pytest

WITNESS = "insmod witness.ko && dmesg"
MOVE = """modprobe randmod module_names=e1000e,nvme rand_period=5
first=$(cat /sys/module/nvme/randmod/base)
dd if=/dev/nvme0n1 of=/dev/null bs=64k count=50 iflag=direct && sleep 0.2
[ "$first" != "$(cat /sys/module/nvme/randmod/base)" ] && echo moved
"""


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (
            ["--boot", "monitor-fgkaslr", "--kernel", "vanilla"],
            "not built with its functions apart",
        ),
        (["--seed", "2a"], "takes no seed"),
        (["--boot", "monitor-kaslr", "--seed", "$(id)"], "is not a seed"),
        (["--boot", "monitor-kaslr", "--append", "nokaslr"], "without regard to `nokaslr`"),
        (["--boot", "monitor-kaslr", "--append", "mem=64M"], "without regard to `mem=`"),
        (["--boot", "monitor-kaslr", "--append", "hugepagesz=1G"], "regard to `hugepagesz=1G`"),
        (["--boot", "monitor-kaslr", "--append", "mem_encrypt=on"], "would run unencrypted"),
        (["--boot", "direct", "--append", "quiet mem_encrypt=on"], "would run unencrypted"),
        (["--boot", "monitor-fgkaslr", "--gdb"], "symbols no longer describe"),
        (["--kernel", "fgkaslr-small"], "no driver for the server's disk"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_built(adelie, options, cause):
    done = adelie("exec", *options, "--", "true", timeout=60)
    assert done.returncode == 1
    assert cause in done.stderr


@pytest.mark.vm
@pytest.mark.parametrize(
    ("kernel", "boot", "append"),
    [
        ("vanilla", "monitor-kaslr", "no5lvl"),
        ("kaslr", "monitor-kaslr", "flare=on"),
        ("kaslr", "monitor-fgkaslr", "flare=on"),
        pytest.param("fgkaslr", "monitor-fgkaslr", "", marks=pytest.mark.slow),
    ],
)
def test_the_server_runs_where_the_host_says(
    kernel, boot, append, adelie, testbed, witness, reported, linked
):
    script = f"{WITNESS}; {MOVE if kernel == 'kaslr' else 'true'}"
    options = ["--kernel", kernel, "--boot", boot, "--append", append]
    done = adelie("exec", *options, "--copy", witness(kernel), "--", script)
    assert done.returncode == 0, done.stderr

    guest, link = reported(done.stdout), linked(testbed.built(kernel))
    distance = link["schedule"] - link["_text"]
    chosen = re.search(r"The kernel is at (\w+) \(physical (\w+)\)", done.stderr).groups()
    assert [guest["schedule"], guest["physical_schedule"]] == [
        int(a, 16) + distance for a in chosen
    ]
    if testbed.accelerator() == "tcg":
        assert guest["five_levels"] == (append != "no5lvl")
    assert ("\nmoved\n" in done.stdout) == (kernel == "kaslr")


@pytest.mark.vm
def test_a_direct_boot_is_not_randomized(adelie):
    command = "grep -m1 ' _stext' /proc/kallsyms"
    done = adelie("exec", "--kernel", "vanilla", "--boot", "direct", "--", command)
    assert done.stdout == "ffffffff81000000 T _stext\n"
