import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest

from lightsac.datasets.sources import download


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(download, "RETRIES", 1)
    for library in ("pooch.core", "huggingface_hub.utils._http"):
        monkeypatch.setattr(f"{library}.time", SimpleNamespace(**vars(time) | {"sleep": lambda seconds: None}))


@pytest.fixture
def serve(monkeypatch):
    """Start a loopback server that answers with `respond(request)`, and return its address."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    servers = []

    def serve(respond):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                respond(self)

            do_HEAD = do_GET

            def reply(self, status, body=b"", headers=(), cut=False):
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **dict(headers)}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                if self.command == "GET":
                    self.wfile.write(body[: len(body) // 2] if cut else body)

            def log_message(self, *_):
                pass

        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}"

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def empty_caches(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    monkeypatch.setenv("LIGHTSAC_CACHE", str(tmp_path / "cache"))
