# SPDX-License-Identifier: GPL-2.0-only
"""Start and stop the moving of modules on a server."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from adelie.errors import AdelieError
from adelie.testbed import Guest

MAX_PERIOD_MS = 60_000


@contextmanager
def moving(server: Guest, modules: Sequence[str], period_ms: int | None) -> Iterator[None]:
    """Keep the modules moving meanwhile, or leave them at rest if there is no period.

    An exception leaves them moving: the server may be past taking commands.
    """
    if period_ms is None:
        yield
        return
    names = ",".join(modules)
    started = server.run(
        ["modprobe", "randmod", f"module_names={names}", f"rand_period={period_ms}"]
    )
    if started.status != 0:
        log = server.run("dmesg | tail -n 5").stdout
        raise AdelieError(
            f"The kernel refused to move {names} every {period_ms} ms.",
            "The end of its log, above, gives the reason.",
            excerpt=started.stderr + log,
        )
    yield
    server.run(["rmmod", "randmod"], check=True)
