# SPDX-License-Identifier: GPL-2.0-only
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adelie.build import kconfig
from adelie.build.patches import named_files
from adelie.core.errors import AdelieError
from adelie.defences.adelie.replay import Compilation, parse_record

names = st.sampled_from(["CONFIG_A", "CONFIG_A_B", "CONFIG_64BIT", "CONFIG_MT76x0U"])
values = st.sampled_from(["y", "m", "n", "64", "0x1000", '""', '"a b = #c"'])
fragments = st.dictionaries(names, values.map(lambda value: kconfig.Option(value, "test")))


@given(fragments, st.sampled_from(["\n", "\r\n", "\n\n# A comment\n"]))
def test_kconfig_round_trips(options, newline):
    assert kconfig.parse(kconfig.render(options).replace("\n", newline), "test") == options


@given(fragments, fragments)
def test_a_later_fragment_wins_and_comes_last(early, late):
    merged = kconfig.merge(early, late)
    assert merged == early | late
    assert list(merged)[len(merged) - len(late) :] == list(late)


def test_a_malformed_fragment_names_its_line():
    with pytest.raises(AdelieError, match=r"base\.config, line 2: 'CONFIG_B = y'"):
        kconfig.parse("CONFIG_A=y\nCONFIG_B = y\n", "base.config")


@pytest.mark.parametrize("wanted", ["m", "n"])
def test_an_option_that_kconfig_forced_on_is_reported(wanted):
    with pytest.raises(AdelieError, match="became y"):
        kconfig.check_survived({"CONFIG_A": kconfig.Option(wanted, "test")}, "CONFIG_A=y\n", "k")


def test_the_files_of_a_git_patch_are_found():
    patch = (
        b"diff --git a/tool.sh b/tool.sh\nold mode 100644\nnew mode 100755\n"
        b"diff --git a/old.c b/new.c\nrename from old.c\nrename to new.c\n"
        b"--- /dev/null\n+++ b/mm/added.c\t2024-01-01\n"
    )
    assert named_files(patch) == {"tool.sh", "old.c", "new.c", "mm/added.c"}


@given(st.lists(st.sampled_from([b"--- a/", b"+++ b/", b"rename to ", b"../", b"/", b"x", b"\n"])))
def test_a_patch_never_names_a_file_outside_the_tree(pieces):
    for name in named_files(b"".join(pieces)):
        assert not name.startswith("/")
        assert ".." not in name.split("/")


@given(st.lists(st.from_regex(r"/?[a-z][a-z/._-]*\.h", fullmatch=True), max_size=5))
def test_a_kbuild_record_gives_the_compile_alone_and_all_that_it_reads(headers):
    command = "gcc -D__KERNEL__ -DNAME='\"a\"' -c -o lib/a.o /src/lib/a.c"
    listed = "".join(f"  {name} \\\n    $(wildcard include/config/A) \\\n" for name in headers)
    record = f"savedcmd_lib/a.o := {command}  ; objtool lib/a.o\n\ndeps_lib/a.o := \\\n{listed}\n"
    assert parse_record(record) == Compilation("lib/a.o", command, ("/src/lib/a.c", *headers))
    for old, new in [("a.c", "a.S"), ("a.c", "a.mod.c"), ("-D__KERNEL__", "-O2"), ("gcc", "ld")]:
        assert parse_record(record.replace(old, new)) is None
