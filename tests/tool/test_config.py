# SPDX-License-Identifier: GPL-2.0-only
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adelie.configfile import load_settings
from adelie.core.errors import AdelieError
from adelie.settings import Settings, known_tests
from adelie.testbed import open_testbed


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("my settings") / "config.py"

    def read(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_settings(path)

    read.folder = path.parent
    return read


def test_every_name_is_optional(load):
    assert load("") == Settings()
    assert {"IOCTL", "APACHE"} <= set(Settings().tests_to_run)
    assert Settings().tests_to_run == known_tests()


def test_an_experiment_on_request_is_not_run_by_default(tmp_path, monkeypatch):
    for name, text in (("usual", ""), ("long", "on_request = true")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "experiment.toml").write_text(text)
    monkeypatch.setattr("adelie.settings.data_dir", lambda name: tmp_path)
    assert Settings().tests_to_run == ["USUAL"]


@given(
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    requests=st.integers(1, 10**9),
)
def test_any_editor_can_save_it(load, encoding, newline, requests):
    text = f'# Café\nNUM_REQ = {requests}\nTESTS_TO_RUN = [\n"apache"]\nETH_NAME = "é€"'
    wanted = Settings(num_req=requests, tests_to_run=["APACHE"], eth_name="é€")
    assert load(text.replace("\n", newline).encode(encoding)) == wanted


@pytest.mark.parametrize(
    "content",
    [
        "# “x” – y €\nFULL = True".encode("cp1252"),  # noqa: RUF001
        "# 設定、です\nFULL = True".encode("shift_jis"),
        "\ufeff# 設定\nFULL = True".encode("utf-16-be"),
    ],
)
def test_a_comment_in_any_script_is_harmless(load, content):
    assert load(content) == Settings(full=True)


@pytest.mark.parametrize(
    ("name", "written", "value"),
    [
        ("TESTS_TO_RUN", '"ioctl"', ["IOCTL"]),
        ("TESTS_TO_RUN", '"Apache, ioctl"', ["APACHE", "IOCTL"]),
        ("TESTS_TO_RUN", '("ioctl", "IOCTL")', ["IOCTL"]),
        ("PERIODS_MS", "5", [5]),
        ("CONCURRENCY", "range(20, 61, 20)", [20, 40, 60]),
        ("MOVABLE_MODULES", '"ALL"', ["all"]),
        ("MOVABLE_MODULES", '"igb xhci-hcd"', ["igb", "xhci-hcd"]),
        ("EXTRA_KCONFIG", '"# CONFIG_USB is not set"', ["# CONFIG_USB is not set"]),
        ("ACCELERATOR", '"KVM"', "kvm"),
        ("ETH_NAME", '"eno1"', "eno1"),
    ],
)
def test_natural_spellings_work(load, name, written, value):
    assert getattr(load(f"{name} = {written}"), name.lower()) == value


def test_it_is_python(load):
    settings = load("import math\nKB = 1024\nFILE_SIZES = [n * KB for n in (1, math.isqrt(64))]")
    assert settings.file_sizes == [1024, 8192]


def test_a_relative_source_is_relative_to_the_file(load):
    assert load('KERNEL_SOURCE = "linux"').kernel_source == load.folder / "linux"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("NUM_REQS = 5", "Did you mean NUM_REQ?"),
        ("num_req = 5", "Did you mean NUM_REQ?"),
        ("COLOUR = 5", "The settings are TESTS_TO_RUN, "),
        ('NUM_REQ = "many"', "NUM_REQ is 'many': it should be a valid integer"),
        ("NUM_REQ = 10,000", "NUM_REQ is (10, 0)"),
        ("NUM_REQ = True", "valid integer"),
        ("NUM_REQ: 5", "NUM_REQ = "),
        ('FULL = "no"', "valid boolean"),
        ("FULL = true", "with a capital"),
        ("PERIODS_MS = [5, 0]", "PERIODS_MS contains 0: it should be greater than 0"),
        ("PERIODS_MS = []", "at least 1"),
        ("SERVER_CPUS = 65", "64"),
        ('TESTS_TO_RUN = ["apachee"]', "did you mean APACHE?"),
        ('EXTRA_KCONFIG = ["IGB=m"]', "such as CONFIG_IGB=m"),
        ('MOVABLE_MODULES = ["igb.ko"]', "no .ko"),
        ("ACCELERATOR = “kvm”", "straight quotes"),
        ("NUM_REQ = 1 // 0", "ZeroDivisionError"),
    ],
)
def test_a_mistake_is_explained_with_its_line(load, line, message):
    with pytest.raises(AdelieError) as caught:
        load(f"# Mine\nREPEATS = 5\n{line}\n")
    assert "config.py, line 3: " in str(caught.value)
    assert message in str(caught.value)


@given(st.binary(max_size=4))
def test_no_bytes_cause_a_traceback(load, junk):
    with pytest.raises(AdelieError, match=r"config\.py, line "):
        load(junk + b"\n)")


def test_a_huge_file_is_refused(load):
    with pytest.raises(AdelieError, match="larger than 1 MiB"):
        load("#" * (2 << 20))


def test_real_hosts_need_a_client_and_a_folder(load):
    settings = load('HOSTNAME = "server.example"').model_copy(update={"testbed": "hosts"})
    with pytest.raises(AdelieError, match="has to set CLIENT_HOSTNAME and HOST_FOLDER"):
        open_testbed(settings)


@pytest.mark.parametrize(
    "line",
    [
        'HOSTNAME = "-oProxyCommand=x"',
        'CLIENT_HOSTNAME = "a b"',
        'HOST_FOLDER = "/"',
        'HOST_FOLDER = "/srv/../etc"',
        'HOST_FOLDER = "/srv/my folder"',
        'HOST_FOLDER = "adelie"',
    ],
)
def test_names_that_ssh_or_grub_would_misread_are_refused(load, line):
    with pytest.raises(AdelieError, match=f"line 1: {line.split()[0]} is .*expected"):
        load(line)


def test_hosts_may_be_written_loosely(load):
    settings = load(
        'HOSTNAME = " me@host "\nETH_NAME = ""\nHOST_FOLDER = "/srv/a/"\nSSH_OPTIONS = "-i \'a b\'"'
    )
    assert (settings.hostname, settings.eth_name) == ("me@host", None)
    assert (settings.host_folder, settings.ssh_options) == ("/srv/a", ["-i", "a b"])


@pytest.mark.parametrize("line", ['KERNEL_SOURCE = ""', 'KERNEL_SOURCE = " "', 'HOST_FOLDER = ""'])
def test_a_blank_path_is_unset(load, line):
    assert load(line) == Settings()


@pytest.mark.parametrize("written", ['"~/linux"', '__import__("pathlib").Path("~/linux")'])
def test_a_source_may_be_in_the_home_folder(load, monkeypatch, written):
    monkeypatch.setenv("HOME", "/home/me")
    assert str(load(f"KERNEL_SOURCE = {written}").kernel_source) == "/home/me/linux"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('KERNEL_SOURCE = "~nobody-here/linux"', "no home folder for ~nobody-here"),
        (r'KERNEL_SOURCE = "/usr/\0"', "NUL character"),
        (r'KERNEL_SOURCE = "\ud800"', "surrogates"),
        (r'SSH_OPTIONS = ["-i", "\0"]', "an argument for ssh"),
    ],
)
def test_what_cannot_be_a_path_is_explained(load, line, message):
    with pytest.raises(AdelieError, match=f"line 1: .*{message}"):
        load(line)
