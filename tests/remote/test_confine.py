# SPDX-License-Identifier: GPL-2.0-only
"""vms/host/confine, run by busybox as in the initramfs, in network namespaces of the test's own."""

import subprocess
import sys

import pytest

from adelie.core.paths import data_dir

pytestmark = pytest.mark.slow

# The server is on two links. The other namespace has every other address, and is its router.
NETWORK = """
mount -t tmpfs tmpfs /run
ip netns add others
for n in 1 2; do
    ip link add near$n type veth peer name far$n netns others
    ip address add 10.77.$n.1/24 dev near$n
    ip -n others address add 10.77.$n.2/24 dev far$n
    ip -n others address add 10.77.$n.3/24 dev far$n
    ip -n others address add 192.0.2.$n/32 dev far1
    ip link set near$n up
    ip -n others link set far$n up
done
ip route add default via 10.77.1.2
mkdir /run/bin
busybox --install -s /run/bin
confine=$1 python=$2 program=$3
shift 3
[ $# = 0 ] || PATH=/run/bin sh "$confine" "$@"
exec "$python" -c "$program" serve "$program"
"""
PROGRAM = """
import select, socket, subprocess, sys
if sys.argv[1] == "serve":
    with socket.create_server(("10.77.2.1", 8080)):
        command = ["ip", "netns", "exec", "others", sys.executable, "-c", sys.argv[2], "connect"]
        sys.exit(subprocess.call(command))
callers = {socket.socket(): f"{net}.{n}" for net, n in [
    ("10.77.1", 2), ("10.77.1", 3), ("10.77.2", 3), ("192.0.2", 2), ("192.0.2", 1), ("10.77.2", 2)
]}
for caller, address in callers.items():
    caller.bind((address, 0))
    caller.setblocking(False)
    caller.connect_ex(("10.77.2.1", 8080))
while callers and (ready := select.select([], callers, [], 1.5)[1]):
    for caller in ready:
        address = callers.pop(caller)
        if not caller.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            print(address)
"""


def who_connects(*peers):
    isolated = ["unshare", "--map-root-user", "--net", "--mount", "sh", "-ec", NETWORK, "sh"]
    arguments = [data_dir("vms") / "host/confine", sys.executable, PROGRAM, *peers]
    return set(subprocess.check_output([*isolated, *arguments], text=True, timeout=60).split())


def test_only_the_peers_can_connect():
    assert len(who_connects()) == 6
    assert who_connects("192.0.2.1", "10.77.2.2") == {"192.0.2.1", "10.77.2.2"}


def test_the_client_may_be_the_machine_that_logs_in():
    assert who_connects("10.77.2.2", "10.77.2.2") == {"10.77.2.2"}
