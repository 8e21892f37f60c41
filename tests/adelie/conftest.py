# SPDX-License-Identifier: GPL-2.0-only
import pytest

pytest.register_assert_rewrite(f"{__package__}.server")

from .server import Server  # noqa: E402


@pytest.fixture(scope="module")
def booted(testbed):
    """One boot for a whole file. A file that needs another kind overrides this."""
    return Server(testbed)


@pytest.fixture
def server(booted):
    """The server, whose kernel must have reported no trouble by the end of the test."""
    yield booted
    booted.testbed.check_kernel_log()
