# SPDX-License-Identifier: GPL-2.0-only
"""The kernel's own selftests of tracing, on vanilla and with every module moving at 1 ms."""

import re
import shutil

import pytest

from adelie.experiments.programs import compile_static

from .test_tracing import ANSWER, bpftrace
from .tracing import KERNEL, MODULE, Traced

pytestmark = [pytest.mark.vm, pytest.mark.slow]

FTRACE_SUITES = ("ftrace", "kprobe", "direct", "dynevent")
HOURS = 3600


@pytest.fixture(scope="module")
def suites(testbed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("selftests")
    with testbed.built(KERNEL).recipe.source.unpacked() as tree:
        for name in ("ftrace", "livepatch"):
            shutil.copytree(tree / "tools/testing/selftests" / name, folder / name)
    compile_static(folder / "livepatch/test_klp-call_getpid.c", folder / "livepatch")
    return folder


def boot(testbed, kernel):
    testbed.boot(kernel, append="adelie.move=all:1")
    return testbed.server


def livepatch_results(testbed, kernel, suites):
    modules = testbed.build_module(suites / "livepatch/test_modules", kernel)
    server = boot(testbed, kernel)
    there = server.put(suites / "livepatch")
    for module in modules:
        server.put(module, f"{there}/test_modules")
    script = f"cd {there}; for each in test-*.sh; do KDIR=/ bash $each; done 2>&1"
    output = server.run(script, timeout=HOURS).stdout
    # Each module that cannot move would have been named.
    assert "randmod:" not in server.run("dmesg").stdout
    testbed.check_kernel_log()
    assert "ERROR" not in output, output
    return dict(re.findall(r"^TEST: (.*) \.\.\. (.*)", output, re.M))


def test_livepatch(testbed, suites):
    theirs = livepatch_results(testbed, "vanilla-trace", suites)
    assert list(theirs.values()).count("ok") > 20
    assert livepatch_results(testbed, KERNEL, suites) == theirs
    print(f"{len(theirs)} tests, with the results {set(theirs.values())}")


def ftrace_results(testbed, kernel, suites, suite):
    server = boot(testbed, kernel)
    script = f"cd {server.put(suites / 'ftrace')}; sh ftracetest test.d/{suite}"
    output = server.run(script, timeout=HOURS).stdout
    testbed.check_kernel_log()
    return re.findall(r"^\[\d+\] (.*)\t\[(\w+)\]", output, re.M)


@pytest.mark.parametrize("suite", FTRACE_SUITES)
def test_ftrace(testbed, suites, suite):
    theirs = ftrace_results(testbed, "vanilla-trace", suites, suite)
    assert "PASS" in dict(theirs).values()
    assert ftrace_results(testbed, KERNEL, suites, suite) == theirs
    print(f"{len(theirs)} tests, and these do not pass: {[x for x in theirs if x[1] != 'PASS']}")


def test_bpf_programs_on_drivers(testbed):
    program = f"""fentry:{MODULE}:traced_add {{ @arguments[args.a, args.b] = count() }}
        fexit:{MODULE}:traced_answer {{ @results[func, retval] = count() }}
        kprobe:ext4_file_read_iter /comm == "dd"/ {{ @reads[func] = count() }}
        fexit:ext4:ext4_file_read_iter /comm == "dd" && retval == 7/ {{ @bytes = sum(retval) }}"""
    script = (
        f"for i in 1 2 3; do {ANSWER}; done; dd if=/bin/sh of=/dev/null bs=7 count=50 status=none"
    )

    def output(kernel):
        return bpftrace(Traced(testbed, kernel, "adelie.move=all:1"), program, script)

    theirs = output("vanilla-trace")
    assert "@bytes: 350" in theirs
    assert output(KERNEL) == theirs
    testbed.check_kernel_log()
