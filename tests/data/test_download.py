import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from riskdiff.data.download import locate
from riskdiff.errors import InputError

CONTENT = b"1,2,3\n"
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.delenv("RISKDIFF_DATA", raising=False)
    monkeypatch.setenv("RISKDIFF_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "cache"


@pytest.fixture
def published(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/t.data").write_bytes(CONTENT)
    return tmp_path / "site/t.data"


@pytest.fixture
def url(published):
    handler = partial(SimpleHTTPRequestHandler, directory=published.parent)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}/t.data"
        server.shutdown()


def test_downloads_once(url, published):
    first = locate(None, "uci/t.data", url, SHA256)
    published.unlink()
    assert locate(None, "uci/t.data", url, SHA256) == first
    assert first.read_bytes() == CONTENT


def test_a_damaged_cache_is_downloaded_again(url):
    locate(None, "uci/t.data", url, SHA256).write_bytes(b"damaged")
    assert locate(None, "uci/t.data", url, SHA256).read_bytes() == CONTENT


def test_a_wrong_hash_leaves_nothing(url, published, cache):
    published.write_bytes(b"something else")
    with pytest.raises(InputError, match="sha256"):
        locate(None, "uci/t.data", url, SHA256)
    assert not [path for path in cache.rglob("*") if path.is_file()]


def test_a_failed_download_says_what_to_put_where(url, published):
    published.unlink()
    with pytest.raises(InputError, match=r"could not be downloaded.*RISKDIFF_DATA/uci/t\.data"):
        locate(None, "uci/t.data", url, SHA256)


def test_root_comes_before_the_environment_and_both_before_a_download(tmp_path, monkeypatch, url):
    for folder in ("mine", "common"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "t.data").write_text(folder)
    monkeypatch.setenv("RISKDIFF_DATA", str(tmp_path / "common"))
    assert locate(str(tmp_path / "mine"), "t.data", url, SHA256).read_text() == "mine"
    assert locate(None, "t.data", url, SHA256).read_text() == "common"


def test_a_mistyped_root_is_not_covered_up_by_a_download(tmp_path, url):
    with pytest.raises(InputError, match=r"typo/t\.data"):
        locate(str(tmp_path / "typo"), "t.data", url, SHA256)
