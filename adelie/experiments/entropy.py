# SPDX-License-Identifier: GPL-2.0-only
"""How many bits of a series of addresses vary."""

import itertools
import math
from collections.abc import Sequence


def _bits(values: Sequence[int], width: int) -> float:
    shares = (sum(value >> bit & 1 for value in values) / len(values) for bit in range(width))
    return sum(-p * math.log2(p) - (1 - p) * math.log2(1 - p) for p in shares if 0 < p < 1)


def entropy(addresses: Sequence[int]) -> float:
    """The sum of each bit's entropy, in the addresses or in the steps between them if less.

    Bits that depend on each other would count twice. The steps expose the usual such case, an
    allocator that goes through its range in order.
    """
    lowest = min(addresses)
    offsets = [address - lowest for address in addresses]
    width = max(offsets).bit_length()
    steps = [(later - earlier) % (1 << width) for earlier, later in itertools.pairwise(offsets)]
    return min(_bits(offsets, width), _bits(steps, width))
