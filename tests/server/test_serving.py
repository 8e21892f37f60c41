# SPDX-License-Identifier: GPL-2.0-only
"""An hour of Apache, MariaDB and NAT, with every module moving at 5 ms."""

import re
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

pytestmark = [pytest.mark.vm, pytest.mark.slow]

SECONDS, WARM_UP_SECONDS, SAMPLE_SECONDS = 3600, 600, 300
PAUSE_SECONDS = 0.5
# A leak of one page in each round of moves would come to 600 times this.
MAX_GROWTH_KB = 4096
PAGE = b"".join(b"%07d\n" % number for number in range(4096))

# Port 8080 leads through NAT to a web server in a namespace, which has no route back.
SET_UP = """
seq -f %07g 0 4095 >/var/www/html/page
ip netns add inner
ip link add outer type veth peer inner netns inner
ip address add 10.77.9.1/24 dev outer && ip link set outer up
ip -n inner address add 10.77.9.2/24 dev inner && ip -n inner link set inner up
systemd-run --quiet ip netns exec inner busybox httpd -f -h /var/www/html
sysctl -q net.ipv4.ip_forward=1
nft 'table ip nat {
    chain in { type nat hook prerouting priority dstnat; tcp dport 8080 dnat to 10.77.9.2:80; }
    chain out { type nat hook postrouting priority srcnat; oifname outer masquerade; }
}'
systemctl start apache2 mariadb
mariadb -e 'create database sbtest'
sysbench oltp_read_write --mysql-user=root --table-size=1000 prepare
modprobe randmod rand_period=5
"""
DATABASE = f"""sysbench oltp_read_write --mysql-user=root --table-size=1000 --rate=1 \
    --mysql-ignore-errors=1 --time={SECONDS} run"""
MEMORY = "cd /proc/sys/vm; sync; echo 3 >drop_caches; echo >stat_refresh; cat /proc/meminfo"
NOT_THE_KERNELS = "MemFree Buffers Cached AnonPages SReclaimable"


def fetch_for_an_hour(port):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    end, count = time.monotonic() + SECONDS, 0
    while time.monotonic() < end:
        with opener.open(f"http://127.0.0.1:{port}/page", timeout=60) as response:
            assert response.read() == PAGE
        count += 1
        time.sleep(PAUSE_SECONDS)
    return count


def kernel_kb(server):
    """Whatever is neither free, nor a cache, nor a program's. Lists of free pages count as free."""
    said = server.sh(f"{MEMORY}; grep count: /proc/zoneinfo")
    sizes = {name: int(kb) for name, kb in re.findall(r"^(\w+): +(\d+) kB", said, re.M)}
    on_lists = 4 * sum(map(int, re.findall(r"count: +(\d+)", said)))
    return sizes["MemTotal"] - sum(sizes[name] for name in NOT_THE_KERNELS.split()) - on_lists


def test_an_hour_of_serving(server):
    server.sh(SET_UP)
    samples, start = [], time.monotonic()
    with ThreadPoolExecutor() as pool:
        web, nat = (pool.submit(fetch_for_an_hour, port) for port in server.ports.values())
        database = pool.submit(server.sh, DATABASE)
        for due in range(WARM_UP_SECONDS, SECONDS, SAMPLE_SECONDS):
            time.sleep(max(0, start + due - time.monotonic()))
            samples.append(kernel_kb(server))
            print(f"{due} s: the kernel has {samples[-1]} kB", flush=True)
            assert not any(job.done() and job.result() for job in (web, nat, database))

    counts = dict(
        re.findall(r"(transactions|ignored errors|reconnects): +(\d+)", database.result())
    )
    moves = server.sh("cd /sys/module; grep . ext4/*/moves nvme/*/moves nf_nat/*/moves")
    print(f"{web.result()} pages, {nat.result()} through NAT, {counts}\n{moves}")
    assert int(counts["transactions"]) > SECONDS / 2
    assert (counts["ignored errors"], counts["reconnects"]) == ("0", "0")
    assert all(int(line.split(":")[1]) > 1000 for line in moves.split())
    assert min(samples[-3:]) - min(samples[:3]) < MAX_GROWTH_KB, samples
    assert (server.status()[0], server.failed_units(), server.reports()) == (0, [], [])
