# SPDX-License-Identifier: GPL-2.0-only
"""Each load gives a movable module another order, which only root can learn."""

import re

import pytest
from elftools.elf.elffile import ELFFile
from iced_x86 import FlowControl

from .live_code import live_code
from .server import HERE, PROBE, Server
from .test_exposure import NOBODY

pytestmark = pytest.mark.vm

MODULE, LOADS = "adelie_probe", 5
BOOTS = {
    "shuffled": {},
    "near": {"qemu": ["-cpu", "EPYC-Milan"]},
    "off": {"append": "adelie.shuffle=0"},
}


@pytest.fixture(scope="module", params=BOOTS)
def booted(request, testbed):
    server = Server(testbed, **BOOTS[request.param])
    server.shuffles = request.param != "off"
    return server


def functions(server, module=MODULE):
    rows = server.sh(f"grep -F '[{module}]' /proc/kallsyms").splitlines()
    return {name: int(at, 16) for at, kind, name, _ in map(str.split, rows) if kind in "tT"}


def plt_of(server, module=MODULE):
    return int(server.sh(f"grep 'adelie_plt.*{module}' /proc/kallsyms").split()[0], 16)


def linked_functions(server):
    """The section, offset and size of each, in the module's file"""
    built = server.testbed.build_module(HERE / "probe", "kaslr")[0]
    with built.with_name(f"{MODULE}.ko").open("rb") as file:
        elf = ELFFile(file)
        return {
            each.name: (elf.get_section(each["st_shndx"]).name, each["st_value"], each["st_size"])
            for each in elf.get_section_by_name(".symtab").iter_symbols()
            if each["st_info"]["type"] == "STT_FUNC"
        }


def distances(server, linked):
    """Between parts of one kind, so that the place of the whole does not count"""
    found, text = functions(server), server.home_text()
    plt = plt_of(server)
    with live_code(server.guest) as code:
        instructions = [
            each
            for name, (section, _, size) in linked.items()
            if section.startswith(".text.probe_")
            for each in code.decode(found[name], size)
        ]
    calls = [
        each.near_branch_target for each in instructions if each.flow_control == FlowControl.CALL
    ]
    # In the near range they are jumps, whose pages follow the PLT.
    stubs = [target for target in calls if 0 < target - plt < 16 * 4096]
    rodata = server.number(f"/sys/module/{MODULE}/sections/.rodata") & -4096
    reads = [each.ip_rel_memory_address for each in instructions if each.is_ip_rel_memory_operand]
    return {
        "functions": tuple(at - text for at in found.values() if text <= at < plt),
        "stubs": tuple(target - stubs[0] for target in stubs),
        "slots": tuple(at - rodata for at in reads if 0 <= at - rodata < 4 * 4096 and at % 8 == 0),
        "wrapper": server.table(f"{PROBE}/data")["function"] % 4096,
    }


def reloaded(server):
    for _ in range(LOADS):
        server.sh(f"rmmod {MODULE} && insmod {MODULE}.ko")
        yield


def test_every_part_has_another_order_in_each_load(server):
    linked = linked_functions(server)
    loads = [distances(server, linked) for _ in reloaded(server)]
    assert {part: len({load[part] for load in loads}) > 1 for part in loads[0]} == dict.fromkeys(
        loads[0], server.shuffles
    )
    assert (server.randmod("shuffled_sections") > 20) == server.shuffles
    assert server.randmod("shuffled_sections", "mbcache") == 0


def test_assembly_stays_together(server):
    rows = linked_functions(server).items()
    linked = {name: offset for name, (section, offset, _) in rows if section == ".text"}
    found = functions(server)
    assert len(linked) > 1
    assert len({found[name] - offset for name, offset in linked.items()}) == 1


def test_a_function_pointer_says_nothing_of_the_data(server):
    tables = [server.table(f"{PROBE}/data") for _ in reloaded(server)]
    apart = [each["function"] - each["variable"] for each in tables]
    assert max(apart) - min(apart) > 1 << 22


def test_nothing_that_a_user_can_read_differs_between_loads(server):
    script = (
        f"grep -h {MODULE} /proc/kallsyms /proc/modules; cd /sys/module/{MODULE}; "
        "ls -AU sections; cat sections/.text* *size randmod/* notes/.note* | od -c"
    )
    seen = {server.sh(f"{NOBODY} sh -c '{script}' 2>/dev/null") for _ in reloaded(server)}
    assert len(seen) == 1
    assert ".text.probe_where" in seen.pop()


def test_perf_names_the_functions_of_a_module_whose_file_it_can_find(server):
    load = "dd if=/dev/zero of=/var/tmp/written bs=512 count=20000"
    server.sh(f"perf record -q -e cpu-clock -F 2000 -o /run/perf {load} 2>&1", 300)
    script = server.sh("perf script -i /run/perf -F ip,sym,dso", 300)
    samples = re.findall(r"([0-9a-f]{16}) (\S+) \(.*ext4.*\)", script)
    found = sorted((at, name) for name, at in functions(server, "ext4").items())
    plt = plt_of(server, "ext4")
    assert len(samples) > 20
    assert plt > found[-1][0]
    for ip, name in samples:
        start = max(at for at, _ in found if at <= int(ip, 16))
        assert name in ("adelie_plt", "[unknown]") if int(ip, 16) >= plt else (start, name) in found


def test_code_is_as_far_apart_in_the_file_as_its_debug_information_has_it(testbed):
    """libdw lays the sections out as a loader would, and perf takes one distance for all."""
    (module,) = testbed.built("kaslr").folder.rglob("ext4.ko")
    address, distances = 0, []
    with module.open("rb") as file:
        for section in (each for each in ELFFile(file).iter_sections() if each["sh_flags"] & 2):
            address += -address % (section["sh_addralign"] or 1)
            if section["sh_flags"] & 4:
                distances.append(section["sh_offset"] - address)
            address += section["sh_size"]
    assert (len(distances) > 500, len(set(distances))) == (True, 1)
