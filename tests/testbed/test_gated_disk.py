# SPDX-License-Identifier: GPL-2.0-only
"""The disk of the guest that counts, as QEMU speaks to it."""

import os
import socket
import struct

from hypothesis import given
from hypothesis import strategies as st

from adelie.testbed.gated_disk import gated_disk

CONTENT = bytes(range(256)) * 16
ACCESSES = st.lists(st.tuples(st.booleans(), st.integers(0, 4000), st.binary(max_size=96)))


@given(accesses=ACCESSES)
def test_reads_are_gated_and_see_writes_that_never_reach_the_image(tmp_path_factory, accesses):
    (image := tmp_path_factory.mktemp("disk") / "image").write_bytes(CONTENT)
    expected, gated = bytearray(CONTENT), []
    with (
        gated_disk(image, lambda: gated.append(1)) as descriptor,
        socket.socket(fileno=os.dup(descriptor)) as qemu,
    ):
        greeting = qemu.recv(152, socket.MSG_WAITALL)
        assert struct.unpack_from(">8s8xQ", greeting) == (b"NBDMAGIC", len(CONTENT))
        for handle, (writes, start, data) in enumerate(accesses):
            request = struct.pack(">IHHQQI", 0x25609513, 0, writes, handle, start, len(data))
            qemu.sendall(request + data * writes)
            reply = qemu.recv(16 + len(data) * (not writes), socket.MSG_WAITALL)
            assert struct.unpack_from(">IIQ", reply) == (0x67446698, 0, handle)
            if writes:
                expected[start : start + len(data)] = data
            else:
                assert reply[16:] == expected[start : start + len(data)]
    assert len(gated) == sum(not writes for writes, _, _ in accesses)
    assert image.read_bytes() == CONTENT
