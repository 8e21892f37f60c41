# SPDX-License-Identifier: GPL-2.0-only
"""Count the gadgets of many files: side by side, and only once for the same content."""

import hashlib
import multiprocessing
import os
import signal
import threading
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel

from adelie.core import cache, progress
from adelie.core.elf import UnusableError
from adelie.core.errors import AdelieError
from adelie.core.paths import cache_dir
from adelie.defences.adelie.gadgets import search
from adelie.defences.adelie.gadgets.code import Code, running_code
from adelie.defences.adelie.gadgets.definitions import Category, Definitions
from adelie.defences.adelie.gadgets.unpack import MAX_UNPACKED_BYTES, open_elf

TOOLS = ("ropper", "ropgadget", "capstone")


class CrossCheck(BaseModel):
    ropgadget: int
    """Distinct gadgets, by ROPgadget's rules."""
    comparable: int
    """The places of Ropper's gadgets that ROPgadget's rules allow too."""
    confirmed: int
    """Those of them at which it found one."""


class Count(BaseModel):
    kind: str
    code_bytes: int
    gadgets: int
    """Distinct sequences of instructions."""
    places: int
    classes: dict[str, int]
    fixed_bytes: int
    fixed_classes: dict[str, int]
    """The gadgets of the part that does not move. The other fields leave them out."""
    category: Category | None
    cross_check: CrossCheck | None


@dataclass
class Census:
    counts: dict[Path, Count] = field(default_factory=dict)
    skipped: dict[Path, str] = field(default_factory=dict)


def _cross_check(text: bytes, comparable: set[int]) -> CrossCheck:
    distinct, confirmed = set(), set()
    for place, instructions in search.with_ropgadget(text):
        distinct.add(instructions)
        if place in comparable:
            confirmed.add(place)
    return CrossCheck(ropgadget=len(distinct), comparable=len(comparable), confirmed=len(confirmed))


def count_code(code: Code, definitions: Definitions, cross_check: bool = False) -> Count:
    gadgets, comparable, places = set(), set(), 0
    for found in search.with_ropper(code.text):
        places += 1
        gadgets.add(found.instructions)
        if cross_check and search.both_should_find(found):
            comparable.add(found.start)
    return Count(
        kind=code.kind,
        code_bytes=len(code.text),
        gadgets=len(gadgets),
        places=places,
        classes=definitions.count_classes(gadgets),
        fixed_bytes=len(code.fixed),
        fixed_classes=definitions.count_classes(
            {found.instructions for found in search.with_ropper(code.fixed)}
        ),
        category=definitions.categorize(gadgets) if code.kind == "module" else None,
        cross_check=_cross_check(code.text, comparable) if cross_check else None,
    )


def _count_file(path: Path, definitions: Definitions, cross_check: bool) -> Count:
    with open_elf(path) as file:
        code = running_code(file)
    return count_code(code, definitions, cross_check)


def _method(definitions: Definitions, cross_check: bool) -> str:
    """Everything but a file's content that its count depends on."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return cache.digest(
        definitions.model_dump_json(),
        str(cross_check),
        *map(version, TOOLS),
        *(source.read_bytes() for source in sources),
    )


def _record_for(path: Path, method: str) -> Path:
    if path.exists() and not path.is_file():
        raise UnusableError("is not a regular file")
    try:
        if path.stat().st_size > MAX_UNPACKED_BYTES:
            raise UnusableError(f"has more than {MAX_UNPACKED_BYTES >> 20} MiB")
        with path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").digest()
    except OSError as error:
        raise UnusableError(f"cannot be read: {error.strerror}") from error
    return Path(f"{cache.digest(method, content)}.json")


def _serve_parent() -> None:
    """The parent handles Ctrl-C. If it is killed, nobody is left to stop a worker."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def follow() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=follow, daemon=True).start()


@contextmanager
def _workers() -> Iterator[ProcessPoolExecutor]:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), context, _serve_parent) as pool:
        try:
            yield pool
        except BrokenProcessPool as error:
            raise AdelieError(
                "A process that counted gadgets was killed, perhaps for lack of memory.",
                "Run the command again, on fewer cores with taskset. Finished files are kept.",
            ) from error
        except BaseException:
            for worker in multiprocessing.active_children():
                worker.kill()
            raise


def take_census(paths: Sequence[Path], cross_check: bool = False) -> Census:
    definitions = Definitions.read()
    method, shelf = _method(definitions, cross_check), cache_dir() / "gadgets"
    census = Census()
    records: dict[Path, Path] = {}
    for path in paths:
        try:
            records[path] = shelf / _record_for(path, method)
        except UnusableError as error:
            census.skipped[path] = str(error)
            continue
        with suppress(FileNotFoundError, ValueError):
            census.counts[path] = Count.model_validate_json(records[path].read_bytes())

    sizes = {path: path.stat().st_size for path in records if path not in census.counts}
    with _workers() as pool, progress.task("Counting gadgets", sum(sizes.values())) as task:
        # The largest go first, so that none is left to run alone at the end.
        jobs = {
            pool.submit(_count_file, path, definitions, cross_check): path
            for path in sorted(sizes, key=lambda path: -sizes[path])
        }
        for job in as_completed(jobs):
            path = jobs[job]
            try:
                census.counts[path] = count = job.result()
                cache.write_atomically(records[path], count.model_dump_json().encode())
            except UnusableError as error:
                census.skipped[path] = str(error)
            task.advance(sizes[path])

    return Census(
        {path: census.counts[path] for path in paths if path in census.counts},
        {path: census.skipped[path] for path in paths if path in census.skipped},
    )


def sum_classes(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for classes in counts:
        total.update(classes)
    return dict(total)


def count_categories(counts: Collection[Count]) -> dict[str, int]:
    """The rows of Table 2."""
    return {str(row): sum(count.category is row for count in counts) for row in Category}
