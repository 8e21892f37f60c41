# SPDX-License-Identifier: GPL-2.0-only
"""What `adelie package` makes of a machine's configuration and its list of modules."""

import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adelie.build import kconfig
from adelie.build.menus import Menus
from adelie.build.source import find_source
from adelie.core.errors import AdelieError
from adelie.defences.adelie import choose
from adelie.defences.adelie.package import config, drivers

LSMOD = "Module                  Size  Used by\nnvme_core  200704  4 nvme\ndm-mod 4096 0\n"


@pytest.mark.parametrize(
    "data",
    [
        LSMOD.encode(),
        codecs.BOM_UTF8 + LSMOD.replace("\n", "\r\n").encode(),
        LSMOD.encode("utf-16"),
        b"nvme_core 200704 4 nvme, Live 0x0\ndm_mod 4096 0 - Live 0x0",
        b"# of the web server\n\n  nvme-core\ndm_mod\n",
    ],
)
def test_a_list_of_modules_as_users_save_it(tmp_path, data):
    (tmp_path / "list").write_bytes(data)
    assert drivers.read_lsmod(tmp_path / "list") == {"nvme_core", "dm_mod"}


@pytest.mark.parametrize(
    ("text", "message"), [("Module Size Used by\n", "names no module"), ("a,b\n", "line 1: 'a,b'")]
)
def test_a_wrong_list_is_refused(text, message):
    with pytest.raises(AdelieError, match=message):
        drivers.parse_lsmod(text, "list")


@given(st.sets(st.from_regex(r"[a-z0-9_]{1,12}", fullmatch=True), min_size=1))
def test_any_names_are_read_back(names):
    assert drivers.parse_lsmod("".join(f"{name} 1 0\n" for name in names), "list") == names


def test_an_older_distributions_configuration_keeps_its_mitigations_and_gets_signed_modules():
    text = """CONFIG_SLS=y\nCONFIG_CPU_SRSO=y\nCONFIG_MODULE_SIG=y
        # CONFIG_MODULE_SIG_ALL is not set
        CONFIG_SYSTEM_TRUSTED_KEYS="debian/certs/ca.pem"\nCONFIG_MODULE_SIG_KEY="/root/own.pem" """
    assert kconfig.render(config.as_of_our_source(kconfig.parse(text, "file"))).split() == [
        "CONFIG_MITIGATION_SLS=y",
        "CONFIG_MITIGATION_SRSO=y",
        "CONFIG_MODULE_SIG=y",
        "CONFIG_MODULE_SIG_ALL=y",
        'CONFIG_MODULE_SIG_KEY="/root/own.pem"',
    ]


@pytest.mark.vm
def test_which_built_in_drivers_become_modules():
    source = find_source(None)
    cloud = source.debian_files() / "linux-config-6.12/config.amd64_none_cloud-amd64.xz"
    options = choose.read_config(cloud)
    with source.unpacked() as tree:
        menus = Menus(tree)
        names = drivers.built_in(tree, options, menus).keys()
        assert {"ext4", "jbd2", "nvme", "nvme_core", "fuse", "virtio_pci"} <= names
        assert not {"binfmt_script", "8250", "tpm", "virtio_console", "pstore"} & names
        del options["CONFIG_BLK_DEV_INITRD"]
        assert drivers.built_in(tree, options, menus) == {}
