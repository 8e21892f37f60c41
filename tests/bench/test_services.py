# SPDX-License-Identifier: GPL-2.0-only
"""What the experiments start on the server: where it listens, and with what rights."""

import pytest

from adelie.core.paths import data_dir
from adelie.defences.split.experiments.split import _STOP_APACHE
from adelie.experiments import create_experiment, httpd
from adelie.experiments.definition import load_plan

pytestmark = pytest.mark.vm


@pytest.fixture(scope="module")
def pair(testbed):
    testbed.boot("vanilla", client=True)
    return testbed.server, testbed.client


def listeners(server, port):
    lines = server.run(["ss", "-Hltn", f"sport = :{port}"], check=True).stdout.splitlines()
    return [line.split()[3] for line in lines]


def rights(server, program):
    """The users of its processes, and the capabilities that they may use."""
    users = server.run(["ps", "-o", "user=", "-C", program], check=True).stdout.split()
    script = f"for pid in $(pidof {program}); do grep CapPrm /proc/$pid/status; done"
    masks = server.run(script, check=True).stdout.split()[1::2]
    return set(users), {int(mask, 16) for mask in masks}


def test_apache(testbed, pair):
    server, client = pair
    httpd.serve(testbed, [59], 1)
    assert client.run(f"curl -s {httpd.url(testbed, 59)} | wc -c").stdout == "59\n"
    assert client.run(["curl", httpd.url(testbed, 59, "e1000")]).status == 7  # Refused
    assert rights(server, "apache2") == ({"www-data"}, {0})


def test_mariadb(settings, testbed, pair, tmp_path):
    (server, client), plan = pair, load_plan("MYSQL", settings, "quick")
    plan.options |= {"tables": 1, "rows": 200, "seconds": 1}
    plan.axes[0].values = [1]
    experiment = create_experiment(plan, testbed, tmp_path)
    experiment.set_up("vanilla", "wall")
    assert experiment.measure("wall", {"concurrency": 1}, lambda: None)["throughput"] > 0
    assert listeners(server, 3306) == [f"{testbed.server_address()}:3306"]
    assert rights(server, "mariadbd") == ({"mysql"}, {0})

    def ask(query, *account):
        done = client.run(
            ["mariadb", "--skip-ssl", "-Nh", testbed.server_address(), *account, "-e", query]
        )
        return done.stdout + done.stderr

    reader = ["-usbtest", f"-p{experiment.password}"]
    assert ask("SELECT COUNT(*) FROM sbtest.sbtest1", *reader) == "200\n"
    assert "DELETE command denied" in ask("DELETE FROM sbtest.sbtest1", *reader)
    assert ask("SELECT LOAD_FILE('/etc/passwd')", *reader) == "NULL\n"
    for account in ("-usbtest", "-uroot"):
        assert "Access denied" in ask("SELECT 1", account)


def test_sshd(testbed, pair):
    (server, client), address = pair, testbed.server_address()
    folder = data_dir("benchmark") / "split"
    ssh = ["sh", client.put(folder / "ssh.sh")]
    key = client.run([*ssh, "key"], check=True).stdout
    server.run(["sh", server.put(folder / "sshd.sh"), address, "2222", key], check=True)
    for use, amount in (("login", "1"), ("copy", "1024")):
        client.run([*ssh, use, address, "2222", amount], timeout=300, check=True)
    assert server.run("stat -c '%U %s' /tmp/adelie-sshd/inbox/copy").stdout == "visitor 1048576\n"
    assert listeners(server, 2222) == [f"{address}:2222"]
    options = "-p 2222 -i key -oUserKnownHostsFile=known -oKexAlgorithms=curve25519-sha256"
    as_root = client.run(f"cd /tmp/adelie-ssh && ssh {options} root@{address} true")
    assert "Permission denied" in as_root.stderr


def test_a_confined_server_answers_its_peer_alone(testbed, pair):
    server, client = pair
    server.run(_STOP_APACHE, check=True)
    httpd.serve(testbed, [59], 1)
    client.run("ip address add 10.77.1.3/24 dev eth0", check=True)
    fetch = ["curl", "--fail", httpd.url(testbed, 59), "-o/dev/null", "--interface"]
    client.run([*fetch, "10.77.1.3"], check=True)
    server.run(["sh", server.put(data_dir("vms") / "host/confine"), "10.77.1.2"], check=True)
    client.run([*fetch, "10.77.1.2"], check=True)
    assert client.run([*fetch, "10.77.1.3", "--connect-timeout", "2"]).status == 28  # No answer
