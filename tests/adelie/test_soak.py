# SPDX-License-Identifier: GPL-2.0-only
"""Both network drivers move every millisecond while Apache serves through both."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from scipy.stats import theilslopes

from adelie.experiments import httpd
from adelie.experiments.ab import run_ab
from adelie.experiments.meter import Meter, build_meter
from adelie.testbed.moving import moving, read_memory, read_stats

pytestmark = [pytest.mark.vm, pytest.mark.alone]

NICS = ("e1000e", "e1000")
PAGE_BYTES = 8192
CONCURRENCY = 8
WARM_UP_SECONDS = 4

# How much each quantity may grow over a whole run, whatever its length: a few times
# Apache's own noise. The first four are in kB, and `used` is MemTotal less MemAvailable.
ALLOWED_GROWTH = {
    "PageTables": 256,
    "Slab": 1024,
    "VmallocUsed": 256,
    "used": 8192,
    "mappings": 8,
    "table_pages": 32,
}

# The moves after which a leak of a page, or of a small object, would be twice what is allowed.
SHOWS_A_PAGE = 2 * ALLOWED_GROWTH["used"] * 1024 // 4096
SHOWS_64_BYTES = 2 * ALLOWED_GROWTH["Slab"] * 1024 // 64


def load_both_links(testbed, seconds):
    """The requests served over each link. Any that fails raises."""

    def load(nic):
        url = httpd.url(testbed, PAGE_BYTES, nic)
        report = run_ab(testbed.client, url, PAGE_BYTES, concurrency=CONCURRENCY, seconds=seconds)
        return report.requests

    with ThreadPoolExecutor() as pool:
        return list(pool.map(load, NICS))


def download_checksum(testbed, nic, size):
    url = httpd.url(testbed, size, nic)
    command = f"curl --fail --silent --show-error -o /dev/shm/file {url} && sha256sum /dev/shm/file"
    return testbed.client.run(command, timeout=300, check=True).stdout.split()[0]


def last_count(log, label):
    return int(re.findall(rf"{label} (\d+)", log)[-1])


@pytest.mark.parametrize(
    ("rounds", "round_seconds", "enough_moves", "download_bytes"),
    [
        pytest.param(5, 4, SHOWS_A_PAGE, 8 << 20, id="20s"),
        pytest.param(30, 10, SHOWS_64_BYTES, 64 << 20, id="5min", marks=pytest.mark.slow),
    ],
)
def test_soak(testbed, tmp_path, capsys, rounds, round_seconds, enough_moves, download_bytes):
    testbed.boot("kaslr", cpus=2, client=True)
    server = testbed.server
    meter = Meter(server, build_meter(tmp_path))
    httpd.serve(testbed, [PAGE_BYTES, download_bytes], len(NICS) * CONCURRENCY, NICS)
    checksum = server.run(["sha256sum", f"{httpd.DOCUMENT_ROOT}/{download_bytes}"], check=True)
    # Closed connections linger for a minute, and would pass for a leak until then.
    server.run("echo 64 >/proc/sys/net/ipv4/tcp_max_tw_buckets", check=True)
    at_rest = read_stats(server)

    with moving(server, NICS, period_ms=1):
        load_both_links(testbed, WARM_UP_SECONDS)
        start = meter.read(NICS)
        requests, history = 0, [read_memory(server)]
        for done in range(1, 5 * rounds):  # A slow host gets extra rounds, to make enough moves.
            before = meter.read(NICS)
            requests += sum(load_both_links(testbed, round_seconds))
            assert all(meter.read(NICS).since(before).moves.values())
            history.append(read_memory(server))
            testbed.check_kernel_log()
            window = meter.read(NICS).since(start)
            moves = sum(window.moves.values())
            if done >= rounds and moves >= enough_moves:
                break
        else:
            pytest.fail(f"{moves} moves are too few for a leak to show")

        for nic in NICS:
            before = meter.read(NICS)
            assert download_checksum(testbed, nic, download_bytes) == checksum.stdout.split()[0], (
                nic
            )
            assert meter.read(NICS).since(before).moves[nic] > 0

    # A robust slope: no single reading can fake a trend or hide one.
    growth = {
        name: done * theilslopes([reading[name] for reading in history]).slope
        for name in ALLOWED_GROWTH
    }
    with capsys.disabled():
        print(f"\n{requests} requests in {window.seconds:.0f} s, none failed")
        for nic, count in window.moves.items():
            print(f"{nic}: {count} moves, achieved period {1000 * window.seconds / count:.2f} ms")
        print("growth:", ", ".join(f"{name} {amount:+.0f}" for name, amount in growth.items()))

    assert {name: grown for name, grown in growth.items() if grown > ALLOWED_GROWTH[name]} == {}

    log, stopped = server.run(["dmesg"], check=True).stdout, read_stats(server)
    assert last_count(log, "SMR Retire:") == last_count(log, "SMR Free:") >= moves
    assert last_count(log, "SMR Delta:") == 0
    assert last_count(log, "Stack Alloc:") == last_count(log, "Stack Free:") > 0
    assert stopped["retired"] == stopped["freed"]
    assert stopped["mappings"] == at_rest["mappings"]
    testbed.check_kernel_log()
