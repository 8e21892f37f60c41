# SPDX-License-Identifier: GPL-2.0-only
"""Apache on the server, with files of random bytes."""

from collections.abc import Iterable, Sequence

from adelie.core.paths import data_dir
from adelie.testbed import Nic, Testbed

PORT = 8080
_ROOT = "/tmp/adelie-apache"  # As in serve.sh.
DOCUMENT_ROOT = f"{_ROOT}/www"
PID_FILE = f"{_ROOT}/run/httpd.pid"

_FEWEST_THREADS, _MOST_THREADS = 8, 256


def serve(
    testbed: Testbed,
    file_sizes: Iterable[int],
    concurrency: int,
    nics: Iterable[Nic] = ("e1000e",),
    through: Sequence[str] = (),
) -> None:
    """Start Apache, with a file of each size and with threads for that many requests at once."""
    script = f"{testbed.server.put(data_dir('benchmark') / 'apache')}/serve.sh"
    addresses = " ".join(sorted({testbed.server_address(nic) for nic in nics}))
    threads = min(max(concurrency, _FEWEST_THREADS), _MOST_THREADS)
    arguments = [addresses, PORT, threads, *file_sizes]
    testbed.server.run([*through, "sh", script, *map(str, arguments)], check=True)


def url(testbed: Testbed, file_size: int, nic: Nic = "e1000e") -> str:
    return f"http://{testbed.server_address(nic)}:{PORT}/{file_size}"
