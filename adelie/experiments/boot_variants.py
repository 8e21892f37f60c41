# SPDX-License-Identifier: GPL-2.0-only
"""The variants of BOOT and SYSCALLS, which differ in how a kernel is loaded."""

from adelie.results.schema import Value, Variant
from adelie.testbed.loader import Method

_METHODS = {
    "direct": ("Direct", Method.DIRECT),
    "kaslr": ("In-monitor KASLR", Method.KASLR),
    "fgkaslr": ("In-monitor FGKASLR", Method.FGKASLR),
}
_SCHEMES = ("gzip", "bzip2", "lzma", "xz", "lzo", "zstd")
_MEMORIES_MIB = (256, 512, 1024, 2048)


def _beside(name: str, label: str, baseline: str | None, **options: Value) -> Variant:
    """What BOOT runs on the host, while the server idles."""
    idle = {"kernel": "vanilla", "boot": Method.BZIMAGE.value}
    return Variant(name=name, label=label, baseline=baseline, options=options, **idle)


def _bzimage(name: str, label: str, baseline: str | None, **options: Value) -> Variant:
    return _beside(name, f"bzImage, {label}", baseline, method=Method.BZIMAGE.value, **options)


def _uncompressed(
    kind: str, name: str, suffix: str, baseline: str | None, **options: Value
) -> Variant:
    label, method = _METHODS[kind]
    return _beside(name, label + suffix, baseline, method=method.value, **options)


def _by_memory(mib: int) -> list[Variant]:
    direct = f"direct-{mib}"
    return [
        _uncompressed(
            k, f"{k}-{mib}", f", {mib} MiB", None if k == "direct" else direct, memory=mib
        )
        for k in _METHODS
    ]


def _loads() -> list[Variant]:
    kinds, most = ("kaslr", "fgkaslr"), _MEMORIES_MIB[-1]
    return [
        _beside("load", "Not randomized", None, method=Method.DIRECT.value),
        *(_uncompressed(kind, f"load-{kind}", "", "load") for kind in kinds),
        *(
            _uncompressed(kind, f"load-{kind}-{most}", f", {most} MiB", f"load-{kind}", memory=most)
            for kind in kinds
        ),
    ]


def _booted() -> list[Variant]:
    # A direct boot has four levels of page tables on any CPU.
    return [
        Variant(
            name=kind,
            label=label,
            kernel="fgkaslr",
            boot=method.value,
            append="no5lvl",
            baseline=None if kind == "direct" else "direct",
        )
        for kind, (label, method) in _METHODS.items()
    ]


def catalogue() -> dict[str, list[Variant]]:
    return {
        "boot-methods": [
            _beside("lz4", "LZ4 bzImage", None, method=Method.BZIMAGE.value, close=1),
            *(_uncompressed(kind, kind, "", "lz4", close=1) for kind in _METHODS),
        ],
        # Those are each the fastest of more boots than the rest, so they are no baseline for them.
        "boot-schemes": [
            _bzimage("lz4-once", "LZ4", None),
            *(_bzimage(n, n.upper(), "lz4-once", scheme=n.upper()) for n in _SCHEMES),
            _bzimage("none", "not compressed", "lz4-once", scheme="UNCOMPRESSED"),
        ],
        "boot-cold": [
            _bzimage("lz4-cold", "LZ4, not cached", None, cold=1),
            _uncompressed("direct", "direct-cold", ", not cached", "lz4-cold", cold=1),
        ],
        "boot-memory": [variant for mib in _MEMORIES_MIB for variant in _by_memory(mib)],
        "loads": _loads(),
        "booted": _booted(),
    }
