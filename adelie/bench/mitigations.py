# SPDX-License-Identifier: GPL-2.0-only
"""Which CPU mitigations a run may do without."""

from collections.abc import Mapping

from adelie.core.errors import AdelieError


def check_no_weaker(own: Mapping[str, str], ours: Mapping[str, str], kernel: str) -> None:
    """One file can report on several mitigations, and says 'vulnerable' of each that is off."""
    weaker = [
        f"{name}: {own[name]} -> {ours[name]}"
        for name in sorted(own.keys() & ours.keys())
        if ours[name].lower().count("vulnerable") > own[name].lower().count("vulnerable")
    ]
    if weaker:
        raise AdelieError(
            f"On the {kernel} kernel, the server lacks CPU mitigations that its own system has.",
            "Check EXTRA_KCONFIG, and the server's microcode packages. If nothing on the server "
            "needs protecting, set WEAKEN_SERVER = True in config.py.",
            excerpt="\n".join(weaker),
        )
