# SPDX-License-Identifier: GPL-2.0-only
"""ftrace, kprobes, BPF and livepatch, in modules that move every millisecond."""

import re
from itertools import takewhile

import pytest
from iced_x86 import FlowControl, Mnemonic

from adelie.experiments.programs import compile_static

from .live_code import live_code, symbols
from .server import HERE, PARAMETERS, eventually, mapping_at
from .tracing import BPFTRACE, KERNEL, MODULE, TRACED, TRACING, Traced, btf_function_id, make_late

pytestmark = [pytest.mark.vm, pytest.mark.slow]

ANSWER = f"cat {TRACED}/answer"
BOOTS = {
    "far": {},
    "near-with-everything": {
        "boot": "monitor-fgkaslr",
        "append": "flare=on",
        "qemu": ["-cpu", "EPYC-Milan"],
    },
}


@pytest.fixture(scope="module", params=BOOTS)
def booted(request, testbed):
    return Traced(testbed, **BOOTS[request.param])


@pytest.fixture
def server(server):
    with server.moving(1, "adelie_*,e1000e,ext4,nvme*"):
        assert server.state(MODULE) in ("moving", "dormant")
        yield server
        server.reset()


def test_the_function_tracer_names_functions_and_their_callers(server):
    trace = server.tracefs(
        f"echo '*:mod:{MODULE}' msleep_interruptible >set_ftrace_filter; "
        f"echo function >current_tracer; echo 5 >{TRACED}/sleep; sleep 0.1; cat trace"
    )
    assert re.findall(r": (\w+) <-(\w+)", trace)[1:7] == [
        ("sleep_set", "simple_attr_write_xsigned"),
        ("traced_outer", "sleep_set"),
        ("traced_inner", "traced_outer"),
        ("msleep_interruptible", "traced_inner"),
        ("traced_answer", "traced_outer"),  # By a tail call
        ("traced_inner_part", "traced_answer"),
    ], trace


def test_the_function_tracer_finds_the_kernels_own_functions(server):
    names = ["do_sys_openat2", "vfs_read", "do_group_exit"]
    trace = server.tracefs(
        f"echo {' '.join(names)} >set_ftrace_filter; echo function >current_tracer; "
        "cat /etc/passwd >/dev/null; head -200 trace; echo 'p:k vfs_read' >dynamic_events; "
        "echo 1 >events/kprobes/enable; cat /sys/kernel/debug/kprobes/list"
    )
    assert set(re.findall(r": (\w+) <-", trace)) == set(names)
    # That takes a search of the tracer's table, which has to be sorted.
    assert re.search(r"vfs_read\+0x\w +\[FTRACE\]", trace)


def test_the_graph_tracer_nests_them(server):
    trace = server.tracefs(
        "echo 'traced_*' >set_ftrace_filter; echo function_graph >current_tracer; "
        f"{ANSWER}; cat trace"
    )
    assert re.findall(r"\|  ( *(?:traced\w+|\}))", trace) == [
        "traced_answer",
        "  traced_inner_part",
        "    traced_add",
        "  }",
        "}",
    ]


GRAPH = (
    "echo '*:mod:adelie_traced' 'msleep*' >set_ftrace_filter; echo function_graph >current_tracer"
)


def probes(*definitions):
    lines = "\n".join(definitions)
    return f"echo '{lines}' >dynamic_events; echo 1 | tee events/[kf]probes/enable"


RETURNS = probes("r:a traced_outer", "r:b traced_inner", "r:c msleep_interruptible")


@pytest.mark.parametrize(
    ("script", "seen"),
    [
        (GRAPH, "traced_inner"),
        (RETURNS, "(traced_outer+0x"),
        (probes("f:a traced_inner%return", "f:b msleep_interruptible%return"), "<- traced_inner"),
        (f"{GRAPH}; {RETURNS}", "<- traced_inner"),
        (f"{RETURNS}; {GRAPH}", "<- traced_inner"),
    ],
    ids=["graph", "kretprobe", "fprobe", "graph-then-probe", "probe-then-graph"],
)
def test_a_sleeper_whose_returns_are_diverted_is_taken_along(server, script, seen):
    server.tracefs(script)
    server.assert_sleeper_is_taken_along()
    assert seen in server.tracefs("cat trace")


