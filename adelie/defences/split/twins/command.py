# SPDX-License-Identifier: GPL-2.0-only
"""`adelie twins`, and the same check at the end of a build."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from adelie.core.errors import AdelieError

if TYPE_CHECKING:
    from adelie.defences.split.twins.check import Check

_FINDINGS_SHOWN = 20


def linked_files(kernel_folder: Path) -> list[Path]:
    return [kernel_folder / "vmlinux", *sorted(kernel_folder.rglob("*.ko"))]


def _check(files: Sequence[Path]) -> tuple[list["Check"], list[str]]:
    # Every command imports this module, and few need the disassembler.
    from adelie.defences.split.twins.check import Check
    from adelie.defences.split.twins.image import load_image

    checks = [Check(load_image(path)) for path in files]
    pairs = zip(files, checks, strict=True)
    return checks, [f"{path.name}: {line}" for path, check in pairs for line in check.findings]


def require_confined(files: Sequence[Path]) -> None:
    if findings := _check(files)[1]:
        raise AdelieError(
            f"Hardened code could reach base code, in {len(findings)} place(s).",
            "Change that code, or leave it out of the configuration. docs/split.md has the rules.",
            excerpt="\n".join(findings[:_FINDINGS_SHOWN]),
        )


def run_twins(files: Sequence[Path]) -> bool:
    """Print what was found, and say whether hardened code keeps to itself."""
    checks, findings = _check(files)
    twins, branches = sum(c.twins for c in checks), sum(c.branches for c in checks)
    summary = f"{len(files)} file(s), {twins:,} twins, {branches:,} branches"
    print(*findings, f"{summary}: {len(findings) or 'no'} finding(s).", sep="\n")
    return not findings
