import hashlib
import io
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from dgbench.harness.core import InputError
from dgbench.harness.readers.downloads import download

BY_HAND = "Put it there yourself."
CHECKSUM = f"md5:{hashlib.md5(b'content').hexdigest()}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        body = self.server.files.get(self.path)
        if body is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", len(body) + 9 * self.path.startswith("/cut"))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.asked = {"/a.bin": b"content"}, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def visible(folder):
    return sorted(path.name for path in folder.iterdir() if path.suffix != ".lock")


def archive(suffix, name):
    buffer = io.BytesIO()
    if suffix == "zip":
        with zipfile.ZipFile(buffer, "w") as zipped:
            zipped.writestr(name, b"content")
    else:
        with tarfile.open(fileobj=buffer, mode="w:gz") as tarred:
            member = tarfile.TarInfo(name)
            member.size = 7
            tarred.addfile(member, io.BytesIO(b"content"))
    return buffer.getvalue()


def test_many_callers_download_once_from_the_first_live_mirror(server, tmp_path):
    urls = [f"{server.url}/dead/a.bin", f"{server.url}/a.bin"]
    with ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(download, urls, CHECKSUM, tmp_path, by_hand=BY_HAND) for _ in range(4)]
    assert {job.result().read_bytes() for job in jobs} == {b"content"}
    assert server.asked == ["/dead/a.bin", "/a.bin"]


def test_a_file_put_there_by_hand_needs_no_checksum(server, tmp_path):
    (tmp_path / "a.bin").write_bytes(b"compressed anew")
    file = download([f"{server.url}/a.bin"], CHECKSUM, tmp_path, by_hand=BY_HAND)
    assert file.read_bytes() == b"compressed anew" and server.asked == []


@pytest.mark.parametrize(
    ("path", "body", "checksum", "reason"),
    [
        ("/b.zip", None, None, "404"),
        ("/b.zip", b"<html>", CHECKSUM, "does not match"),
        ("/cut.zip", b"content", None, "IncompleteRead"),
    ],
)
def test_a_failure_says_what_to_do_and_leaves_nothing(
    server, tmp_path, path, body, checksum, reason
):
    server.files[path] = body
    with pytest.raises(InputError, match=f"(?s){reason}.*{BY_HAND}"):
        download([server.url + path], checksum, tmp_path, unpack=True, by_hand=BY_HAND)
    assert visible(tmp_path) == []


def test_a_web_page_is_not_taken_for_an_archive(server, tmp_path):
    server.files["/b.zip"] = b"<html>"
    with pytest.raises(InputError, match=r"Delete .*b\.zip"):
        download([f"{server.url}/b.zip"], None, tmp_path, unpack=True, by_hand=BY_HAND)


@pytest.mark.parametrize("suffix", ["zip", "tar.gz"])
def test_an_archive_is_unpacked_once_and_again_if_its_files_go(server, tmp_path, suffix):
    server.files[f"/a.{suffix}"] = archive(suffix, "set/x.txt")

    def fetch():
        download([f"{server.url}/a.{suffix}"], None, tmp_path, unpack=True, by_hand="")
        return tmp_path / "set" / "x.txt"

    fetch().write_bytes(b"edited")
    assert fetch().read_bytes() == b"edited"
    (tmp_path / "set").rename(tmp_path / "moved")
    assert fetch().read_bytes() == b"content" and len(server.asked) == 1


def test_an_archive_cannot_write_outside_its_folder(server, tmp_path):
    server.files["/a.tgz"] = archive("tgz", "../../x.txt")
    with pytest.raises(InputError, match="outside the destination"):
        download([f"{server.url}/a.tgz"], None, tmp_path / "data", unpack=True, by_hand=BY_HAND)
    assert not list(tmp_path.rglob("x.txt"))