def test_a_probe_on_each_instruction_changes_no_result(server):
    found = symbols(server.guest, rf"\[{MODULE}\]")
    start = found["traced_varied"]
    size = min(at for at in found.values() if at > start) - start
    with live_code(server.guest) as code:
        body = [each for each in code.decode(start, size) if each.mnemonic != Mnemonic.INT3]
    offsets = [each.ip - start for each in body if each.mnemonic != Mnemonic.ENDBR64]
    server.tracefs(probes(*(f"p:at{offset} traced_varied+{offset}" for offset in offsets)))

    assert server.sh(f"cat {TRACED}/varied") == "0\n"
    hits = [int(line.split()[1]) for line in server.tracefs("cat kprobe_profile").splitlines()]
    assert all(count % 20 == 0 for count in hits)
    assert hits.count(20) > 25


def test_a_probe_in_a_function_has_home_addresses_and_a_whole_backtrace(server):
    # After the ftrace site and the encryption
    server.tracefs(probes("p:deep traced_inner_part+19 ip=%ip:symbol"))
    trace = server.tracefs(
        f"echo stacktrace >events/kprobes/deep/trigger; {ANSWER}; cat trace; "
        "echo '!stacktrace' >events/kprobes/deep/trigger"
    )
    assert "ip=traced_inner_part+0x14/" in trace
    frames = re.findall(r"=> (\w+)", trace)
    assert frames[frames.index("traced_inner_part") :][1:3] == ["traced_answer", "answer_get"]
    assert frames[-1] == "entry_SYSCALL_64_after_hwframe"


def test_perf_probes_a_driver(server):
    names = ["ext4_readdir", "ext4_file_open", "ext4_sync_file", "ext4_statfs"]
    defined = server.sh(f"perf probe -m $(modinfo -n ext4) -D {' -D '.join(names)}", 300)
    assert defined.splitlines() == [f"p:probe/{name} ext4:{name}+0" for name in names]

    points = "--add ext4_file_open --add 'back=ext4_file_open%return'"
    server.sh(f"perf probe -m $(modinfo -n ext4) {points}", 300)
    counts = server.sh("perf stat -x, -e 'probe:*' -- cat /etc/passwd /etc/group 2>&1", 300)
    opened, returned = map(int, re.findall(r"^(\d+),,probe:", counts, re.M))
    assert opened == returned >= 2


def bpftrace(server, program, script):
    server.sh(f"echo '{script}' >script")
    return server.sh(f"{BPFTRACE} -q -e '{program}' -c '/bin/sh script' 2>&1", 900)


def test_bpftrace_sees_a_driver_in_each_way(server):
    output = bpftrace(
        server,
        f"""fentry:{MODULE}:traced_add {{ @arguments[args.a, args.b] = count() }}
        fexit:{MODULE}:traced_answer {{ @results[retval] = count() }}
        kprobe:traced_inner_part {{ @stacks[func, kstack(3)] = count() }}
        kretprobe:traced_inner_part {{ @returns[retval] = count() }}
        fexit:ext4:ext4_file_open /comm == "head"/ {{ @opens[retval] = count() }}""",
        f"for i in 1 2 3 4 5; do {ANSWER}; done; head -c0 /etc/passwd",
    )
    for line in ("@arguments[40, 1]: 5", "@results[42]: 5", "@returns[42]: 5", "@opens[0]: "):
        assert line in output, output
    stack = r"@stacks\[traced_inner_part, \s+traced_inner_part\+\d+\s+traced_answer\+\d+\s"
    assert re.search(stack, output), output


