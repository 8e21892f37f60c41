# SPDX-License-Identifier: GPL-2.0-only
"""Fetching files over HTTP, through the proxy that the environment or the host's apt names."""

import functools
import hashlib
import re
import shutil
from pathlib import Path

import requests
from requests.adapters import HTTPAdapter, Retry

from adelie.core import process
from adelie.core.errors import AdelieError

_SILENT_SECONDS = 60
_RETRY = Retry(total=3, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503, 504))
_APT_PROXY = re.compile(r'^Acquire::(https?)::Proxy(?:::(\S+))? "(.+)";$', re.I | re.M)


class GoneError(AdelieError):
    """The server answers, and does not have the file."""


def without_passwords(text: str) -> str:
    return re.sub(r"(?<=//)[^/\s]*@", "", text)


def apt_proxies(dump: str) -> dict[str, str]:
    """From `apt-config dump`, in the form that requests takes."""
    return {
        "://".join(filter(None, [scheme, host])).lower(): "" if proxy == "DIRECT" else proxy
        for scheme, host, proxy in _APT_PROXY.findall(dump)
    }


@functools.cache
def _host_proxies() -> dict[str, str]:
    return apt_proxies(process.output("apt-config", "dump")) if shutil.which("apt-config") else {}


@functools.cache
def _session() -> requests.Session:
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=_RETRY, pool_maxsize=32))
    return session


def get(url: str) -> bytes:
    shown = without_passwords(url)
    next_step = "Check the network and http_proxy. docs/tools.md says how to use another mirror."
    try:
        reply = _session().get(url, timeout=_SILENT_SECONDS, proxies=dict(_host_proxies()))
    except (requests.RequestException, ValueError) as error:
        excerpt = without_passwords(str(error))
        raise AdelieError(f"Cannot fetch {shown}.", next_step, excerpt=excerpt) from None
    if not reply.ok:
        kind = GoneError if reply.status_code in (404, 410) else AdelieError
        raise kind(f"Cannot fetch {shown}: the server says {reply.status_code}.", next_step)
    return reply.content


def get_checked(url: str, sha256: str) -> bytes:
    content = get(url)
    if hashlib.sha256(content).hexdigest() != sha256:
        raise AdelieError(
            f"{without_passwords(url)} does not have the hash that it should have.",
            "The mirror may be in the middle of an update. Try again later, or use another.",
        )
    return content


def has_hash(path: Path, sha256: str) -> bool:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == sha256
