# SPDX-License-Identifier: GPL-2.0-only
"""xfstests' quick group, from the user's tree.

Its programs are compiled here, with what its `configure` would find on the guest's root. That
spares the host autoconf and libtool, and the guest a quarter of an hour.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from adelie.build import files
from adelie.build.image import image_key
from adelie.core import cache, process, progress
from adelie.core.errors import AdelieError
from adelie.defences.adelie.suites import suite
from adelie.defences.adelie.suites.suite import FAIL, PASS, SKIP, Series, Suite

FILE_SYSTEMS = {"ext4": "-qF", "xfs": "-qf", "btrfs": "-qf"}
"""With the options of each one's mkfs."""
TEST_DISK, SCRATCH_DISK = "/dev/vdb", "/dev/vdc"

_FEATURES = """AIO FALLOCATE XFS NEED_INTERNAL_XFS_IOC_EXCHANGE_RANGE HAVE_COPY_FILE_RANGE
    HAVE_DECL_BTRFS_IOC_SNAP_DESTROY_V2 HAVE_FALLOCATE HAVE_REALLOCARRAY HAVE_RENAMEAT2"""
_FLAGS = "-O1 -s -w -fpermissive -std=gnu11 -funsigned-char -fno-strict-aliasing -D_GNU_SOURCE"
_LIBRARIES = "-Wl,--as-needed -lacl -laio -lattr -lcap -lhandle -lm -lpthread -luuid"
_PROGRAM_FOLDERS = ("ltp", "src", "src/aio-dio-regress", "src/log-writes", "src/vfs")
_GROUPS = re.compile(rb"^_begin_fstest (?:\\\n|.)*", re.MULTILINE)
_SET_UP = """set -e
echo 'fsgqa:*:1000:1000::/work:/bin/bash' >>/etc/passwd
echo 'fsgqa2:*:1001:1001::/work:/bin/bash' >>/etc/passwd
echo '123456-fsgqa:*:1002:1002::/work:/bin/bash' >>/etc/passwd
awk -F: '$3 >= 1000 && /fsgqa/ {{ print $1 ":*:" $3 ":" >>"/etc/group"
    print $1 ":*:1:0:99999:7:::" >>"/etc/shadow" }}' /etc/passwd
printf '%s\\n' 'auth sufficient pam_rootok.so' 'account required pam_permit.so' \\
    'session required pam_permit.so' | tee /etc/pam.d/su >/etc/pam.d/su-l
mkdir -p /mnt/test /mnt/scratch
# Tests find a mapped device in sysfs by the link that udev would make.
mv /usr/sbin/dmsetup /usr/sbin/dmsetup.real
cat >/usr/sbin/dmsetup <<'END'
#!/bin/dash
dmsetup.real "$@" || exit
[ "$1" != create ] || for disk in /sys/block/dm-*; do
    read -r name <$disk/dm/name && ln -sf ../${{disk##*/}} /dev/mapper/$name
done
END
chmod +x /usr/sbin/dmsetup
modprobe {0}
mkfs.{0} {1} {2}
printf 'export %s\\n' FSTYP={0} TEST_DEV={2} TEST_DIR=/mnt/test SCRATCH_DEV={3} \\
    SCRATCH_MNT=/mnt/scratch DM_DISABLE_UDEV=1 >local.config"""


def judge(status: int, output: str) -> str:
    if re.search(r"^Not run: ", output, re.MULTILINE):
        return SKIP
    return PASS if status == 0 and "Passed all 1 tests" in output else FAIL


def _check(names: Sequence[str]) -> str:
    return f"keyctl session - ./check --exact-order {' '.join(names)}"


def split(output: str) -> dict[str, tuple[str, str]]:
    """`check` puts a time after the name of a test that has passed, and any complaint before it."""
    tests, _, summary = output.partition("\nRan: ")
    failures = " ".join(re.findall(r"^Failures: (.*)", summary, re.MULTILINE)).split()
    found = {}
    for text in re.split(r"^(?=\w+/\d+ )", tests, flags=re.MULTILINE)[1:]:
        name, rest = text.split(" ", 1)
        verdict = re.match(r" *(?:\d+s \.\.\. *)?(?:(\[not run\])|\d+s$)", rest, re.MULTILINE)
        outcome = FAIL if not verdict or name in failures else SKIP if verdict[1] else PASS
        found[name] = (outcome, text)
    return found