def test_a_sleeper_under_fexit_is_taken_along(server):
    program = f"""fexit:{MODULE}:traced_outer, fexit:{MODULE}:traced_inner,
        fexit:vmlinux:msleep_interruptible {{ @returned = count() }}"""
    server.sh(
        "echo 'touch attached; until [ -e done ]; do sleep 1; done' >script; rm -f attached done"
    )
    server.sh(f"({BPFTRACE} -e '{program}' -c '/bin/sh script'; touch ended) >output 2>&1 &")
    eventually(lambda: server.guest.run("test -e attached").status == 0, 600)
    server.assert_sleeper_is_taken_along()
    assert_each_way_on_suits_ibt(server)
    server.sh("touch done; until [ -e ended ]; do sleep 1; done; rm ended", 300)
    assert "@returned: 3" in server.sh("cat output")


def assert_each_way_on_suits_ibt(server):
    """The emulator does not enforce IBT. A BPF trampoline must have no indirect branch at all."""
    server.sh("echo 1 >/proc/sys/net/core/bpf_jit_kallsyms")
    found = symbols(server.guest, r"bpf_trampoline_[0-9]| adelie_resume_function$")
    resume, calls = found.pop("adelie_resume_function"), 0
    names = symbols(server.guest, r" (adelie_ftrace_dispatch|__x86_indirect_thunk_r\w+)$")
    dispatch = names.pop("adelie_ftrace_dispatch")
    indirect = (FlowControl.INDIRECT_BRANCH, FlowControl.INDIRECT_CALL)
    with live_code(server.guest) as code:
        # What this passes each hit to has no ENDBR.
        for each in takewhile(
            lambda x: x.ip == dispatch or not code.has_endbr(x.ip), code.decode(dispatch, 300)
        ):
            assert each.flow_control not in indirect
            assert each.near_branch_target not in names.values()
        for start in found.values():
            body = code.decode(start, 400)
            body = body[: [each.mnemonic for each in body].index(Mnemonic.LEAVE)]
            assert not [each for each in body if each.flow_control in indirect]
            calls += sum(each.near_branch_target == resume for each in body)
        # It leaves by a return, which IBT does not check.
        way = code.decode(resume, 14)
        assert [each.mnemonic for each in way[:2]] == [Mnemonic.PUSH, Mnemonic.CALL]
    assert (len(found), calls) == (3, 2)


def test_a_bpf_program_calls_a_kfunc(server, tmp_path):
    for name in ("vmlinux", MODULE):
        server.sh(f"cat /sys/kernel/btf/{name} >btf")
        server.guest.get("btf", tmp_path / name)
    blobs = [(tmp_path / name).read_bytes() for name in ("vmlinux", MODULE)]
    program = server.guest.put(compile_static(HERE / "kfunc.c", tmp_path))
    results = server.sh(f"{program} {MODULE} {btf_function_id(*blobs, 'traced_kfunc')} 200")
    assert results.split() == ["1042"] * 200


def test_a_weak_function_that_is_overridden_draws_no_warning(adelie, tmp_path):
    """With IBT, objtool sees the whole module, in which that function has no name left."""
    header = "#include <linux/module.h>\nint answer(int x);\n"
    (tmp_path / "a.c").write_text(header + "int __weak answer(int x) { return x + 1; }\n")
    (tmp_path / "b.c").write_text(
        header + 'int answer(int x) { return x + 2; }\nMODULE_LICENSE("GPL");\n'
    )
    (tmp_path / "Kbuild").write_text("obj-m := both.o\nboth-y := a.o b.o\n")
    done = adelie("module", "--kernel", KERNEL, tmp_path)
    assert (done.returncode, "objtool" in done.stderr) == (0, False), done.stderr


def switch(server, patch, command):
    server.sh(command)
    settled = f"! grep -qs 1 /sys/kernel/livepatch/{patch}/transition"
    eventually(lambda: server.guest.run(settled).status == 0, 120)


def revert(server, patch):
    switch(server, patch, f"echo 0 >/sys/kernel/livepatch/{patch}/enabled")
    eventually(lambda: server.guest.run(f"rmmod {patch}").status == 0)


