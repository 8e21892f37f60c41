# SPDX-License-Identifier: GPL-2.0-only
"""The crypto self-tests: each module's as it loads, and then tcrypt's of each algorithm."""

import re
from pathlib import Path

from adelie.build.kernel import Kernel
from adelie.core import cache
from adelie.defences.adelie.suites.suite import FAIL, PASS, SKIP, Suite

_FIRST_BENCHMARK = 200
_MODE = re.compile(r"case (\d+):\s+ret = min\(ret, tcrypt_test\(\"([^\"]+)\"\)\);")
_MODULE = re.compile(r"^kernel/(?:arch/x86/)?crypto/(?!tcrypt)([\w-]+)\.ko", re.MULTILINE)
# The tests run in threads of their own, after modprobe has returned.
_LOAD = """modprobe {0} || exit 4
while grep -q larval /proc/crypto; do sleep 0.1; done
awk '$1 == "module" {{ ours = $3 == "{0}" }} ours && $1 == "selftest"' /proc/crypto"""


def judge(status: int, output: str) -> str:
    if "Resource temporarily unavailable" in output:
        return PASS  # tcrypt says so that it need not be unloaded.
    results = re.findall(r"^selftest +: (\w+)", output, re.MULTILINE)
    if results:
        # How many instances a template has varies from boot to boot.
        failed = len(results) - results.count("passed")
        return f"{FAIL}, in {failed} algorithms" if failed else PASS
    return SKIP if status in (0, 4) or "Unknown symbol" in output else FAIL


def make(source: Path, vanilla: Kernel) -> Suite:
    order = (vanilla.folder / "lib/modules" / vanilla.release / "modules.order").read_text()
    names = [name.replace("-", "_") for name in _MODULE.findall(order)]
    tests = {f"load/{name}": _LOAD.format(name) for name in names}
    for mode, algorithm in _MODE.findall((source / "crypto/tcrypt.c").read_text()):
        if int(mode) < _FIRST_BENCHMARK:
            tests[f"tcrypt/{algorithm}"] = f"modprobe tcrypt mode={mode}"
    # So that tcrypt finds the same drivers after any boot, and finds them moving
    set_up = f"modprobe -qa {' '.join(names)}; while grep -q larval /proc/crypto; do sleep 1; done"
    files = cache.entry("suites/crypto", "empty", lambda _: None, keep=1)
    return Suite("crypto", files, tests, judge, set_up)
