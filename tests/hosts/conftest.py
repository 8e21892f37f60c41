# SPDX-License-Identifier: GPL-2.0-only
"""A Debian mirror on loopback, with a key of its own, and a project that trusts that key."""

import hashlib
import io
import lzma
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pysequoia
import pytest

from adelie.core import inputs, paths
from adelie.tools import download, mirror, packages


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def tar_of(members):
    """Bytes are a file, and text is the target of a symbolic link."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:xz") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
            elif content is None:
                member.type, member.mode = tarfile.DIRTYPE, 0o755
            else:
                member.size = len(content)
            tar.addfile(member, io.BytesIO(content) if member.size else None)
    return packed.getvalue()


@pytest.fixture(scope="session")
def deb():
    def build(members):
        parts = {"debian-binary": b"2.0\n", "control.tar.xz": tar_of({"./control": b""})}
        return b"!<arch>\n" + b"".join(
            f"{name:16}{0:<12}{0:<6}{0:<6}{644:<8}{len(data):<10}`\n".encode()
            + data
            + b"\n" * (len(data) % 2)
            for name, data in (parts | {"data.tar.xz": tar_of(members)}).items()
        )

    return build


class Mirror:
    def __init__(self, project, deb):
        self.project, self.deb = project, deb
        self.key = pysequoia.Tsk.generate("archive@invalid")
        self.files, self.requests = {}, []
        (project / "vms").mkdir(parents=True)
        (project / "vms/debian-keys.asc").write_text(str(self.key.extract_certificate()))
        (project / "vms/packages.toml").write_text('[trial]\npackages = ["tool"]\n')

    def publish(self, suite, versions, key=None, **fields):
        """`tool` depends on every other package in `versions`."""
        paragraphs = []
        for name, version in versions.items():
            path = f"pool/{name}_{version}.deb"
            self.files[path] = self.deb({f"./{name}": version.encode()})
            needs = ", ".join(sorted(versions.keys() - {name})) if name == "tool" else ""
            paragraphs.append(
                f"Package: {name}\nVersion: {version}\nDepends: {needs}\nFilename: {path}\n"
                f"SHA256: {sha256(self.files[path])}\n"
            )
        index = lzma.compress("\n".join(paragraphs).encode())
        self.files[f"dists/{suite}/{mirror.BINARIES}"] = index
        release = "".join(f"{k}: {v}\n" for k, v in ({"Codename": suite} | fields).items())
        release += f"SHA256:\n {sha256(index)} {len(index)} {mirror.BINARIES}\n"
        self.files[f"dists/{suite}/InRelease"] = pysequoia.sign(
            (key or self.key).signer(), release.encode(), mode=pysequoia.SignatureMode.CLEAR
        )
        packages._index.cache_clear()


@pytest.fixture
def debian(tmp_path, monkeypatch, deb):
    served = Mirror(tmp_path / "project", deb)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            served.requests.append((self.path, dict(self.headers)))
            content = served.files.get(urlsplit(self.path).path.lstrip("/"))
            self.send_response(404 if content is None else 200)
            self.end_headers()
            self.wfile.write(content or b"")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        served.place = f"127.0.0.1:{server.server_port}"
        for name in ("ADELIE_MIRROR", "ADELIE_SECURITY_MIRROR"):
            monkeypatch.setenv(name, f"http://builder:s3cr3t@{served.place}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(download, "_host_proxies", dict)
        monkeypatch.setattr(paths, "data_root", lambda: served.project)
        monkeypatch.setattr(inputs, "_used", set())
        for suite in mirror.SUITES:
            served.publish(suite, {})
        served.publish("trixie", {"tool": "1.0", "library": "2.0"})
        yield served
        server.shutdown()
    packages._index.cache_clear()
