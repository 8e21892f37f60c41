# SPDX-License-Identifier: GPL-2.0-only
"""What config.py can set. adelie.configfile reads the file."""

import difflib
import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from adelie.core.paths import data_dir, typed_path
from adelie.core.text import read_toml

MAX_CPUS = 64  # CONFIG_NR_CPUS in kernel-src/configs/base.config

_MAX_RANGE = 1000
_SERVER_MIB_PER_CPU = 512


def known_tests() -> list[str]:
    """The experiments' names: one for each folder under benchmark/."""
    folders = data_dir("benchmark").glob("[A-Za-z]*")
    return sorted(folder.name.upper() for folder in folders if folder.is_dir())


def definition_file(test: str) -> Path:
    return data_dir("benchmark") / test.lower() / "experiment.toml"


def _on_request(test: str) -> bool:
    try:
        return bool(read_toml(definition_file(test)).get("on_request"))
    except (OSError, ValueError):
        return False  # Planning it says what is wrong. Other commands need not fail.


def _default_tests() -> list[str]:
    return [name for name in known_tests() if not _on_request(name)]


def closest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` is most likely a misspelling of."""
    by_lower = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower(), by_lower, n=1)
    return by_lower[matches[0]] if matches else None


def _as_list(value: object) -> object:
    if isinstance(value, tuple) or (isinstance(value, range) and not value[_MAX_RANGE:]):
        return list(value)
    if isinstance(value, set):
        return sorted(value, key=str)
    return [value] if isinstance(value, str | int | float) else value


def _as_words(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else _as_list(value)


def _as_lines(value: object) -> object:
    if isinstance(value, str):
        return [line for line in value.splitlines() if line.strip()]
    return _as_list(value)


def _as_path(value: object) -> object:
    value = _blank_is_unset(value)
    return typed_path(str(value)) if isinstance(value, str | Path) else value


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _unique(values: list[object]) -> list[object]:
    return list(dict.fromkeys(values))


def _test_name(name: str) -> str:
    known = known_tests()
    if name.strip().upper() in known:
        return name.strip().upper()
    guess = closest(name, known)
    hint = f"did you mean {guess}?" if guess else f"the tests are {', '.join(known)}"
    raise ValueError(f"there is no such test; {hint}")


def _kconfig_line(line: str) -> str:
    if not re.fullmatch(r"CONFIG_\w+=\S.*|# CONFIG_\w+ is not set", line.strip(), re.ASCII):
        raise ValueError("expected a line such as CONFIG_IGB=m or '# CONFIG_IGB is not set'")
    return line.strip()


def _module_name(name: str) -> str:
    if not re.fullmatch(r"[\w-]+", name.strip(), re.ASCII):
        raise ValueError("expected a module's name, such as igb, with no folder and no .ko")
    return "all" if name.strip().lower() == "all" else name.strip()


def _login(name: str) -> str:
    if not re.fullmatch(r"(ssh://)?\w[\w.@:-]*", name.strip(), re.ASCII):
        raise ValueError("expected a name or an address that ssh takes, such as me@192.0.2.7")
    return name.strip()


def _host_folder(path: str) -> str:
    # It has to pass through GRUB's script and the kernel's command line.
    if not re.fullmatch(r"(/[\w+@-][\w.+@-]*)+/?", path, re.ASCII):
        raise ValueError("expected an absolute path with no spaces, such as /srv/adelie")
    return path.rstrip("/")


def _argument(word: str) -> str:
    if not word or not word.isprintable():
        raise ValueError("expected an argument for ssh, such as -i or a file's name")
    return word


def _as_arguments(value: object) -> object:
    return shlex.split(value) if isinstance(value, str) else _as_list(value)


def _blank_is_unset(value: object) -> object:
    return value.strip() or None if isinstance(value, str) else value


Login = Annotated[Annotated[str, AfterValidator(_login)] | None, BeforeValidator(_blank_is_unset)]
Count = Annotated[int, Field(gt=0)]
Counts = Annotated[
    list[Count], Field(min_length=1), BeforeValidator(_as_list), AfterValidator(_unique)
]


class Settings(BaseModel):
    """config.py's names in lower case. None leaves the choice to the size (quick or full)."""

    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)

    tests_to_run: Annotated[
        list[Annotated[str, AfterValidator(_test_name)]],
        Field(min_length=1),
        BeforeValidator(_as_words),
        AfterValidator(_unique),
    ] = Field(default_factory=_default_tests)
    full: bool = False
    periods_ms: Counts = [20, 5, 1]
    repeats: Count | None = None
    num_req: Count | None = None
    concurrency: Counts | None = None
    file_sizes: Counts | None = None
    census_sample: Annotated[int, Field(ge=0)] | None = None

    kernel_source: Annotated[Path | None, BeforeValidator(_as_path)] = None
    extra_kconfig: Annotated[
        list[Annotated[str, AfterValidator(_kconfig_line)]], BeforeValidator(_as_lines)
    ] = []
    movable_modules: Annotated[
        list[Annotated[str, AfterValidator(_module_name)]], BeforeValidator(_as_words)
    ] = []

    server_cpus: Annotated[int, Field(ge=1, le=MAX_CPUS)] = 2
    accelerator: Annotated[Literal["auto", "kvm", "tcg"], BeforeValidator(_lower)] = "auto"
    server_memory_mib: Annotated[int, Field(ge=512)] | None = None

    testbed: Annotated[Literal["auto", "qemu", "vagrant", "hosts"], BeforeValidator(_lower)] = (
        "auto"
    )
    hostname: Login = None
    client_hostname: Login = None
    eth_name: Annotated[str | None, BeforeValidator(_blank_is_unset)] = None
    host_folder: Annotated[
        Annotated[str, AfterValidator(_host_folder)] | None, BeforeValidator(_blank_is_unset)
    ] = None
    ssh_options: Annotated[
        list[Annotated[str, AfterValidator(_argument)]], BeforeValidator(_as_arguments)
    ] = []
    reboot_timeout_s: Count = 600
    weaken_server: bool = False

    def memory_mib(self) -> int:
        """Of a virtual server."""
        return self.server_memory_mib or _SERVER_MIB_PER_CPU * max(self.server_cpus, 2)
