# SPDX-License-Identifier: GPL-2.0-only
"""The host's end of the control channel, against a guest that the test plays."""

import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adelie.core.errors import AdelieError
from adelie.testbed.agent import Agent, LostError
from adelie.testbed.protocol import Decoder, Frame, Kind

frames = st.builds(Frame, st.sampled_from(Kind), st.integers(0, 2**32 - 1), st.binary(max_size=40))


@given(st.lists(frames), st.integers(1, 30))
def test_frames_survive_being_cut_anywhere(sent, size):
    stream, decoder = b"".join(frame.encode() for frame in sent), Decoder()
    pieces = (stream[start : start + size] for start in range(0, len(stream), size))
    assert [frame for piece in pieces for frame in decoder.feed(piece)] == sent


@pytest.fixture
def connect():
    ours, guest = socket.socketpair()
    agents = []

    def make(**options):
        agents.append(Agent(ours, **options))
        guest.sendall(Frame(Kind.READY).encode())
        agents[0].wait_until_ready(60)
        return agents[0], guest

    yield make
    agents[0].close()
    guest.close()


def wait(job, timeout=None):
    output = bytearray()
    return job.wait(output.extend, output.extend, timeout), bytes(output)


def test_interleaved_output_reaches_the_right_command(connect):
    agent, guest = connect()
    first, second = agent.start(["one"]), agent.start(["two"])
    for kind, job, payload in [
        (Kind.STDOUT, 2, b"b"),
        (Kind.STDOUT, 1, b"a"),
        (Kind.EXIT, 2, b"\x07"),
        (Kind.STDERR, 1, b"\xff"),
        (Kind.EXIT, 1, b"\x00"),
    ]:
        guest.sendall(Frame(kind, job, payload).encode())
    assert (wait(first), wait(second)) == ((0, b"a\xff"), (7, b"b"))


def test_a_command_that_overruns_is_killed(connect):
    agent, guest = connect()
    with pytest.raises(TimeoutError):
        wait(agent.start(["sleep", "9"]), timeout=0.01)
    expected = Frame(Kind.RUN, 1, b"sleep\09\0").encode() + Frame(Kind.KILL, 1).encode()
    assert guest.recv(len(expected), socket.MSG_WAITALL) == expected


def test_a_guest_that_ignores_pings_has_hung_even_with_no_timeout(connect):
    agent, _ = connect(hang_seconds=0.1)
    with pytest.raises(LostError, match="has not answered") as caught:
        wait(agent.start(["true"]))
    assert caught.value.hung


@pytest.mark.parametrize(("last_words", "message"), [(b"", "died"), (b"?" * 12, "garbage")])
def test_a_broken_channel_ends_the_wait(connect, last_words, message):
    agent, guest = connect()
    job = agent.start(["true"])
    guest.sendall(last_words)
    guest.shutdown(socket.SHUT_WR)
    with pytest.raises(LostError, match=message):
        wait(job)


@pytest.mark.parametrize("argv", [[], ["a\0b"], ["x" * (1 << 20)]], ids=["none", "nul", "long"])
def test_an_impossible_command_is_refused(connect, argv):
    agent, _ = connect()
    with pytest.raises(AdelieError, match="A command must have"):
        agent.start(argv)
