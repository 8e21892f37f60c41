# SPDX-License-Identifier: GPL-2.0-only
"""python rounds.py N: arithmetic, calls, objects, strings, JSON and exceptions, N times."""

import json
import re
import sys

Tree = dict[str, "Tree"]


def primes(limit: int) -> int:
    composite, count = bytearray(limit + 1), 0
    for n in range(2, limit + 1):
        if not composite[n]:
            count += 1
            for multiple in range(2 * n, limit + 1, n):
                composite[multiple] = 1
    return count


def tree(depth: int) -> Tree:
    return {"left": tree(depth - 1), "right": tree(depth - 1)} if depth else {}


def nodes(node: Tree) -> int:
    return 1 + nodes(node["left"]) + nodes(node["right"]) if node else 1


def words(count: int) -> int:
    text = " ".join(sorted(f"w{i * 7919 % 10007:x}" for i in range(count)))
    return len(set(re.findall(r"\w+", text)))


def failures(count: int) -> int:
    failed = 0
    for i in range(count):
        try:
            divmod(1, i % 3)
        except ZeroDivisionError:
            failed += 1
    return failed


for _ in range(int(sys.argv[1])):
    print(primes(300000), nodes(json.loads(json.dumps(tree(14)))), words(30000), failures(60000))
