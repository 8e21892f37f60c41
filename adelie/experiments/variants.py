# SPDX-License-Identifier: GPL-2.0-only
"""The set-ups of the server that a definition can ask for by name."""

from collections.abc import Sequence

from adelie.core.errors import AdelieError
from adelie.experiments import boot_variants
from adelie.results.schema import Variant
from adelie.testbed.moving import MAX_PERIOD_MS

VANILLA = Variant(name="vanilla", label="Vanilla", kernel="vanilla")
PIC = Variant(name="pic", label="PIC", kernel="pic", far=True, baseline=VANILLA.name)
AT_REST = Variant(
    name="rest", label="Adelie, at rest", kernel="kaslr", movable=True, baseline=VANILLA.name
)


def _moving(period_ms: int) -> Variant:
    if period_ms > MAX_PERIOD_MS:
        raise AdelieError(
            f"PERIODS_MS has {period_ms}, and randmod takes 1 to {MAX_PERIOD_MS} ms.",
            "Choose a shorter period in config.py.",
        )
    return AT_REST.model_copy(
        update={
            "name": f"{period_ms}ms",
            "label": f"Adelie, {period_ms} ms",
            "period_ms": period_ms,
        }
    )


def _like(model: Variant, name: str, label: str, **changes: object) -> Variant:
    return model.model_copy(update={"name": name, "label": label, **changes})


def _pair(retpolines: bool) -> list[Variant]:
    """Two of the paper's four set-ups. The kernel patches retpolines in or out as it boots."""
    suffix, label = ("retpoline", "retpolines") if retpolines else ("plain", "no retpolines")
    boot = {
        "append": "spectre_v2=retpoline,generic" if retpolines else "spectre_v2=off",
        "retpolines": retpolines,
    }
    vanilla = _like(VANILLA, f"vanilla-{suffix}", f"Vanilla, {label}", **boot)
    return [vanilla, _like(PIC, f"pic-{suffix}", f"PIC, {label}", baseline=vanilla.name, **boot)]


def _layers() -> list[Variant]:
    """Adelie's parts, added one by one. The last, encryption, makes it the usual variants."""
    plain = {"build": "unencrypted"}
    return [
        _like(PIC, PIC.name, PIC.label, kernel=AT_REST.kernel, options={"build": "immovable"}),
        _like(AT_REST, "wrappers", "PIC, wrappers", options=plain),
        _like(_moving(20), "wrappers-stacks", "PIC, wrappers, stacks", options=plain),
    ]


def _controls() -> list[Variant]:
    # The argument means nothing to the kernel. It gets these two boots of their own.
    again = _like(VANILLA, "again", "Vanilla again", append="adelie_again=1", baseline=VANILLA.name)
    return [again, _like(again, "slowed", "Vanilla, slowed by 10%", options={"waste": 10})]


def _flare() -> list[Variant]:
    off = Variant(name="flare-off", label="Without FLARE", kernel="kaslr", append="flare=off")
    return [off, _like(off, "flare-on", "With FLARE", append="flare=on", baseline=off.name)]


def _split(*bindings: tuple[str, str, str]) -> list[Variant]:
    """Each binding is a name, a label and what experiments/split.py binds."""
    plain = Variant(name="unsplit", label="Vanilla", kernel="unsplit")
    split = _like(plain, "split-base", "Split-base", kernel="split", baseline=plain.name)
    return [
        plain,
        split,
        *(_like(split, name, label, options={"bind": what}) for name, label, what in bindings),
        _like(split, "hardened", "Fully hardened", kernel="hardened"),
    ]


def _shuffling() -> list[Variant]:
    native = Variant(name="native", label="Native", kernel="host")
    once = _like(native, "once", "Shuffled once", baseline=native.name, options={"period": 0})
    return [
        native,
        _like(once, "unencrypted", "Once, unencrypted", options={"period": 0, "unencrypted": 1}),
        once,
        *(_like(once, f"{ms}ms", f"{ms} ms", options={"period": ms}) for ms in (200, 100, 50, 5)),
    ]


def expand(names: Sequence[str], periods_ms: Sequence[int]) -> list[Variant]:
    """The variants behind these names. One whose baseline is not among them has none."""
    catalogue = {
        "vanilla": [VANILLA],
        "pic": [PIC],
        "set-ups": [*_pair(retpolines=False), *_pair(retpolines=True)],
        "layers": _layers(),
        "controls": _controls(),
        "flare": _flare(),
        "split-counted": _split(
            ("split-beside", "Split-base, another user bound", "stranger"),
            ("split-hardened", "Split-hardened", "users"),
        ),
        "split-timed": _split(
            ("split-hardened", "Split-hardened, UID", "users"),
            ("split-network", "Split-hardened, UID and interface", "users interface"),
        ),
        "shuffling": _shuffling(),
        "rest": [AT_REST],
        "moving": [_moving(period) for period in sorted(periods_ms, reverse=True)],
        "stacks": [_like(_moving(1), "stacks", "Adelie, with stacks")],
        "no-stacks": [_like(_moving(1), "no-stacks", "Adelie, 1 ms, no stacks", stacks=False)],
        # For an experiment that runs randmod itself
        "kaslr": [Variant(name="kaslr", label="Adelie", kernel="kaslr")],
        **boot_variants.catalogue(),
    }
    variants = [variant for name in names for variant in catalogue[name]]
    present = {variant.name for variant in variants}
    return [
        variant if variant.baseline in present else variant.model_copy(update={"baseline": None})
        for variant in variants
    ]
