# SPDX-License-Identifier: GPL-2.0-only
"""Find the kernel's reports of trouble in what it printed on its console."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from adelie.core.errors import AdelieError

MARKER = "adelie-testbed: checkpoint"
"""We log this, and wait for it on the console, to know that all before it has arrived."""

_PREFIX = re.compile(r"^(?:\[\s*\d+\.\d+\])?(?:\[\s*[TC]\d+\])? ?")
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x1bc|[\x00-\x08\x0b-\x1f\x7f]")

_CUT = "------------[ cut here ]------------"
_PANIC = "Kernel panic - not syncing"
_FAULT = re.compile(
    r"BUG: (?:unable to handle|kernel NULL pointer|\w+ stack guard page)|kernel BUG at "
    r"|kernel tried to execute|unable to execute userspace code"
)
_OOPS = re.compile(r"Oops: |[\w ,#-]+: [0-9a-f]{4} \[#\d+\]")
_TROUBLE = re.compile(
    r"WARNING: |(?:\[ )?BUG[: ]|UBSAN: |Fixing recursive fault"
    r"|(?:NMI )?[Ww]atchdog: (?:BUG: |Watchdog detected hard LOCKUP)"
    r"|rcu: INFO: .*stall|INFO: (?:task .* blocked|trying to register non-static key|rcu_tasks)"
    r"|irq \d+: nobody cared|.*NETDEV WATCHDOG: "
)
_SEQUEL_PANIC = re.compile(f"{_PANIC}: (?:Fatal exception|kernel: panic_on_warn)")


@dataclass
class Report:
    """One warning, oops, splat, stall or panic, with the lines that belong to it."""

    lines: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    @property
    def headline(self) -> str:
        messages = [message for message in map(_message, self.lines) if message != _CUT]
        return next(filter(_is_headline, messages), messages[0] if messages else _CUT)

    @property
    def fatal(self) -> bool:
        return any(_message(line).startswith(_PANIC) for line in self.lines)


def clean_lines(raw: bytes) -> list[str]:
    """The console as text that is safe to show on a terminal."""
    lines = (_ESCAPES.sub("", line) for line in raw.decode(errors="replace").split("\n"))
    return [line for line in lines if line.strip()]


def _message(line: str) -> str:
    return _PREFIX.sub("", line, count=1)


def _is_headline(message: str) -> bool:
    return message.startswith(_PANIC) or any(p.match(message) for p in (_FAULT, _OOPS, _TROUBLE))


def _continues(report: Report, message: str) -> bool:
    """Whether a headline is a further line about the same event."""
    earlier = [_message(line) for line in report.lines]
    if message == _CUT or any(_OOPS.match(line) or "Call Trace:" in line for line in earlier):
        return False
    if earlier[0] == _CUT:
        return not any(line.startswith("WARNING: CPU: ") for line in earlier)
    about_a_fault = _FAULT.match(message) or _OOPS.match(message)
    return bool(about_a_fault and _FAULT.match(earlier[0]))


def _ends(report: Report, message: str) -> bool:
    if message.startswith(("---[ end ", "Kernel Offset: ")):
        return True
    # Warnings and oopses go on to an end marker. The other reports stop with their backtrace.
    first = _message(report.lines[0])
    has_end_marker = first == _CUT or _FAULT.match(first) or _OOPS.match(first)
    return message.strip() == "</TASK>" and not has_end_marker


def find_reports(lines: Iterable[str]) -> list[Report]:
    reports: list[Report] = []
    current = None
    for line in lines:
        message = _message(line)
        if message.startswith(MARKER):
            current = None
        elif reports and _SEQUEL_PANIC.match(message):
            current = reports[-1]
        elif (message == _CUT or _is_headline(message)) and not (
            current and _continues(current, message)
        ):
            current = Report()
            reports.append(current)
        if current:
            current.lines.append(line)
            if _ends(current, message):
                current = None
    return reports


def ran_absent_breakpoint(lines: Iterable[str]) -> bool:
    """Whether the first report is of an INT3, with another byte in memory where that was."""
    reports = find_reports(lines)
    if not reports or not reports[0].headline.startswith("Oops: int3:"):
        return False
    before_rip = re.search(r"Code: .*\b([0-9a-f]{2}) <", reports[0].text)
    return before_rip is not None and before_rip[1] != "cc"


def lost_its_timer(lines: Sequence[str]) -> bool:
    """Whether the first report is a stall of an idle CPU, whose timer never went off."""
    reports = find_reports(lines)
    if not reports or not reports[0].headline.startswith("rcu: INFO: "):
        return False
    idle = re.search(r"CPU: (\d+) UID: 0 PID: 0 Comm: swapper/", reports[0].text)
    return idle is not None and any(f"timer handling issue on cpu={idle[1]} " in x for x in lines)


def compile_expectations(expect: Sequence[str]) -> list[re.Pattern[str]]:
    try:
        return [re.compile(pattern, re.MULTILINE) for pattern in expect]
    except re.error as error:
        raise AdelieError(
            f"The expected report {error.pattern!r} is not a regular expression: {error}.",
            "Put a backslash before each of ( ) [ ] + * ? that stands for itself.",
        ) from None


@dataclass(frozen=True)
class Verdict:
    unexpected: list[Report]
    missing: list[str]
    expected_panic: bool


def judge(lines: Sequence[str], expect: Sequence[str]) -> Verdict:
    """An expectation excuses each report that it matches, and must match somewhere in the log."""
    patterns = compile_expectations(expect)

    def matches(pattern: re.Pattern[str], lines: Sequence[str]) -> bool:
        return bool(pattern.search("\n".join(map(_message, lines))))

    reports = find_reports(lines)
    unexpected = [r for r in reports if not any(matches(p, r.lines) for p in patterns)]
    # The kernel echoes its command line, and we write the markers: neither is a report.
    spoken = [line for line in lines if MARKER not in line and "ommand line: " not in line]
    return Verdict(
        unexpected=unexpected,
        missing=[pattern.pattern for pattern in patterns if not matches(pattern, spoken)],
        expected_panic=any(report.fatal and report not in unexpected for report in reports),
    )
