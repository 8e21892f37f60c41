# SPDX-License-Identifier: GPL-2.0-only
"""Read a distribution's configuration, draw modules from it, and cut it down to those."""

import gzip
import lzma
import os
import random
import re
import zlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from adelie.build import kconfig
from adelie.build.source import SERIES, debian_files
from adelie.core import cache
from adelie.core.errors import AdelieError
from adelie.core.text import decode
from adelie.tools import tools

MAX_CONFIG_BYTES = 4 << 20

_ASSEMBLY_FOLDER = Path("arch/x86/crypto")
_NOT_THE_KERNEL = re.compile(r"Documentation|scripts|tools|arch/(?!x86$)[^/]+")
_RULE = re.compile(r"^\s*obj-\$[({](CONFIG_\w+)[)}]\s*[+:]?=([^#\n]*)", re.MULTILINE)

Options = dict[str, kconfig.Option]


@dataclass(frozen=True)
class Candidate:
    option: str
    file: Path
    """Where kbuild puts the module."""


def _unpacked(path: Path) -> bytes:
    with path.open("rb") as file:
        if file.peek().startswith(b"\x1f\x8b"):
            return gzip.GzipFile(fileobj=file).read(MAX_CONFIG_BYTES + 1)
        if file.peek().startswith(b"\xfd7zXZ"):
            return lzma.LZMAFile(file).read(MAX_CONFIG_BYTES + 1)
        return file.read(MAX_CONFIG_BYTES + 1)


def debian_config() -> Path:
    return debian_files() / f"linux-config-{SERIES}/config.amd64_none_amd64.xz"


def read_config(path: Path) -> Options:
    """A .config, plain or compressed with gzip or xz."""
    try:
        data = _unpacked(path)
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise AdelieError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.",
            "Name a kernel's .config with --kconfig. Debian's is in the package linux-config-6.12.",
        ) from error
    if len(data) > MAX_CONFIG_BYTES:
        raise AdelieError(
            f"{path} has more than {MAX_CONFIG_BYTES >> 20} MiB.", "Name a kernel's .config."
        )
    options = kconfig.parse("\n".join(decode(data).splitlines()), str(path))
    for needed in ("CONFIG_X86_64", "CONFIG_MODULES"):
        if needed not in options or options[needed].value != "y":
            raise AdelieError(
                f"{path} lacks {needed}=y.",
                "Name the whole .config of a modular x86-64 kernel, with --kconfig.",
            )
    return options


def parse_makefile(text: str) -> Iterator[tuple[str, str]]:
    """The modules that kbuild can make, each with the option that asks for it."""
    for option, words in _RULE.findall(text.replace("\\\n", " ")):
        for stem in re.findall(r"(?<!\S)((?:\S*/)?[\w-]+)\.o(?!\S)", words):
            yield f"{stem}.ko", option


def find_modules(source: Path, options: Options, value: str = "m") -> dict[str, Candidate]:
    wanted = {name for name, option in options.items() if option.value == value}
    found = {}
    for root, folders, files in os.walk(source):
        here = Path(root).relative_to(source)
        folders[:] = sorted(f for f in folders if not _NOT_THE_KERNEL.fullmatch(str(here / f)))
        for file in {"Kbuild", "Makefile"}.intersection(files):
            for module, option in parse_makefile(Path(root, file).read_text(errors="replace")):
                if option in wanted:
                    found[Path(module).stem.replace("-", "_")] = Candidate(option, here / module)
    return found


def at_random(modules: Collection[str], size: int, seed: int) -> list[str]:
    return random.Random(seed).sample(sorted(modules), min(size, len(modules)))


def draw(modules: Mapping[str, Candidate], size: int, seed: int) -> list[str]:
    """A random sample, plus the modules that are mostly assembly."""
    sample = at_random(modules, size, seed)
    assembly = [name for name, module in modules.items() if module.file.parent == _ASSEMBLY_FOLDER]
    return sorted({*sample, *assembly})


def cut_down(source: Path, options: Options, names: Collection[str]) -> Options:
    """Turn off every module that these do not need, as `make localmodconfig` does."""
    script = source / "scripts/kconfig/streamline_config.pl"
    # The script takes built-in options for settled, though one may depend on a module, or select
    # a module only while its own is on. Passing them off as modules makes it look.
    disguised = {n: replace(o, value="m") if o.value == "y" else o for n, o in options.items()}
    with cache.scratch() as work:
        (work / ".config").write_text(kconfig.render(disguised), encoding="utf-8")
        (work / "modules").write_text("".join(f"{name}\n" for name in names))
        tools().run(
            ["sh", "-c", 'perl "$1" --localmodconfig "$2" Kconfig >cut', "sh", script, source],
            cwd=work,
            # What it keeps depends on the order of Perl's hashes.
            env={"LSMOD": str(work / "modules"), "SRCARCH": "x86", "PERL_HASH_SEED": "0"},
            failure="The kernel's streamline_config.pl failed.",
            next_step="Check that the configuration is one for Linux 6.12.",
        )
        cut = kconfig.parse((work / "cut").read_text(encoding="utf-8"), "the survey")
    return options | {n: o for n, o in cut.items() if n in options and options[n].value == "m"}
