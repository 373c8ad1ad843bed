"""A loopback web server, and archives for it to serve."""

import hashlib
import io
import os
import ssl
import tarfile
import threading
import zipfile
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch
from urllib.parse import unquote

import trustme

from fibbench.sources import transfer

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 113943\n"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, unquote(self.path).lstrip("/")
        server.requested.append(name)
        fault = server.faults[name].pop(0) if server.faults.get(name) else None
        body = server.files.get(name)
        if body is None or isinstance(fault, int):
            self.send_error(fault or 404)
            return
        validator = hashlib.sha256(body).hexdigest()[:16]
        unchanged = self.headers.get("If-Range", validator) == validator or not server.honours_if_range
        start = 0
        if "Range" in self.headers and server.honours_range and unchanged:
            start = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
        server.offsets.append(start)
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        if server.validator_header:
            self.send_header(server.validator_header, validator)
        self.send_header("Content-Length", str(len(body) - start))
        self.end_headers()
        end = len(body) // 2 if name in server.broken else fault.stop if fault else None
        with suppress(OSError):  # The client may hang up after the headers.
            self.wfile.write(body[start:end])

    def log_message(self, *_):
        pass


@contextmanager
def file_server(tls=None):
    """Serves `.files` (name to bytes) at `.url`, and lets downloads retry without a pause.

    A name in `.broken` never gets past half way. `.faults[name]` spoils the next requests, one each: with an
    HTTP status, or with a slice at whose end the connection breaks. `.offsets` are where responses began.
    """
    no_pauses = patch.object(transfer, "_PAUSES_SECONDS", (0,) * len(transfer._PAUSES_SECONDS))
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server, no_pauses:
        server.files, server.broken, server.faults, server.requested, server.offsets = {}, set(), {}, [], []
        server.validator_header, server.honours_range, server.honours_if_range = "ETag", True, True
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


@contextmanager
def https_file_server(*, whole_chain):
    """A `file_server` whose root is trusted. Without `whole_chain` it sends no intermediate certificate."""
    root = trustme.CA()
    issued = root.create_child_ca().issue_cert("127.0.0.1")
    chain = issued.cert_chain_pems if whole_chain else issued.cert_chain_pems[:1]
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with trustme.Blob(b"".join(pem.bytes() for pem in [issued.private_key_pem, *chain])).tempfile() as path:
        tls.load_cert_chain(path)
    with (
        root.cert_pem.tempfile() as trusted,
        patch.dict(os.environ, REQUESTS_CA_BUNDLE=trusted),
        file_server(tls) as server,
    ):
        yield server


def zip_of(files, compression=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tar_of(files, links=None, link_type=tarfile.SYMTYPE, compression="gz"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as archive:
        for name, target in (links or {}).items():
            member = tarfile.TarInfo(name)
            member.type, member.linkname = link_type, str(target)
            archive.addfile(member)
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def files_in(folder):
    """The files that a download left, without its lock."""
    return sorted(
        p.relative_to(folder).as_posix() for p in folder.rglob("*") if not p.is_dir() and p.name != "lock"
    )
