# SPDX-License-Identifier: GPL-2.0-only
"""nginx on the host's loopback, under load from wrk."""

import http.client
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from adelie.core import process
from adelie.core.paths import data_dir
from adelie.defences.shuffler.launch import Shuffling
from adelie.defences.shuffler.native import Stats, command_for, parse_stats, peak_mib
from adelie.experiments.base import SampleError
from adelie.experiments.programs import parse_counters, parse_rate
from adelie.tools import tools

_PAGE = b"0123456789" * 10  # The paper's size
_PATIENCE_SECONDS = 30
_SETTLING_SECONDS = 0.5  # The request that saw it answer still costs two shuffles.
_CONFIG = """
daemon off;
worker_processes {workers};
error_log stderr;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    server {{
        listen 127.0.0.1:{port} reuseport;
        root www;
    }}
}}
"""


@dataclass(frozen=True)
class Load:
    workers: int
    server_cpus: Sequence[int]
    client_cpus: Sequence[int]
    connections: int
    seconds: int


@dataclass(frozen=True)
class Served:
    requests: int
    per_second: float
    peak_mib: float
    """Of one worker"""
    stats: list[Stats]
    """The workers', and then the master's"""


def parse_load(output: str) -> tuple[int, float]:
    counters = parse_counters(output, ["requests", "failed"], "wrk")
    if counters["failed"]:
        raise SampleError(f"{counters['failed']} requests to nginx failed")
    return counters["requests"], parse_rate(output, "requests", "wrk")


def _on(cpus: Sequence[int], command: Sequence[str | Path]) -> list[str]:
    pinned = ["taskset", "--cpu-list", ",".join(map(str, cpus)), *command]
    return process.tied_to_thread(pinned, "TERM")


def _check_page(port: int, server: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        try:
            with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
                connection.request("GET", "/page")
                if connection.getresponse().read() != _PAGE:
                    raise SampleError("nginx sent another page than its file")
                return
        except (OSError, http.client.HTTPException):
            time.sleep(0.05)
    raise SampleError("nginx does not answer")


def _load(port: int, load: Load) -> str:
    threads = min(len(load.client_cpus), load.connections)
    options = [f"-t{threads}", f"-c{load.connections}", f"-d{load.seconds}s", "--timeout=10s"]
    script = data_dir("benchmark") / "shuffler/load.lua"
    wrk = [tools("checks").program("wrk"), *options, f"-s{script}", f"http://127.0.0.1:{port}/page"]
    return subprocess.run(_on(load.client_cpus, wrk), capture_output=True, text=True).stdout


def _workers(master: int) -> list[int]:
    return list(map(int, Path(f"/proc/{master}/task/{master}/children").read_text().split()))


def _stop(server: subprocess.Popen[bytes]) -> None:
    server.terminate()
    try:
        server.wait(_PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@dataclass
class _Server:
    pid: int
    port: int
    stats: list[Stats] = field(default_factory=list)
    """Once it has ended"""


@contextmanager
def _running(
    nginx: Path, shuffling: Shuffling | None, workers: int, cpus: Sequence[int]
) -> Iterator[_Server]:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="adelie-nginx-") as name:
        folder, log = Path(name), Path(name, "log")
        (folder / "www").mkdir()
        (folder / "www/page").write_bytes(_PAGE)
        for path in (folder, folder / "www", folder / "www/page"):
            path.chmod(0o755)  # Started as root, its workers run as nobody.
        (folder / "nginx.conf").write_text(_CONFIG.format(workers=workers, port=port))
        argv = [str(nginx), "-p", name, "-c", "nginx.conf", "-e", "stderr"]
        with log.open("ab") as errors:
            master = subprocess.Popen(
                _on(cpus, command_for(argv, shuffling)),
                stdin=subprocess.DEVNULL,
                stderr=errors,
                start_new_session=True,
            )
        server = _Server(master.pid, port)
        try:
            _check_page(port, master)
            yield server
            _check_page(port, master)
        except SampleError as error:
            last = log.read_text(errors="replace").splitlines()[-1:]
            raise SampleError(": ".join([str(error), *last])) from error
        finally:
            _stop(master)
        text = log.read_text(errors="replace")
    if complaints := [line for line in text.splitlines() if not line.startswith("adelie: ")]:
        raise SampleError(f"nginx complained: {complaints[0]}")
    server.stats = parse_stats(text, shuffling, "nginx") if shuffling else []


def serve(nginx: Path, shuffling: Shuffling | None, load: Load) -> Served:
    with _running(nginx, shuffling, load.workers, load.server_cpus) as server:
        requests, per_second = parse_load(_load(server.port, load))
        peak = max(map(peak_mib, _workers(server.pid)), default=0)
    return Served(requests, per_second, peak, server.stats)


def _cpu_ns(master: int) -> int:
    return sum(
        int(thread.read_text().split()[0])
        for pid in (master, *_workers(master))
        for thread in Path(f"/proc/{pid}/task").glob("*/schedstat")
    )


def idle_share(
    nginx: Path, shuffling: Shuffling | None, cpus: Sequence[int], seconds: int
) -> float:
    """The part of one CPU that a master and a worker take between them, with no requests."""
    with _running(nginx, shuffling, 1, cpus) as server:
        time.sleep(_SETTLING_SECONDS)
        before = _cpu_ns(server.pid)
        time.sleep(seconds)
        return (_cpu_ns(server.pid) - before) / seconds / 1e9
