"""A Hugging Face hub on loopback. As on the real one, a file in LFS comes from a second server."""

import hashlib
import json
import ssl
import subprocess
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

ROOT = Path(__file__).resolve().parents[2]
PAGE_SIZE = 4


def git_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def entry_of(name: str, content: bytes) -> dict:
    entry = {"type": "file", "path": name, "size": len(content), "oid": git_id(content)}
    if name.endswith((".safetensors", ".bin")):
        sha256 = hashlib.sha256(content).hexdigest()
        entry |= {
            "oid": git_id(sha256.encode()),
            "lfs": {"oid": sha256, "size": len(content), "pointerSize": 1},
        }
    return entry


@dataclass
class Request:
    server: str  # "hub" or "storage"
    path: str
    headers: dict


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status: int, body: bytes = b"", sent: int | None = None, **headers) -> None:
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[:sent])

    def do_GET(self):
        hub = self.server.hub
        hub.requests.append(Request(self.server.role, self.path, dict(self.headers)))
        if hub.intercept is None or not hub.intercept(self):
            self.serve(hub)

    def do_HEAD(self):
        self.do_GET()

    def serve(self, hub) -> None:
        url = urlsplit(self.path)
        is_api = url.path.startswith("/api/models/")
        org, name, route, revision, *rest = map(unquote, url.path.removeprefix("/api/models")[1:].split("/"))
        repository = f"{org}/{name}"
        is_allowed = self.headers["Authorization"] == f"Bearer {hub.token}" or self.server.role == "storage"
        if repository not in hub.refs or (hub.access == "private" and not is_allowed):
            return self.answer(401, b"{}", X_Error_Code="RepoNotFound")
        commit = hub.refs[repository].get(revision, revision)
        if commit not in hub.commits:
            return self.answer(404, b"{}", X_Error_Code="RevisionNotFound")
        if route == "revision":
            return self.answer(200, json.dumps({"id": repository, "sha": commit}).encode())
        if is_api:
            return self.list_files(hub, commit, url)
        if hub.access == "gated" and not is_allowed:
            return self.answer(401, b"{}", X_Error_Code="GatedRepo")
        return self.send_file(hub, commit, "/".join(rest))

    def list_files(self, hub, commit: str, url) -> None:
        entries = [{"type": "directory", "path": "onnx", "size": 0, "oid": "0" * 40}]
        entries += [entry_of(*file) for file in hub.commits[commit].items()] + hub.extra_entries
        start = int(parse_qs(url.query).get("cursor", [0])[0])
        end = start + PAGE_SIZE
        link = {"Link": f'<{hub.link_host}{url.path}?cursor={end}>; rel="next"'} if end < len(entries) else {}
        self.answer(200, json.dumps(entries[start:end]).encode(), **link)

    def send_file(self, hub, commit: str, name: str) -> None:
        if name not in hub.commits[commit]:
            return self.answer(404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
        content = hub.commits[commit][name]
        entry = entry_of(name, content)
        if "lfs" in entry and self.server.role == "hub":
            facts = {
                "X_Repo_Commit": commit,
                "X_Linked_Etag": entry["lfs"]["oid"],
                "X_Linked_Size": len(content),
            }
            return self.answer(302, Location=hub.storage_url + urlsplit(self.path).path, **facts)
        headers = {"X_Repo_Commit": commit, "ETag": entry.get("lfs", entry)["oid"]}
        if self.headers["Range"] and hub.takes_ranges:
            start = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
            headers["Content_Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
            return self.answer(206, content[start:], hub.most_bytes, **headers)
        return self.answer(200, content, hub.most_bytes, **headers)


class MockHub:
    token = "hf_mockSecretOfTheTests"

    def __init__(self, home: Path):
        self.home = home
        self.refs: dict[str, dict[str, str]] = {}
        self.commits: dict[str, dict[str, bytes]] = {}
        self.requests: list[Request] = []
        self.access = "public"  # Or "private", or "gated".
        self.extra_entries: list[dict] = []
        self.takes_ranges = True
        self.most_bytes = None  # After so many of a file, the connection breaks.
        self.intercept = None  # Gets the handler, and returns whether it has dealt with the request.
        self.servers: list[ThreadingHTTPServer] = []
        self.url = self.link_host = self.start("hub")
        self.storage_url = self.start("storage")

    def start(self, role: str, context: ssl.SSLContext | None = None) -> str:
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub, server.role = self, role
        server.handle_error = lambda *_: None  # Tests break connections on purpose.
        if context is not None:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.servers.append(server)
        return f"{'https' if context else 'http'}://127.0.0.1:{server.server_port}"

    def use_https(self, *roles: str) -> Path:
        """Returns the certificate, which nobody trusts."""
        certificate, key = self.home.parent / "hub.pem", self.home.parent / "hub.key"
        command = [
            ROOT / ".env/build/bin/openssl",
            "req",
            "-x509",
            "-newkey",
            "ed25519",
            "-nodes",
            "-subj=/CN=mock",
        ]
        command += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
        subprocess.run(command, check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        for role in roles:
            setattr(self, "url" if role == "hub" else "storage_url", self.start(role, context))
        return certificate

    def publish(self, repository: str, folder: Path, revision: str = "main", more: dict | None = None) -> str:
        """Returns the commit."""
        files = {
            str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()
        }
        files = dict(sorted((files | (more or {})).items()))
        commit = git_id(repr(files).encode())
        self.commits[commit] = files
        self.refs.setdefault(repository, {})[revision] = commit
        return commit

    def downloads(self) -> list[str]:
        """The files asked for since the last call."""
        paths = [request.path for request in self.requests if request.server == "hub"]
        self.requests.clear()
        return sorted(path.split("/", 5)[5] for path in paths if "/resolve/" in path)

    def folder(self, repository: str) -> Path:
        return self.home / "hub" / f"models--{repository.replace('/', '--')}"