def test_a_livepatch_uses_a_modules_own_function_and_variable(server, tmp_path):
    names = ["traced_base", "traced_inner_part"]
    patch = make_late(server.modules["adelie_patch"], MODULE, names, tmp_path / "late.ko")
    server.sh(f": >go; while [ -e go ]; do {ANSWER}; done >answers 2>&1 &")
    switch(server, "adelie_patch", f"insmod {server.guest.put(patch)}")
    assert "relocated again" in server.state("adelie_patch")
    eventually(lambda: "142" in server.sh("cat answers"))
    server.assert_sleeper_is_taken_along()
    assert_every_indirect_target_has_an_endbr(server, late_wrappers=1)

    revert(server, "adelie_patch")
    eventually(lambda: server.sh("tail -n1 answers") == "42\n")
    assert set(server.sh("rm go; sleep 1; cat answers").split()) == {"42", "142"}

    # The patch waits for the module, and outlasts it.
    server.sh(f"rmmod {MODULE}")
    switch(server, "adelie_patch", "insmod late.ko")
    for _ in range(2):
        assert server.sh(f"insmod {MODULE}.ko && {ANSWER} && rmmod {MODULE}") == "142\n"
    revert(server, "adelie_patch")
    server.sh(f"insmod {MODULE}.ko")


def assert_every_indirect_target_has_an_endbr(server, late_wrappers):
    """Of the module's wrappers, and of the functions that they call."""
    server.sh(f"echo 60000 >{PARAMETERS}/rand_period")
    ways = symbols(server.guest, r" adelie_(\w*trampoline|careful_jump|jump)$")
    careful = {ways["adelie_careful_trampoline"], ways["adelie_careful_jump"]}
    first = server.number(f"/sys/module/{MODULE}/parameters/wrapper") & -4096
    text, wrappers = mapping_at(server.mappings(), server.home_text(MODULE)), []
    with live_code(server.guest) as code:
        while code.read(first + 32 * len(wrappers), 1) != b"\xcc":
            endbr, load, *rest = code.decode(first + 32 * len(wrappers), 32)
            way = next(each for each in rest if each.mnemonic == Mnemonic.JMP).near_branch_target
            assert endbr.mnemonic == Mnemonic.ENDBR64
            # The way to a careful one's function is a return, and the init function has gone.
            is_init = way not in careful and not text.start <= load.immediate(1) < text.end
            assert way in careful or is_init or code.has_endbr(load.immediate(1))
            wrappers.append(way)
    assert len(wrappers) > 10
    assert sum(way in careful for way in wrappers) == late_wrappers
    server.sh(f"echo 1 >{PARAMETERS}/rand_period")


def test_a_moving_livepatch_replaces_a_busy_drivers_function_and_is_reverted(server):
    def sent():
        return server.number("/sys/class/net/eth0/statistics/tx_packets")

    def dropped():
        return server.number("/sys/module/adelie_plain_patch/parameters/dropped")

    # The guest's link leads nowhere, so its neighbour is made up.
    server.sh("ip address add 192.0.2.1/24 dev eth0; ip link set eth0 up")
    server.sh("ip neighbour add 192.0.2.2 lladdr 02:00:00:00:00:02 dev eth0")
    load = "for i in $(seq 1000000); do [ -e go ] || exit; echo >/dev/udp/192.0.2.2/9; done"
    server.sh(f": >go; bash -c '{load}' >/dev/null 2>&1 &")
    eventually(lambda: sent() > 100, 60)

    switch(server, "adelie_plain_patch", "insmod adelie_plain_patch.ko")
    eventually(lambda: dropped() > 100 and server.randmod("moves", "adelie_plain_patch") > 100, 60)
    server.sh("ethtool -S eth0")
    before = sent()
    revert(server, "adelie_plain_patch")
    eventually(lambda: sent() > before + 100, 60)
    server.sh("rm go; ip address del 192.0.2.1/24 dev eth0")


def test_a_module_that_is_loaded_under_a_tracer_is_traced(server):
    server.tracefs("echo 'fuse_*:mod:fuse' >set_ftrace_filter; echo function >current_tracer")
    server.sh(f"echo all >{PARAMETERS}/module_names; modprobe fuse && rmmod fuse")
    assert re.search(r"modprobe-\d+ .*<-", server.sh(f"cat {TRACING}/trace"))
