# SPDX-License-Identifier: GPL-2.0-only
"""Runs that the first release stored, with the summaries that it made of them."""

import json
import lzma
from pathlib import Path

import pandas as pd
import pytest

from adelie.figures.export import write_csv
from adelie.figures.summary import summarize
from adelie.results import store

RELEASED = Path(__file__).with_name("released")


def holds(now, then):
    """Whether all of `then` is in `now`, which may have more fields."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize("name", ["adelie", "flare", "split", "shuffler"])
def test_a_run_opens_whole_and_gives_the_same_numbers(tmp_path, name):
    stored = lzma.decompress((RELEASED / f"{name}.json.xz").read_bytes())
    (tmp_path / "run.json").write_bytes(stored)
    run = store.load(tmp_path)
    assert holds(json.loads(run.model_dump_json()), json.loads(stored))

    write_csv(run, summarize(run), tmp_path)
    then = pd.read_csv(RELEASED / f"{name}-summary.csv.xz")
    # That release let the interval of a positive quantity go below zero.
    then["mean_low"] = then["mean_low"].clip(lower=0)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "summary.csv"), then, rtol=1e-9)
