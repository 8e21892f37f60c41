# SPDX-License-Identifier: GPL-2.0-only
"""nginx on the host's loopback, under load from wrk."""

import http.client
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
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


def serve(nginx: Path, shuffling: Shuffling | None, load: Load) -> Served:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="adelie-nginx-") as name:
        folder, log = Path(name), Path(name, "log")
        (folder / "www").mkdir()
        (folder / "www/page").write_bytes(_PAGE)
        for path in (folder, folder / "www", folder / "www/page"):
            path.chmod(0o755)  # Started as root, its workers run as nobody.
        (folder / "nginx.conf").write_text(_CONFIG.format(workers=load.workers, port=port))
        argv = [str(nginx), "-p", name, "-c", "nginx.conf", "-e", "stderr"]
        with log.open("ab") as errors:
            server = subprocess.Popen(
                _on(load.server_cpus, command_for(argv, shuffling)),
                stdin=subprocess.DEVNULL,
                stderr=errors,
                start_new_session=True,
            )
        try:
            _check_page(port, server)
            requests, per_second = parse_load(_load(port, load))
            _check_page(port, server)
            peak = max(map(peak_mib, _workers(server.pid)), default=0)
        except SampleError as error:
            last = log.read_text(errors="replace").splitlines()[-1:]
            raise SampleError(": ".join([str(error), *last])) from error
        finally:
            _stop(server)
        text = log.read_text(errors="replace")
    if complaints := [line for line in text.splitlines() if not line.startswith("adelie: ")]:
        raise SampleError(f"nginx complained: {complaints[0]}")
    stats = parse_stats(text, shuffling, "nginx") if shuffling else []
    return Served(requests, per_second, peak, stats)
