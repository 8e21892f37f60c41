# SPDX-License-Identifier: GPL-2.0-only
"""Which options of a whole configuration Kconfig has dropped, and why."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from adelie.build.kconfig import Option
from adelie.build.menus import Menus, names_in
from adelie.core import progress
from adelie.core.errors import AdelieError

# With everything that is defined under security/
_HARDENING = re.compile(
    r"""CONFIG_(
        SECURITY.*|IMA.*|LOCK_DOWN_.*|SECCOMP.*|MODULE_SIG(_FORCE)?|KEXEC_SIG.*|NETFILTER
        |CPU_MITIGATIONS|MITIGATION_.*|RANDOMIZE_.*|STACKPROTECTOR.*|VMAP_STACK|CFI_CLANG|FINEIBT
        |X86_(KERNEL_IBT|USER_SHADOW_STACK|UMIP|INTEL_MEMORY_PROTECTION_KEYS)|FLARE
        |(IO_)?STRICT_.*|.*HARDENED.*|SLAB_(FREELIST_.*|BUCKETS)|RANDOM_KMALLOC_CACHES
        |SHUFFLE_PAGE_ALLOCATOR|PAGE_TABLE_CHECK|KFENCE|UBSAN(_BOUNDS|_TRAP)?|GCC_PLUGIN_.*
        |DEBUG_(WX|LIST)|SCHED_STACK_END_CHECK|BPF_(UNPRIV_DEFAULT_OFF|JIT_ALWAYS_ON|LSM)
        |(INTEL|AMD)_IOMMU|IOMMU_DEFAULT_DMA_STRICT|IRQ_REMAP|RESET_ATTACK_MITIGATION|SYN_COOKIES
    )""",
    re.VERBOSE,
)
# Of another version's options, those that nobody chose
_COMPUTED = re.compile(r"CONFIG_(HAVE|ARCH|GENERIC|NEED|CC|AS|LD|GCC\d+|RUSTC|PAHOLE)_")

Options = Mapping[str, Option]


@dataclass(frozen=True)
class Loss:
    setting: str
    reason: str
    hardening: bool

    def __str__(self) -> str:
        return f"{self.setting}: {self.reason}"


def _value(options: Options, name: str) -> str:
    return options[name].value if name in options else "n"


@dataclass(frozen=True)
class Outcome:
    menus: Menus
    wanted: Options
    """The whole configuration as it was, without `changed`."""
    changed: Options
    """What was asked for on top of it."""
    actual: Options

    def _is_lost(self, name: str) -> bool:
        before, after = _value(self.wanted, name), _value(self.actual, name)
        return before != "n" and after != before and after not in ("y", "m")

    def _cause(self, name: str, seen: frozenset[str] = frozenset()) -> str:
        """The option furthest up its dependencies that has changed too, or else itself."""
        if name in self.changed or name not in self.menus.entries:
            return name
        for condition in self.menus.entries[name].conditions:
            for other in names_in(condition):
                differs = _value(self.wanted, other) != _value(self.actual, other)
                if differs and other not in seen:
                    return self._cause(other, seen | {name, other})
        return name

    def _reason(self, name: str, cause: str) -> str:
        if name not in self.menus.entries:
            return "this source has no such option"
        if cause != name:
            before, after = _value(self.wanted, cause), _value(self.actual, cause)
            why = f", for {self.changed[cause].origin}" if cause in self.changed else ""
            return f"it depends on {cause}, which went from {before} to {after}{why}"
        if name in self.actual:
            return f"Kconfig made it {self.actual[name].value}, by a choice, a range or a select"
        conditions = dict.fromkeys(self.menus.entries[name].conditions)
        return f"it needs {', and '.join(conditions) or 'an option that shows it'}"

    def losses(self, accepted: Collection[str]) -> Iterator[Loss]:
        """Leaves out the changes, and what has gone with one that has an `accepted` origin."""
        for name, option in self.wanted.items():
            entry = self.menus.entries.get(name)
            chosen = entry.asked if entry else not _COMPUTED.match(name)
            if not chosen or name in self.changed or not self._is_lost(name):
                continue
            cause = self._cause(name)
            if cause in self.changed and self.changed[cause].origin in accepted:
                continue
            hardening = _HARDENING.fullmatch(name) or (entry and entry.file.startswith("security/"))
            is_switch = option.value in ("y", "m") and not name.endswith("_NONE")
            setting = f"{name}={option.value}"
            yield Loss(setting, self._reason(name, cause), bool(hardening) and is_switch)


def report(losses: Collection[Loss]) -> None:
    if weakening := [str(loss) for loss in losses if loss.hardening]:
        raise AdelieError(
            "The kernel would lose hardening that this configuration has:",
            "Provide what each one needs. To do without one, add '# CONFIG_NAME is not set' to "
            "EXTRA_KCONFIG in config.py.",
            excerpt="\n".join(weakening),
        )
    if losses:
        lines = "".join(f"\n  {loss}" for loss in losses)
        progress.note(f"These options of the configuration do not survive:{lines}")
