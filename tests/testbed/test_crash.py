# SPDX-License-Identifier: GPL-2.0-only
import signal

import pytest

from adelie.core.errors import GuestError

pytestmark = pytest.mark.vm


def test_a_crash_of_qemu_is_not_blamed_on_the_guest(testbed):
    testbed.boot("vanilla")
    # This one ends it with no core file.
    testbed.server._qemu.send_signal(signal.SIGPROF)
    with pytest.raises(GuestError, match="QEMU itself crashed under the server: Profiling"):
        testbed.server.run("sleep 30")
