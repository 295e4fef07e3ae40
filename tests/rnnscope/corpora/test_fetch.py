"""Downloads, against a server on loopback."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from rnnscope.corpora import load_labelled
from rnnscope.corpora.named import public

FILES = {
    "TREC.train.all": b"0 what is it ?\n1 who is it ?\n" * 200,
    "TREC.test.all": b"0 what was it ?\n",
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        file = self.path.rpartition("/")[2]
        content, fault = FILES[file], self.server.faults.pop(file, None)
        self.send_response(404 if fault == "missing" else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        faulty = {"corrupt": content.upper(), "interrupted": content[: len(content) // 2]}
        self.wfile.write(faulty.get(fault, content))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Pin the set trec to FILES on a local server, with an empty cache."""
    with HTTPServer(("127.0.0.1", 0), Handler) as local:
        local.requests, local.faults = [], {}
        local.address = f"http://127.0.0.1:{local.server_port}"
        local.folder = tmp_path / "cache" / "data" / "trec"
        pins = [
            public.Source(
                file, len(content), hashlib.sha256(content).hexdigest(), f"{local.address}/{file}"
            )
            for file, content in FILES.items()
        ]
        monkeypatch.setattr(public, "sources", lambda name: pins)
        monkeypatch.setenv("RNNSCOPE_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for variable in ("RNNSCOPE_OFFLINE", "RNNSCOPE_MIRROR"):
            monkeypatch.delenv(variable, raising=False)
        threading.Thread(target=local.serve_forever, args=(0.01,), daemon=True).start()
        yield local
        local.shutdown()


def stored(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_set_is_downloaded_once(server, cli):
    assert cli("data", "fetch", "trec", "--json").json["downloaded"]
    assert stored(server.folder) == FILES
    assert not cli("data", "fetch", "trec", "--json").json["downloaded"]
    assert len(load_labelled("trec")) == 401
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("corrupt", "pinned SHA-256"), ("interrupted", "could not download"), ("missing", "HTTP 404")],
)
def test_a_failed_download_leaves_nothing_and_resumes(server, cli, fault, cause):
    server.faults["TREC.test.all"] = fault
    failed = cli("data", "fetch", "trec")
    assert failed.status == 1
    assert cause in failed.err
    assert list(stored(server.folder)) == ["TREC.train.all"]
    assert cli("data", "fetch", "trec").status == 0
    assert stored(server.folder) == FILES
    assert server.requests.count("/TREC.train.all") == 1


def test_a_damaged_cache_is_replaced(server):
    whole = load_labelled("trec")
    (server.folder / "TREC.test.all").write_bytes(FILES["TREC.test.all"].upper())
    assert load_labelled("trec") == whole


def test_the_users_folder_comes_first(server, tmp_path, monkeypatch):
    (tmp_path / "trec").mkdir()
    for file in FILES:
        (tmp_path / "trec" / file).write_text("0 mine\n")
    monkeypatch.setenv("RNNSCOPE_DATA", str(tmp_path))
    assert load_labelled("trec").texts == ("mine", "mine")
    assert not server.requests


def test_a_mirror_replaces_the_pinned_address(server, monkeypatch):
    monkeypatch.setenv("RNNSCOPE_MIRROR", f"{server.address}/mirror/")
    load_labelled("trec")
    assert server.requests == [f"/mirror/trec/{file}" for file in FILES]


def test_offline_asks_nobody(server, cli, monkeypatch):
    monkeypatch.setenv("RNNSCOPE_OFFLINE", "1")
    refused = cli("data", "fetch", "trec")
    assert refused.status == 2
    assert "RNNSCOPE_DATA" in refused.err
    assert not server.requests
