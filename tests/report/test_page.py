# SPDX-License-Identifier: GPL-2.0-only
"""The report, as Chromium sees it."""

import html
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from adelie.report.claims import read_claims
from adelie.report.plot import run_plot
from adelie.results import store

pytestmark = pytest.mark.browser

MARKUP = '</pre></p><b class="stray">&amp; {{ 1 + 1 }}</b><script>document.title = "ran"</script>'
PROBE = """<script>addEventListener("load", () => {
    const all = (selector, read) => [...document.querySelectorAll(selector)].map(read);
    document.body.dataset.seen = JSON.stringify({
        title: document.title,
        strays: all(".stray", e => e.tagName),
        note: all("#note", e => e.textContent),
        failures: all("#failures li", e => e.textContent),
        verdicts: Object.fromEntries(
            all(".claims tbody", e => [e.id, e.querySelector(".verdict").textContent])),
        images: all("img", e => e.naturalWidth),
        links: all("[href], [src]", e => e.getAttribute("href") ?? e.src.slice(0, 14)),
        ids: all("[id]", e => "#" + e.id),
        overflow: document.documentElement.scrollWidth > innerWidth,
    });
})</script>"""


def open_in_browser(page, width):
    # Without its policy, so that escaping alone has to keep markup out, and the probe can run.
    text = re.sub(r'<meta http-equiv="Content-Security-Policy".*>', "", page.read_text())
    Path("alone").mkdir(exist_ok=True)
    Path("alone/page.html").write_text(text + PROBE)
    options = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync
        --disable-background-networking --disable-component-update --user-data-dir=profile"""
    command = ["chromium", *options.split(), "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    command += [
        f"--window-size={width},900",
        "--dump-dom",
        Path("alone/page.html").resolve().as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search(r'<body data-seen="([^"]*)"', dom)[1]))


@pytest.mark.parametrize("width", [500, 1400])
def test_the_page_stands_alone_and_text_stays_text(run_bench, width):
    run = run_bench("APACHE", "IOCTL", note=MARKUP, model=True)
    run.samples[0].values, run.samples[0].error = {}, MARKUP
    run.plans[0].title = run.plans[0].series[0].variants[-1].label = run.boots[0].host_cpu = MARKUP
    store.save(Path(), run)
    run_plot(Path(), None)

    seen = open_in_browser(Path("plots/report.html"), width)
    assert (seen["title"], seen["strays"]) == ("The papers' claims on this machine", [])
    assert seen["note"] == [MARKUP]
    assert seen["failures"] == [f"{run.samples[0].key}: {MARKUP}"]
    assert list(seen["verdicts"]) == [f"claim-{claim.id}" for claim in read_claims()]
    assert seen["verdicts"]["claim-ioctl-wrappers"] == "holds"
    assert seen["verdicts"]["claim-xen"] == "not tested"
    assert len(seen["images"]) == 7
    assert min(seen["images"]) > 1000
    assert set(seen["links"]) <= {"data:image/png", *seen["ids"]}
    assert not seen["overflow"]
