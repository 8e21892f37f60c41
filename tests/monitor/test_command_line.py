# SPDX-License-Identifier: GPL-2.0-only
"""What a bzImage's loader would have read from the command line is honoured or refused."""

import pytest

from adelie.defences.monitor import microvm
from adelie.defences.monitor.loader import Loader, Method

pytestmark = pytest.mark.vm


@pytest.fixture
def console(testbed, initramfs, monkeypatch):
    """As with a QEMU of the user's own, the loader is not told the command line."""

    def boot(words, randomize=True):
        loader = Loader(testbed.built("vanilla"), Method.KASLR)
        if not randomize:
            loader.options = [loader.file, "--no-randomize"]
        monkeypatch.setattr(microvm, "APPEND", f"{words} console=ttyS0 quiet reboot=t panic=-1")
        archive = initramfs("vanilla", "/busybox insmod /witness.ko")
        return "\n".join(microvm.run_microvm(loader, archive, "tcg").console)

    return boot


@pytest.mark.parametrize(
    ("words", "named", "randomize"),
    [
        ("mem_encrypt=on", "mem_encrypt=on ", True),
        ("a\tmem_encrypt=on\tb", "mem_encrypt=on ", False),
        ("no5lvl nokaslr", "nokaslr ", True),
        ('"mem=64M"', "mem=", True),
        ("memmap=16M!32M", "memmap=", True),
        ("hugepagesz=1G hugepages=1", "hugepagesz=1", True),
    ],
)
def test_what_cannot_be_honoured_does_not_boot(console, words, named, randomize):
    assert console(words, randomize).startswith(
        f"adelie-monitor: only a bzImage's own loader can honour {named}\nNext: "
    )


@pytest.mark.parametrize(
    ("words", "five_levels"),
    [("mem_encrypt=off iomem=strict nokaslr2 hugepagesz=2M no5lvl2", 1), ("no5lvl", 0)],
)
def test_the_rest_boots_with_the_paging_that_it_asks_for(console, reported, words, five_levels):
    assert reported(console(f"{words} ignore_loglevel"))["five_levels"] == five_levels
