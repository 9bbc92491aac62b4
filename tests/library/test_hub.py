"""Downloads, from a server of the test's own, and `hubconf.py`."""

import hashlib
import http.server
import io
import threading

import pytest

import rtensor as rt
from rtensor import hub


@pytest.fixture
def served(monkeypatch, tmp_path):
    rt.save({"w": rt.ones(2)}, file := io.BytesIO())
    body, requests = file.getvalue(), []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:10] if "cut" in self.path else body)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}", hashlib.sha256(body).hexdigest()[:8], requests
        server.shutdown()


def test_weights_are_fetched_once_and_checked_each_time(served, tmp_path):
    url, digits, requests = served
    for load in hub.load_state_dict_from_url, rt.utils.model_zoo.load_url:
        assert load(f"{url}/m-{digits}.pt", check_hash=True)["w"].tolist() == [1, 1]
    assert len(requests) == 1 and hub.get_dir() == str(tmp_path / "hub")
    rt.save({}, tmp_path / f"hub/checkpoints/m-{digits}.pt")
    with pytest.raises(RuntimeError, match="invalid hash"):
        hub.load_state_dict_from_url(f"{url}/m-{digits}.pt", check_hash=True)


@pytest.mark.parametrize(("name", "prefix"), [("cut", None), ("whole", "00000000")])
def test_a_bad_download_leaves_the_file(served, tmp_path, name, prefix):
    (path := tmp_path / "kept").write_text("old")
    with pytest.raises(RuntimeError, match="expected"):
        hub.download_url_to_file(f"{served[0]}/{name}", path, prefix)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_a_local_folder(tmp_path, monkeypatch):
    (tmp_path / "hubconf.py").write_text("def double(n):\n    'Twice n.'\n    return 2 * n\n")
    assert hub.list(tmp_path) == ["double"] and hub.help(tmp_path, "double") == "Twice n."
    assert hub.load(tmp_path, "double", n=2, source="local") == 4
    with pytest.raises(ValueError, match="source='local'"):
        hub.load(tmp_path, "double")
    monkeypatch.setattr(hub, "_chosen_dir", None)
    hub.set_dir(tmp_path)
    assert hub.get_dir() == str(tmp_path)
