# SPDX-License-Identifier: GPL-2.0-only
"""Which CPU mitigations a run may do without."""

from collections.abc import Mapping

from adelie.core.errors import AdelieError

THUNKS_OFF = "spec_rstack_overflow=off retbleed=off"

_THUNK_FILES = ("spec_rstack_overflow", "retbleed")
_THUNK_WORDS = ("Safe RET", "untrained return thunk", "Stuffing")
_ACCEPT = "If nothing on the server needs protecting, set WEAKEN_SERVER = True in config.py"


def thunk_mitigations(mitigations: Mapping[str, str]) -> list[str]:
    """The active mitigations that work only for code at a fixed address."""
    return [
        name
        for name in _THUNK_FILES
        if any(word in mitigations.get(name, "") for word in _THUNK_WORDS)
    ]


def thunks_needed() -> AdelieError:
    return AdelieError(
        "The server's CPU needs a return thunk against SRSO or Retbleed, which works only at a "
        f"fixed address. Drivers can move there only if it is booted with `{THUNKS_OFF}`.",
        f"{_ACCEPT}, and add --resume. Otherwise measure on another CPU, or in guests.",
    )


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
            f"Check EXTRA_KCONFIG, and the server's microcode packages. {_ACCEPT}.",
            excerpt="\n".join(weaker),
        )
