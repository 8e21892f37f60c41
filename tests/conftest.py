# SPDX-License-Identifier: GPL-2.0-only
"""Fixtures for every test. Those that boot guests are for tests marked `vm`."""

import signal
import subprocess
import sys
from pathlib import Path

import hypothesis
import pytest

from adelie.configfile import load_settings
from adelie.settings import Settings
from adelie.testbed import open_testbed
from adelie.tools import tools

from .simulated import bed, latest, no_drawing, run_bench  # noqa: F401 (fixtures)

hypothesis.settings.register_profile(
    "seeded", derandomize=True, max_examples=50, deadline=None, database=None
)
hypothesis.settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _tools_from_the_users_cache():
    tools("build")
    tools("qemu")


@pytest.fixture(autouse=True)
def private_cache(request, monkeypatch, tmp_path_factory):
    """Only tests that need our builds share the user's cache. The others get an empty one."""
    if not any(map(request.node.get_closest_marker, ["vm", "shuffled"])):
        monkeypatch.setenv("ADELIE_CACHE", str(tmp_path_factory.mktemp("cache")))
        monkeypatch.setenv("ADELIE_MIRROR", "none, or each test would fetch its own tools")


@pytest.fixture(scope="session")
def settings():
    """The defaults, with config.py's source and accelerator: those describe the host."""
    user = load_settings()
    return Settings(kernel_source=user.kernel_source, accelerator=user.accelerator, testbed="qemu")


@pytest.fixture(scope="module")
def testbed(settings):
    """A testbed, not yet booted. Its guests last until the next boot or the end of the file."""
    with open_testbed(settings) as opened:
        yield opened


@pytest.fixture(scope="session")
def adelie_command(settings, tmp_path_factory):
    """The start of an `adelie` command line that uses the `settings` fixture's values."""
    config = tmp_path_factory.mktemp("config") / "config.py"
    source = settings.kernel_source and str(settings.kernel_source.resolve())
    config.write_text(
        f"KERNEL_SOURCE = {source!r}\nACCELERATOR = {settings.accelerator!r}\nTESTBED = 'qemu'\n"
    )
    return [str(Path(sys.executable).with_name("adelie")), "--config", str(config)]


@pytest.fixture(scope="session")
def adelie(adelie_command):
    """Run the real command: adelie("exec", "--", "true") gives a CompletedProcess, as text."""

    def run(*arguments, **options):
        defaults = {"capture_output": True, "text": True, "timeout": 3600}
        if "input" not in options:
            defaults["stdin"] = subprocess.DEVNULL
        return subprocess.run([*adelie_command, *map(str, arguments)], **defaults | options)

    return run
