# SPDX-License-Identifier: GPL-2.0-only
"""Copies of the project, as a clone would have it."""

import shutil
import subprocess

from adelie.core.paths import data_root


def git(folder, *arguments, **options):
    identity = ["-c", "user.name=test", "-c", "user.email=test@invalid"]
    return subprocess.run(["git", "-C", folder, *identity, *arguments], check=True, **options)


def commit_all(folder):
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "All of it")


def copy_checkout(target):
    """The files as they are now, committed or not."""

    def litter(folder, names):
        made = {"": ["dist", "packages", "results", "suites"]}
        made["plots"] = ["*.csv", "*.html", "*.p[dn][fg]"]
        place = folder.removeprefix(str(data_root())).lstrip("/")
        patterns = [".*", "__pycache__", "target", *made.get(place, [])]
        return shutil.ignore_patterns(*patterns)(folder, names) - {".gitattributes", ".gitignore"}

    shutil.copytree(str(data_root()), target, ignore=litter)
    return target
