# SPDX-License-Identifier: GPL-2.0-only
"""The command as a user meets it, as far as that needs no guest."""

import shutil
import signal
import subprocess
import sys

import pytest

from adelie import cli
from adelie.core.errors import AdelieError
from adelie.core.paths import cache_dir, data_root
from adelie.testbed.session import as_command


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--config", "absent.py", "build"], "Cannot read absent.py"),
        (["build", "vanila"], "Did you mean vanilla?"),
        (["module", "absent"], "absent is not a folder"),
        (["module", "absent", "other"], "'other' is not a variable"),
        (["module", "absent", "O=/usr/src"], "any variable but M and O"),
        (["exec", "--copy", "absent", "--", "true"], "Cannot copy absent"),
        (["exec", "--expect", "BUG(", "--", "true"], "not a regular expression"),
        (["exec", "--icount", "--cpus", "2", "--", "true"], "one CPU only"),
        (["exec", "--cpus", "0", "--", "true"], "1 to 64"),
        (["torture", "--minutes", "0"], "cannot last 0 minutes"),
        (["torture", "--minutes", "nan"], "cannot last nan minutes"),
        (["torture", "--kernel", "vanilla"], "Nothing moves on the vanilla kernel"),
        (["survey", "--kconfig", "absent"], "Cannot read absent: No such file"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_built(monkeypatch, capsys, arguments, message):
    monkeypatch.setattr(sys, "argv", ["adelie", *arguments])
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    with pytest.raises(SystemExit) as caught:
        cli.main()
    printed = capsys.readouterr()
    assert (caught.value.code, printed.out) == (1, "")
    assert message in printed.err
    assert "\nNext: " in printed.err
    assert list(cache_dir().iterdir()) == []


def test_a_cache_path_with_a_space_is_refused(adelie, monkeypatch, tmp_path):
    monkeypatch.setenv("ADELIE_CACHE", str(tmp_path / "my cache"))
    done = adelie("build")
    assert done.returncode == 1
    assert "contains a space" in done.stderr
    assert "Set ADELIE_CACHE" in done.stderr
    assert "Traceback" not in done.stderr


def test_only_a_lone_word_with_shell_syntax_goes_to_the_shell():
    assert as_command(["dmesg | tail"]) == "dmesg | tail"
    assert as_command(["./test.sh"]) == ["./test.sh"]
    assert as_command(["echo", "$HOME; *"]) == ["echo", "$HOME; *"]


def test_a_bare_python_sets_up_a_checkout_with_spaces_and_runs_the_command(tmp_path):
    checkout = tmp_path / "my checkout"
    (checkout / "adelie").mkdir(parents=True)
    for name in ("Makefile", "adelie/__init__.py", "adelie/bootstrap.py"):
        shutil.copy(data_root() / name, checkout / name)
    setup = checkout / "scripts/setup"
    setup.parent.mkdir()
    setup.write_text("#!/bin/sh\necho set up; mkdir -p .venv/bin; cp /bin/echo .venv/bin/adelie\n")
    setup.chmod(0o755)
    script = checkout / "entry.py"
    script.write_text("from adelie.bootstrap import main\nmain(['bench', 'a  b'])\n")

    done = subprocess.run([sys.executable, "-S", script], capture_output=True, text=True)

    assert (done.returncode, done.stdout, done.stderr) == (0, "bench a  b\n", "set up\n")


@pytest.mark.parametrize("path", ["~nobody-here/cache", "loop"])
def test_a_cache_that_is_nowhere_is_refused(monkeypatch, tmp_path, path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "loop").symlink_to("loop")
    monkeypatch.setenv("ADELIE_CACHE", path)
    with pytest.raises(AdelieError, match=f"The cache cannot be in '{path}'"):
        cache_dir()


@pytest.mark.parametrize(
    "arguments", [["export", "--out", ""], ["module", ""], ["exec", "--copy", "", "--", "true"]]
)
def test_an_empty_path_is_not_the_working_folder(monkeypatch, capsys, tmp_path, arguments):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["adelie", *arguments])
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    with pytest.raises(SystemExit, match="2"):
        cli.main()
    assert "a path cannot be empty" in capsys.readouterr().err


def test_plotting_somebodys_results_does_not_run_their_config(adelie_command, tmp_path):
    (tmp_path / "config.py").write_text("open('ran', 'w').close()")
    done = subprocess.run([adelie_command[0], "plot"], cwd=tmp_path, capture_output=True, text=True)
    assert "There are no results" in done.stderr
    assert not (tmp_path / "ran").exists()
