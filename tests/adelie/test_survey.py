# SPDX-License-Identifier: GPL-2.0-only
import gzip
import lzma
import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adelie.build.source import find_source
from adelie.build.workspace import CompileError
from adelie.core.errors import AdelieError
from adelie.defences.adelie import choose
from adelie.defences.adelie.sample import unbuilt
from adelie.defences.adelie.survey import report
from adelie.defences.adelie.survey.trial import Outcome, Verdict, judge

CONFIG = "CONFIG_X86_64=y\nCONFIG_MODULES=y\n# Grüße\nCONFIG_A=m\nCONFIG_B=y\nCONFIG_AES=m\n"
NAMES = st.from_regex(r"[a-z][a-z0-9_-]{0,8}", fullmatch=True)


@pytest.mark.parametrize(
    "data",
    [
        CONFIG.encode(),
        CONFIG.replace("\n", "\r\n").encode("utf-8-sig"),
        CONFIG.replace("\n", "\r").encode("latin-1"),
        CONFIG.encode("utf-16"),
        gzip.compress(CONFIG.encode()),
        lzma.compress(CONFIG.encode()),
    ],
    ids=["plain", "bom-crlf", "latin-cr", "utf-16", "gzip", "xz"],
)
def test_a_configuration_is_read_however_it_was_saved(tmp_path, data):
    (tmp_path / "config").write_bytes(data)
    assert choose.read_config(tmp_path / "config")["CONFIG_AES"].value == "m"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "lacks CONFIG_X86_64=y"),
        (b"CONFIG_X86_64=y\n", "lacks CONFIG_MODULES=y"),
        (b"obj-m := a.o\n", "line 1"),
        (lzma.compress(CONFIG.encode())[:40], "Cannot read"),
        (gzip.compress(b"#" * (5 << 20)), "more than 4 MiB"),
    ],
    ids=["empty", "not-modular", "makefile", "cut", "huge"],
)
def test_a_bad_configuration_is_refused(tmp_path, data, message):
    (tmp_path / "config").write_bytes(data)
    with pytest.raises(AdelieError, match=message):
        choose.read_config(tmp_path / "config")


@given(st.lists(NAMES, max_size=4), st.sampled_from([" ", "\t", " \\\n\t"]), NAMES)
def test_a_rule_gives_its_modules_and_nothing_else(names, gap, other):
    words = [f"{name}.o" for name in names] + [f"{other}/"]
    text = f"{other}-$(CONFIG_B) += part.o\nobj-$(CONFIG_A)\t+= {gap.join(words)} # {other}.o\n"
    assert list(choose.parse_makefile(text)) == [(f"{name}.ko", "CONFIG_A") for name in names]


def test_the_sample_is_seeded_and_has_the_assembly_modules(tmp_path):
    rules = {
        "drivers": f"obj-$(CONFIG_A) += {' '.join(f'a{n}.o' for n in range(50))}",
        "fs": "obj-$(CONFIG_B) += built-in.o",
        "arch/arm/crypto": "obj-$(CONFIG_AES) += aes-arm.o",
        "net": "obj-$(CONFIG_A) += deep/er-nic.o",
        "arch/x86/crypto": "obj-$(CONFIG_AES) += aes-x86.o",
    }
    for folder, rule in rules.items():
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "Makefile").write_text(rule)
    (tmp_path / "config").write_text(CONFIG)
    modules = choose.find_modules(tmp_path, choose.read_config(tmp_path / "config"))

    assert len(modules) == 52
    assert modules["er_nic"] == choose.Candidate("CONFIG_A", Path("net/deep/er-nic.ko"))
    assert choose.draw(modules, 0, 1) == ["aes_x86"]
    assert choose.draw(modules, 10, 1) == choose.draw(modules, 10, 1) != choose.draw(modules, 10, 2)
    assert len(choose.draw(modules, 1000, 1)) == 52


def test_an_object_that_does_not_compile_is_traced_to_its_module(tmp_path):
    (tmp_path / "my-nic.mod").write_text("net/main.o\nnet/ring.o\n")
    (tmp_path / "other.mod").write_text("net/other.o\n")
    causes = {"net/ring.o": "ring.c:1: error: bad asm", "net/un-ruled.o": "no rule"}
    modules = {
        name.replace("-", "_"): choose.Candidate("CONFIG_A", Path(f"net/{name}.ko"))
        for name in ("my-nic", "other", "un-ruled")
    }
    assert unbuilt(CompileError(AdelieError("", ""), causes), modules, tmp_path) == {
        "my_nic": "ring.c:1: error: bad asm",
        "un_ruled": "no rule",
    }


def test_failures_are_listed_with_their_causes():
    refusal = "adelie: b: refused: f reaches x, which does not move with the module"
    verdicts = {
        "a": judge(0, "", ""),
        "b": judge(1, "modprobe: Exec format error\n", f"noise\n{refusal}\nadelie: b: change"),
        "c": judge(1, "modprobe:\tNo such\ndevice\n", "noise"),
        "d": Verdict(Outcome.FAILS_AT_HOME, "No such device"),
    }
    *failures, drawn, everything = report(verdicts, ["a", "b", "d", "e"])
    assert failures[:2] == [f"b\trefused\t{refusal}", "c\tfailed\tmodprobe: No such device"]
    assert failures[-1].startswith("e\tnot configured\t")
    assert drawn.endswith("50.0% moved.")
    assert everything.endswith("33.3% moved.")


@pytest.mark.vm
def test_cutting_keeps_a_module_that_is_needed_by_way_of_a_built_in_option(settings):
    options = choose.read_config(choose.debian_config())
    with find_source(settings.kernel_source).unpacked() as source:
        cut = choose.cut_down(source, options, ["bnep"])
    kept = {name: cut[f"CONFIG_{name}"].value for name in ("BT_BNEP", "BT_BREDR", "BT", "XFS_FS")}
    assert kept == {"BT_BNEP": "m", "BT_BREDR": "y", "BT": "m", "XFS_FS": "n"}


@pytest.mark.vm
@pytest.mark.slow
def test_debians_modules_move(adelie):
    done = adelie("survey", timeout=4 * 3600)
    print(done.stdout)
    assert done.returncode == 0, done.stdout + done.stderr
    totals = r"Drawn: (\d+) .* (\d+) not configured.* ([\d.]+)% moved"
    count, dropped, share = re.search(totals, done.stdout).groups()
    assert int(count) - int(dropped) >= 500
    assert float(share) >= 99


def test_a_failure_at_home_excuses_only_the_same_failure():
    warning = Verdict(Outcome.CRASHED, "WARNING: CPU: 1 PID: 348 at ioremap.c:217 map+0x385/0x3b0")
    assert warning.matches(replace(warning, cause=warning.cause.replace("1 PID: 348", "0 PID: 9")))
    assert not warning.matches(Verdict(Outcome.CRASHED, "Kernel panic: corrupted stack end"))
    assert not warning.matches(replace(warning, outcome=Outcome.FAILED))
