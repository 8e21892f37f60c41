# SPDX-License-Identifier: GPL-2.0-only
import pytest

from . import machine, packager


@pytest.fixture(scope="session")
def packages():
    return packager.build_packages()


@pytest.fixture(scope="session")
def image(packages):
    return next(packages.glob("linux-image-*.deb"))


@pytest.fixture(scope="session")
def disk(packages):
    return machine.install(packages)


@pytest.fixture(scope="module")
def server(disk, tmp_path_factory):
    """Just after the reboot that follows the installation"""
    with machine.booted(disk, tmp_path_factory.mktemp("server")) as booted:
        yield booted
