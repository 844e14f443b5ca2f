"""The download, by Ensaio itself, from a server that each test starts. No other host is reached."""

import hashlib
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from labkit.errors import LabError
from labkit.workloads.tsunami import fetch_etopo

CONTENTS = b"a stand-in for the grid"


@pytest.fixture
def mirror(monkeypatch, tmp_path):
    """Takes the place of Ensaio's host. It answers with `status` and `body`, and counts."""
    registry = pytest.importorskip("ensaio._fetchers").REGISTRY
    mirror = SimpleNamespace(status=200, body=CONTENTS, requests=0)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            mirror.requests += 1
            self.send_response(mirror.status)
            self.end_headers()
            self.wfile.write(mirror.body)

    server, resolve = HTTPServer(("127.0.0.1", 0), Handler), socket.getaddrinfo
    url = f"http://127.0.0.1:{server.server_port}"

    def only_the_mirror(host, port, *rest, **options):
        assert (host, port) == server.server_address
        return resolve(host, port, *rest, **options)

    entry = {"hash": f"md5:{hashlib.md5(CONTENTS).hexdigest()}", "doi": url, "url": url}
    monkeypatch.setitem(registry["earth-topography-10arcmin.nc"], "v1", entry)
    monkeypatch.setattr(socket, "getaddrinfo", only_the_mirror)
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    monkeypatch.setenv("ENSAIO_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield mirror
    server.shutdown()
    server.server_close()


def test_the_grid_is_downloaded_once(mirror):
    assert fetch_etopo().read_bytes() == CONTENTS
    assert fetch_etopo().read_bytes() == CONTENTS
    assert mirror.requests == 1


@pytest.mark.parametrize(("status", "body", "cause"), [(503, b"", "503"), (200, b"cut", "MD5")])
def test_a_failed_download_says_why_and_keeps_nothing(mirror, tmp_path, status, body, cause):
    mirror.status, mirror.body = status, body
    with pytest.raises(LabError, match=f"could not be downloaded .*{cause}.* grid of your own"):
        fetch_etopo()
    assert not list(tmp_path.rglob("*.nc"))


def test_without_ensaio_it_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ensaio", None)
    with pytest.raises(LabError, match=r"\[etopo\]"):
        fetch_etopo()
