# SPDX-License-Identifier: GPL-2.0-only
"""What goes into Split Kernel's kernels, and what may not."""

from pathlib import Path

import pytest

from adelie.build.recipe import read_recipe
from adelie.build.series import read_overlay, read_patches
from adelie.core.errors import AdelieError
from adelie.settings import Settings


@pytest.fixture
def settings():
    return Settings(kernel_source=Path(__file__).parents[1] / "build/fake-linux")


@pytest.mark.parametrize(
    ("kernel", "option"),
    [("split", "ADELIE"), ("hardened", "ADELIE"), ("kaslr", "SPLIT_KERNEL")],
)
def test_adelie_and_split_kernel_are_not_combined(settings, kernel, option):
    both = settings.model_copy(update={"extra_kconfig": [f"CONFIG_{option}=y"]})
    with pytest.raises(AdelieError, match="both Adelie and Split Kernel"):
        read_recipe(kernel, both)


def test_the_baseline_differs_by_split_kernel_alone(settings):
    split, unsplit = (read_recipe(name, settings) for name in ("split", "unsplit"))
    differing = {name for name in split.options if split.options[name] != unsplit.options.get(name)}
    assert differing == {"CONFIG_LOCALVERSION", "CONFIG_SPLIT_HARDENING", "CONFIG_SPLIT_KERNEL"}
    assert unsplit.patches == unsplit.overlay == {}


def test_a_change_to_split_kernel_does_not_rebuild_adelie(settings):
    recipe = read_recipe("kaslr", settings)
    ours = read_patches(["split"]) | read_overlay(["split"])
    assert {"arch/x86/split/gate.c", "scripts/split_rewriter/emit.py"} <= ours.keys()
    assert ours.keys().isdisjoint(recipe.patches | recipe.overlay)
