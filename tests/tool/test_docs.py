# SPDX-License-Identifier: GPL-2.0-only
"""The manual's links and the paths that it and the error messages name."""

import re

import pytest

from adelie.core.paths import data_root

ROOT = data_root()
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("artifact/*.md"), *ROOT.glob("docs/**/*.md")])
FOLDERS = "adelie/defences|artifact|docs|kernel-src|scripts/reference|tests|vms"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_paths_lead_somewhere(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
    if page.name not in ("CHANGELOG.md", "CONTRIBUTING.md"):  # They name files to come or gone.
        named = re.findall(rf"`((?:{FOLDERS})/[a-z0-9_./-]*)`", text)
        assert [path for path in named if not (ROOT / path).exists()] == []


def test_messages_name_pages_that_exist():
    source = "".join(file.read_text() for file in ROOT.glob("adelie/**/*.py"))
    named = set(re.findall(r"docs/[\w/-]+\.md", source))
    assert named
    assert [path for path in named if not (ROOT / path).exists()] == []
