# SPDX-License-Identifier: GPL-2.0-only
"""With IBT, a PLT stub jumps only to an ENDBR. test_tracing.py has the wrappers and the tracers."""

import pytest
from iced_x86 import FlowControl

from adelie.testbed import open_testbed

from .live_code import live_code
from .server import mapping_at
from .tracing import Traced

pytestmark = [pytest.mark.vm, pytest.mark.slow]


def stubs_with_and_without_endbr(server, module):
    server.sh(f"modprobe {module}")
    text = mapping_at(server.mappings(), server.randmod("base", module))
    with live_code(server.guest) as code:
        landings = [
            code.has_endbr(int.from_bytes(code.read(each.ip_rel_memory_address, 8), "little"))
            for each in code.decode(text.start, text.end - text.start)
            if each.flow_control == FlowControl.INDIRECT_BRANCH and each.is_ip_rel_memory_operand
        ]
    server.sh(f"rmmod {module}")
    return landings.count(True), landings.count(False)


def test_every_jump_through_the_got_lands_on_an_endbr(settings):
    with open_testbed(settings.model_copy(update={"accelerator": "tcg"})) as testbed:
        server = Traced(testbed, append="spectre_v2=off")
        landing, sealed = stubs_with_and_without_endbr(server, "fuse")
        assert landing > 100
        assert sealed > 0

        server.sh("insmod adelie_ibt.ko")
        assert stubs_with_and_without_endbr(server, "fuse") == (landing, 0)
        testbed.check_kernel_log()
