# SPDX-License-Identifier: GPL-2.0-only
"""What Kconfig drops from a whole configuration is told, with its reason."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adelie.build import kconfig
from adelie.build.menus import Menus, names_in, statements
from adelie.build.survival import Outcome, report
from adelie.core.errors import AdelieError

TOP = """
config TOOL_VERSION
	int
	default $(shell,tool --version)

config INFO
	bool "Information"
	depends on TOOL_VERSION >= 116
	help
\t  config NOT_AN_OPTION

\t  depends on NOTHING
if INFO
config MORE_INFO
	def_tristate y
	prompt "More"
endif
menu "Drivers"
	depends on BUS && \\
		!BROKEN
config DISK
	tristate "A disk"
endmenu
source "security/Kconfig"
"""
SECURITY = 'config GUARD\n\tbool "A guard"\n\tdepends on DISK=y\n'


@pytest.fixture
def menus(tmp_path):
    (tmp_path / "Kconfig").write_text(TOP)
    (tmp_path / "security").mkdir()
    (tmp_path / "security/Kconfig").write_text(SECURITY)
    return Menus(tmp_path)


def options(words, origin="file"):
    return kconfig.parse("\n".join(f"CONFIG_{word}" for word in words.split()), origin)


def losses(menus, wanted, actual, changed="", origin="ours"):
    outcome = Outcome(menus, options(wanted), options(changed, origin), options(actual))
    return list(outcome.losses(accepted=["EXTRA_KCONFIG"]))


def test_the_menus_are_read(menus):
    assert len(menus.entries) == 5
    assert menus.entries["CONFIG_DISK"].conditions == ["BUS && !BROKEN"]
    assert menus.entries["CONFIG_INFO"].conditions == ["TOOL_VERSION >= 116"]
    assert [name for name in menus.entries if menus.can_be_module(name)] == [
        "CONFIG_MORE_INFO",
        "CONFIG_DISK",
    ]


def test_a_loss_is_traced_to_its_first_cause(menus, capsys):
    report(losses(menus, "TOOL_VERSION=130 INFO=y MORE_INFO=y", "TOOL_VERSION=0"))
    why = "it depends on CONFIG_TOOL_VERSION, which went from 130 to 0"
    assert capsys.readouterr().err.splitlines()[1:] == [
        f"  CONFIG_INFO=y: {why}",
        f"  CONFIG_MORE_INFO=y: {why}",
    ]


def test_an_option_of_another_version_is_told_unless_it_was_computed(menus):
    lost = losses(menus, "OLD_DRIVER=m HAVE_THING=y CC_HAS_THING=y", "")
    assert list(map(str, lost)) == ["CONFIG_OLD_DRIVER=m: this source has no such option"]


@pytest.mark.parametrize("name", ["GUARD", "MITIGATION_NEW", "GCC_PLUGIN_STACKLEAK"])
def test_the_loss_of_hardening_is_an_error_until_the_user_accepts_it(menus, name):
    with pytest.raises(AdelieError, match="would lose hardening") as caught:
        report(losses(menus, f"DISK=y {name}=y", "DISK=m", "DISK=m"))
    assert caught.value.excerpt.startswith(f"CONFIG_{name}=y: ")
    assert losses(menus, f"DISK=y {name}=y", "DISK=y", f"{name}=n", "EXTRA_KCONFIG") == []


def test_the_reason_names_what_asked_for_the_change(menus):
    (loss,) = losses(menus, "DISK=y GUARD=y", "DISK=m", "DISK=m", "the initramfs")
    assert loss.reason == "it depends on CONFIG_DISK, which went from y to m, for the initramfs"


@given(st.lists(st.text(st.characters(exclude_characters="\n\\"), max_size=20)))
def test_help_is_never_taken_for_statements(lines):
    text = "".join(f"\t  {line}\n" for line in ["First", *lines])
    found = list(statements(f"config A\n\thelp\n{text}config B\n"))
    assert found == [("config", "A"), ("help", ""), ("config", "B")]


@given(st.lists(st.from_regex(r"[A-Z][A-Z0-9_]{0,8}", fullmatch=True), min_size=1))
def test_the_names_of_an_expression(names):
    expression = " && ".join(f"!({name}=y || {name} >= 12)" for name in names)
    expected = [f"CONFIG_{name}" for name in names for _ in range(2)]
    assert names_in(f'{expression} && "TEXT" != n && $(cc-option,-DX)') == expected
