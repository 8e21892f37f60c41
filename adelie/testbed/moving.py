# SPDX-License-Identifier: GPL-2.0-only
"""Start and stop the moving of modules on a server, and read what it has used."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from adelie.core.errors import AdelieError
from adelie.testbed import Guest

MAX_PERIOD_MS = 60_000


def _read_numbers(server: Guest, command: str) -> dict[str, int]:
    text = server.run(command, check=True).stdout
    return {name: int(value) for name, value in re.findall(r"^(\w+):? +(\d+)", text, re.MULTILINE)}


def read_stats(server: Guest) -> dict[str, int]:
    return _read_numbers(server, "cat /sys/kernel/debug/adelie/stats")


def read_memory(server: Guest) -> dict[str, int]:
    """`read_stats`, /proc/meminfo without cached inodes, and `used`: the kB not available."""
    refresh = "echo 2 >/proc/sys/vm/drop_caches; echo >/proc/sys/vm/stat_refresh"
    found = _read_numbers(server, f"{refresh}; cat /proc/meminfo") | read_stats(server)
    return found | {"used": found["MemTotal"] - found["MemAvailable"]}


def _check_states(server: Guest, modules: Sequence[str]) -> None:
    """randmod accepts a name that is not loaded, and one that cannot move."""
    files = [f"/sys/module/{name.replace('-', '_')}/randmod/state" for name in modules]
    still = server.run(["grep", "-HvE", "^(moving|dormant|stalled)", *files])
    if still.stdout or still.stderr:
        server.run(["rmmod", "randmod"])
        raise AdelieError(
            f"The kernel refused to move some of {','.join(modules)}.",
            "Load each of them first, or do what its state says.",
            excerpt=still.stdout + still.stderr,
        )


@contextmanager
def moving(
    server: Guest,
    modules: Sequence[str],
    period_ms: int | None,
    stacks: bool = True,
    dormancy: bool = True,
) -> Iterator[None]:
    """Keep the modules moving meanwhile, or leave them at rest if there is no period.

    An exception leaves them moving: the server may be past taking commands.
    """
    if period_ms is None:
        yield
        return
    names = ",".join(modules)
    options = [f"module_names={names}", f"rand_period={period_ms}"]
    options += ["randomize_stack=0"] * (not stacks) + ["dormancy=0"] * (not dormancy)
    started = server.run(["modprobe", "randmod", *options])
    if started.status != 0:
        log = server.run("dmesg | tail -n 5").stdout
        raise AdelieError(
            f"The kernel refused to move {names} every {period_ms} ms.",
            "The end of its log, above, gives the reason.",
            excerpt=started.stderr + log,
        )
    _check_states(server, modules)
    yield
    server.run(["rmmod", "randmod"], check=True)
