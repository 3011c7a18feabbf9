import base64
import hashlib
import itertools
import json
import re
import ssl
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

from tests.support.wheels import build_sdist, build_wheel


class Index:
    """A package index on the loopback interface, which remembers what it was asked."""

    def __init__(self, folder):
        self.folder = folder
        self.files = {}  # name -> {file name: upload date}
        self.pythons = {}  # file name -> its Requires-Python
        self.prefix = ""  # what every path starts with, such as a token
        self.requests = []
        self.unknown_status = 404  # PyTorch's index answers 403
        self.ranges = True
        self.credentials = None  # "user:password"
        self.cut_off = set()  # names whose whole-file downloads die half way
        self.yanked = {}  # the name of a package or of a file -> the reason
        self.fault = lambda path: None  # returns (status, body, headers) to answer with, or None
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"index": self}))
        self.url = f"http://127.0.0.1:{self.server.server_port}/simple"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def add(self, name, version, requires=(), date="2026-01-01", sdist=False, **more):
        path = (build_sdist if sdist else build_wheel)(self.folder / name, name, version, requires, **more)
        self.files.setdefault(name, {})[path.name] = date
        self.pythons[path.name] = more.get("python")
        return path

    @property
    def asked_about(self):
        return {path.split("/")[2] for path in self.requests}

    def fail(self, status, body=b"", headers=None, times=None, under="/"):
        """Answer so, always or a number of times, for every path that starts with `under`."""
        left = itertools.repeat(True) if times is None else iter([True] * times)
        reply = (status, body, headers)
        self.fault = lambda path: reply if path.startswith(under) and next(left, False) else None

    def use_tls(self):
        """Serve HTTPS, with a certificate that nobody has signed."""
        key, certificate = self.folder.with_suffix(".key"), self.folder.with_suffix(".pem")
        new = [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:prime256v1",
            "-nodes",
        ]
        files = [
            "-subj",
            "/CN=index",
            "-addext",
            "subjectAltName=IP:127.0.0.1",
            "-keyout",
            key,
            "-out",
            certificate,
        ]
        subprocess.run([*new, *files], check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        accept = self.server.get_request

        def accept_tls():
            connection, address = accept()
            return context.wrap_socket(connection, server_side=True), address

        self.server.get_request = accept_tls
        self.url = self.url.replace("http:", "https:")

    def stop(self):
        self.server.shutdown()
        self.server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        index = self.index
        index.requests.append(self.path)
        if fault := index.fault(self.path):
            return self.reply(*fault)
        _, area, name, file = [*unquote(self.path).removeprefix(index.prefix).split("/"), "", ""][:4]
        expected = index.credentials and "Basic " + base64.b64encode(index.credentials.encode()).decode()
        if expected and self.headers.get("Authorization") != expected:
            return self.reply(401)
        if name not in index.files or (area == "files" and file not in index.files[name]):
            return self.reply(index.unknown_status)
        if area == "simple":
            return self.reply(200, self.page(name), {"Content-Type": "application/vnd.pypi.simple.v1+json"})
        data = (index.folder / name / file).read_bytes()
        headers = {"Accept-Ranges": "bytes"} if index.ranges else {}
        if index.ranges and (span := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))):
            start = int(span[1]) if span[1] else max(len(data) - int(span[2]), 0)
            part = data[start : int(span[2]) + 1 if span[1] and span[2] else None]
            headers["Content-Range"] = f"bytes {start}-{start + len(part) - 1}/{len(data)}"
            return self.reply(206, part, headers)
        return self.reply(200, data, headers, cut=name in index.cut_off)

    do_HEAD = do_GET

    def page(self, name):
        files = []
        for file, date in self.index.files[name].items():
            data = (self.index.folder / name / file).read_bytes()
            hashes = {"sha256": hashlib.sha256(data).hexdigest()}
            details = {
                "hashes": hashes,
                "size": len(data),
                "requires-python": self.index.pythons.get(file),
                "yanked": self.index.yanked.get(file) or self.index.yanked.get(name, False),
            }
            if date:
                details["upload-time"] = f"{date}T00:00:00Z"
            url = f"{self.index.prefix}/files/{name}/{quote(file)}"
            files.append({"filename": file, "url": url, **details})
        return json.dumps({"meta": {"api-version": "1.1"}, "name": name, "files": files}).encode()

    def reply(self, status, body=b"", headers=None, cut=False):
        self.send_response(status)
        for key, value in {
            "Content-Length": len(body),
            "Cache-Control": "no-cache",
            **(headers or {}),
        }.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command == "GET":
            with suppress(ConnectionError):  # a client may need only the headers
                self.wfile.write(body[: len(body) // 2] if cut else body)