def _definitions(tree: dict[str, files.File]) -> Iterator[str]:
    code = b"".join(file.content for name, file in tree.items() if name.endswith((".c", ".h")))
    text, include = code.decode(errors="replace"), suite.sysroot() / "usr/include"
    yield from _FEATURES.split()
    yield from set(re.findall(r"\bHAVE_STRUCT_\w+", text))
    for header in set(re.findall(r"^#\s*include <([\w/]+\.h)>", text, re.MULTILINE)):
        if (include / header).exists() or (include / "x86_64-linux-gnu" / header).exists():
            yield "HAVE_" + re.sub(r"\W", "_", header).upper()


def _compile(folder: Path) -> None:
    includes = [f"-I{folder / part}" for part in ("include", "src")]
    gcc = [*suite.guest_compiler(), *_FLAGS.split(), *includes, "-include", "config.h"]
    gcc += ["-D_FILE_OFFSET_BITS=64", '-DVERSION="1"']
    errors: dict[Path, str] = {}

    def has_main(source: Path) -> bool:
        return bool(re.search(rb"\bmain\s*\(", source.read_bytes()))

    def compile_one(source: Path) -> None:
        errors[source] = suite.attempt([*gcc, "-c", source.name], source.parent).stderr

    def link(source: Path) -> bool:
        archives = [str(place / "parts.a") for place in (source.parent, folder / "lib")]
        command = [*gcc, f"{source.stem}.o", "-o", source.stem, *archives, *_LIBRARIES.split()]
        done = suite.attempt(command, source.parent)
        errors[source] += done.stderr
        return done.returncode == 0

    places = [folder / part for part in ("lib", *_PROGRAM_FOLDERS)]
    sources = [source for place in places for source in sorted(place.glob("*.c"))]
    list(process.in_threads(compile_one, sources, process.cores()))
    for place in filter(Path.is_dir, places):
        parts = [path.name for path in place.glob("*.o") if not has_main(path.with_suffix(".c"))]
        suite.attempt(["ar", "rcs", "parts.a", *parts], place)
    programs = [source for source in sources if has_main(source) and source.parent != places[0]]
    linked = dict(zip(programs, process.in_threads(link, programs, process.cores()), strict=True))
    if not linked.get(folder / "ltp/fsstress.c"):
        raise AdelieError(
            "xfstests' program fsstress does not compile.",
            "Name a tree of 2024 or later, as it comes from git.",
            excerpt=errors.get(folder / "ltp/fsstress.c", "")[:2000],
        )
    if missing := [source.stem for source, made in linked.items() if not made]:
        progress.note(f"The tests that need these programs will not run: {', '.join(missing)}.")


def _groups(tree: dict[str, files.File]) -> dict[str, list[str]]:
    """Of each test, such as generic/001."""
    return {
        name.removeprefix("tests/"): found[0].decode(errors="replace").replace("\\", "").split()[1:]
        for name, file in tree.items()
        if re.fullmatch(r"tests/\w+/\d+", name) and (found := _GROUPS.search(file.content))
    }


def make(file_system: str, source: Path) -> Suite:
    if not (source / "check").is_file() or not (source / "common/rc").is_file():
        raise AdelieError(
            f"{source} is not a tree of xfstests.", "Give --xfstests the folder that has `check`."
        )
    tree = files.snapshot(source, (*files.LITTER, "*.o", "results", "local.config"))
    groups = _groups(tree)

    def fill(folder: Path) -> None:
        with progress.task("Building xfstests"):
            for name, file in tree.items():
                file.write(folder / name)
            lines = (f"#define {name} 1\n" for name in sorted(_definitions(tree)))
            (folder / "include/config.h").write_text("".join(lines))
            for kind in {Path(name).parent for name in groups}:
                ours = {Path(n).name: g for n, g in groups.items() if Path(n).parent == kind}
                text = "".join(f"{number} {' '.join(names)}\n" for number, names in ours.items())
                (folder / "tests" / kind / "group.list").write_text(text)
            _compile(folder)

    key = cache.digest(files.digest(tree), image_key(suite.PACKAGES), _FEATURES, _FLAGS)
    tests = {
        name: _check([name])
        for name, names in groups.items()
        if "quick" in names and name.split("/")[0] in ("generic", file_system)
    }
    set_up = _SET_UP.format(file_system, FILE_SYSTEMS[file_system], TEST_DISK, SCRATCH_DISK)
    folder = cache.entry("suites/xfstests", key, fill, keep=2)
    series = Series(_check, split, "run fstests ")
    return Suite(file_system, folder, tests, judge, set_up, series=series)
