# SPDX-License-Identifier: GPL-2.0-only
"""Choose files from Debian's indexes: the newest of each package, and of all that it depends on.

Nothing is installed, so conflicts and the order of packages do not matter.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from debian.deb822 import Deb822, PkgRelation, Sources
from debian.debian_support import Version, version_compare

from adelie.core.errors import AdelieError

_SIGNS = {"<<": [-1], "<=": [-1, 0], "=": [0], ">=": [0, 1], ">>": [1]}


@dataclass(frozen=True, order=True)
class Pin:
    """One file of a package."""

    name: str
    version: str
    archive: str
    path: str
    sha256: str

    @property
    def file(self) -> str:
        return PurePosixPath(self.path).name


class Index:
    def __init__(self, texts: Iterable[tuple[str, str]]) -> None:
        """Each text with its archive. Parsing all 70,000 paragraphs would take many seconds."""
        self._paragraphs: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self._providers: dict[str, set[str]] = defaultdict(set)
        self.essential: set[str] = set()
        for archive, text in texts:
            for paragraph in filter(None, text.strip().split("\n\n")):
                name = paragraph.partition("\n")[0].removeprefix("Package: ")
                self._paragraphs[name].append((archive, paragraph))
                if "\nEssential: yes" in paragraph:
                    self.essential.add(name)
                provided = paragraph.partition("\nProvides: ")[2].partition("\n")[0]
                for virtual in re.findall(r"(?:^|,)\s*([^\s,(]+)", provided):
                    self._providers[virtual].add(name)

    def _newest(self, name: str) -> tuple[str, Deb822]:
        if name not in self._paragraphs:
            raise AdelieError(f"Debian has no package {name}.", "Correct vms/packages.toml.")
        found = [(archive, Deb822(text)) for archive, text in self._paragraphs[name]]
        return max(found, key=lambda each: Version(each[1]["Version"]))

    def _candidates(self, need: "PkgRelation.ParsedRelation") -> list[str]:
        fits = need["name"] in self._paragraphs
        if fits and need["version"]:
            sign, version = need["version"]
            newest = self._newest(need["name"])[1]["Version"]
            fits = version_compare(newest, version) in _SIGNS[sign]
        return [need["name"]] * fits + sorted(self._providers.get(need["name"], ()))

    def binaries(self, names: Iterable[str], skip: Sequence[str] = ()) -> list[Pin]:
        """`skip` has patterns of dependencies to do without."""
        waiting = deque(sorted(set(names)))
        chosen, pins = set(waiting), []
        while waiting:
            name = waiting.popleft()
            archive, fields = self._newest(name)
            pins.append(Pin(name, fields["Version"], archive, fields["Filename"], fields["SHA256"]))
            needs = ", ".join(filter(None, map(fields.get, ("Pre-Depends", "Depends"))))
            for choices in PkgRelation.parse_relations(needs) if needs else ():
                if any(fnmatchcase(each["name"], pattern) for each in choices for pattern in skip):
                    continue
                candidates = [found for each in choices for found in self._candidates(each)]
                if not candidates:
                    raise AdelieError(
                        f"{name} needs {PkgRelation.str([choices])}, which the mirror lacks.",
                        "The mirror may be in the middle of an update. Try again later.",
                    )
                if chosen.isdisjoint(candidates):
                    chosen.add(candidates[0])
                    waiting.append(candidates[0])
        return sorted(pins)

    def sources(self, names: Iterable[str]) -> list[Pin]:
        return sorted(
            Pin(name, each["Version"], archive, f"{each['Directory']}/{f['name']}", f["sha256"])
            for name in names
            for archive, each in [self._newest(name)]
            for f in Sources(each.dump())["Checksums-Sha256"]
        )
