"""A stand-in for the Hugging Face Hub on loopback, with as much of its HTTP API as the real client needs for datasets.

It stores large files by LFS, and does not speak Xet.
"""

import base64
import hashlib
import io
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

from .components import PROJECT

TOKEN = "hf_made_up_for_tests"
OWNER = "lab"
REPO = r"(?P<repo>[^/]+/[^/]+)"


class RefusalError(Exception):
    def __init__(self, status, message, code=""):
        self.answer = status, {"error": message}, {"X-Error-Message": message, "X-Error-Code": code, "Retry-After": "0"}


def is_large(name):
    return name.endswith((".mp4", ".parquet"))


def oid(name, content):
    return (
        hashlib.sha256(content) if is_large(name) else hashlib.sha1(b"blob %d\0" % len(content) + content)
    ).hexdigest()


@dataclass
class Repo:
    private: bool
    commits: dict = field(default_factory=dict)
    tags: dict = field(default_factory=dict)
    head: str = ""

    def commit(self, changes):
        """A content of None deletes."""
        files = self.commits.get(self.head, {}) | changes
        self.head = os.urandom(20).hex()
        self.commits[self.head] = {name: content for name, content in files.items() if content is not None}

    def resolve(self, revision):
        commit = self.head if revision in (None, "main") else self.tags.get(revision, revision)
        if commit not in self.commits:
            raise RefusalError(404, "Invalid rev id", "RevisionNotFound")
        return commit

    def files(self, revision="main"):
        return self.commits[self.resolve(revision)]


class Hub:
    """`before(action, **parts)` is called ahead of each request, and may raise RefusalError."""

    ROUTES = (
        ("POST", "/api/repos/create", "create"),
        ("POST", "/api/validate-yaml", "validate"),
        ("PUT", "/lfs/(?P<name>.+)", "store"),
        ("POST", rf"/datasets/{REPO}\.git/info/lfs/objects/batch", "batch"),
        ("GET|HEAD", f"/datasets/{REPO}/resolve/(?P<revision>[^/]+)/(?P<name>.+)", "download"),
        ("GET", f"/api/datasets/{REPO}(/revision/(?P<revision>.+))?", "describe"),
        ("GET", f"/api/datasets/{REPO}/refs", "refs"),
        ("GET", f"/api/datasets/{REPO}/tree/(?P<revision>[^/]+)", "tree"),
        ("PUT", f"/api/datasets/{REPO}/settings", "settings"),
        ("POST", f"/api/datasets/{REPO}/preupload/main", "preupload"),
        ("POST", f"/api/datasets/{REPO}/commit/main", "commit"),
        ("POST", f"/api/datasets/{REPO}/tag/(?P<revision>.+)", "tag"),
        ("DELETE", f"/api/datasets/{REPO}/tag/(?P<name>.+)", "untag"),
    )

    def __init__(self, home):
        self.reset()
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.hub = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.env = {
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_LEROBOT_HOME": str(home / "lerobot"),
            "HF_TOKEN_PATH": str(home / "token"),
            "HF_TOKEN": TOKEN,
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_ETAG_TIMEOUT": "60",
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HUGGING_FACE_HUB_TOKEN": "",
            "HUGGINGFACE_CO_STAGING": "0",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        self._commands = None

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        if self._commands:
            self._commands.kill()
            self._commands.communicate()
        self._server.shutdown()
        self._server.server_close()

    def reset(self):
        self.repos, self.blobs, self.received, self.served = {}, {}, [], []
        self.before = lambda action, **parts: None

    def run(self, *arguments, token=TOKEN):
        """`recorder ...` with no terminal. Commands share one process, which saves importing the client each time."""
        self._commands = self._commands or subprocess.Popen(
            [sys.executable, "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=PROJECT,
            env=os.environ | self.env,
        )
        print(json.dumps([token, *map(str, arguments)]), file=self._commands.stdin, flush=True)
        return SimpleNamespace(**json.loads(self._commands.stdout.readline()))

    def answer(self, method, path, authorization, body):
        for methods, pattern, action in self.ROUTES:
            if method in methods and (match := re.fullmatch(pattern, path)):
                parts, known = match.groupdict(), authorization == f"Bearer {TOKEN}"
                if authorization and not known:
                    raise RefusalError(401, "Invalid credentials in Authorization header")
                with self._lock:
                    self.before(action, **parts)
                    if "repo" in parts:
                        parts["repo"] = repo = self.repos.get(parts["repo"])
                        if repo is None or (not known and (repo.private or method not in ("GET", "HEAD"))):
                            raise RefusalError(404 if known else 401, "Repository not found", "RepoNotFound")
                    if action == "download":
                        return self._download(method, **parts)
                    return 200, getattr(self, f"_{action}")(body, **parts) or {}, {}
        raise RefusalError(404, f"The stand-in has no {method} {path}")

    def _create(self, body):
        asked = json.loads(body)
        name = f"{asked['organization']}/{asked['name']}"
        if asked["organization"] != OWNER:
            raise RefusalError(403, "You don't have the rights to create a dataset under this namespace")
        if name in self.repos:
            raise RefusalError(409, "You already created this dataset repo")
        self.repos[name] = Repo(private=_wants_private(asked))
        self.repos[name].commit({".gitattributes": b"*.mp4 filter=lfs\n"})
        return {"url": f"{self.url}/datasets/{name}"}

    def _validate(self, body):
        return {"errors": [], "warnings": []}

    def _settings(self, body, repo):
        repo.private = _wants_private(json.loads(body))

    def _describe(self, body, repo, revision):
        commit, name = repo.resolve(revision), next(name for name, each in self.repos.items() if each is repo)
        siblings = [{"rfilename": name} for name in repo.files(commit)]
        return {"id": name, "sha": commit, "private": repo.private, "siblings": siblings}

    def _refs(self, body, repo):
        def listed(kind, refs):
            return [{"name": name, "ref": f"refs/{kind}/{name}", "targetCommit": at} for name, at in refs.items()]

        return {"branches": listed("heads", {"main": repo.head}), "tags": listed("tags", repo.tags), "converts": []}

    def _tree(self, body, repo, revision):
        return [
            {
                "type": "file",
                "path": name,
                "size": len(content),
                "oid": oid("", content[:9] if is_large(name) else content),
            }
            | ({"lfs": {"oid": oid(name, content), "size": len(content), "pointerSize": 130}} if is_large(name) else {})
            for name, content in repo.files(revision).items()
        ]

    def _preupload(self, body, repo):
        held = repo.files()
        return {
            "files": [
                {"path": name, "uploadMode": "lfs" if is_large(name) else "regular", "shouldIgnore": False}
                | ({"oid": oid(name, held[name])} if name in held else {})
                for name in (file["path"] for file in json.loads(body)["files"])
            ]
        }

    def _batch(self, body, repo):
        def answered(blob):
            upload = {"upload": {"href": f"{self.url}/lfs/{blob['oid']}"}}
            return blob if blob["oid"] in self.blobs else blob | {"actions": upload}

        return {"transfer": "basic", "objects": [answered(blob) for blob in json.loads(body)["objects"]]}

    def _store(self, body, name):
        if hashlib.sha256(body).hexdigest() != name:
            raise RefusalError(400, "The content does not match its checksum")
        self.blobs[name] = body
        self.received.append(name)

    def _commit(self, body, repo):
        header, *lines = map(json.loads, body.splitlines())
        if header["value"].get("parentCommit", repo.head) != repo.head:
            raise RefusalError(412, "A commit has happened since")
        changes = {}
        for kind, value in ((line["key"], line["value"]) for line in lines):
            if kind == "deletedFile" and value["path"] not in repo.files():
                raise RefusalError(404, "A file with this name doesn't exist", "EntryNotFound")
            content = base64.b64decode(value["content"]) if kind == "file" else None
            changes[value["path"]] = self.blobs[value["oid"]] if kind == "lfsFile" else content
        repo.commit(changes)
        return {"commitOid": repo.head, "commitUrl": f"{self.url}/datasets/{OWNER}/any/commit/{repo.head}"}

    def _tag(self, body, repo, revision):
        if (name := json.loads(body)["tag"]) in repo.tags:
            raise RefusalError(409, "Tag reference exists already")
        repo.tags[name] = repo.resolve(revision)

    def _untag(self, body, repo, name):
        repo.resolve(name)
        del repo.tags[name]

    def _download(self, method, repo, revision, name):
        if name not in repo.files(revision):
            raise RefusalError(404, "Entry not found", "EntryNotFound")
        if method == "GET":
            self.served.append(name)
        content = repo.files(revision)[name]
        return 200, content, {"ETag": f'"{oid(name, content)}"', "X-Repo-Commit": repo.resolve(revision)}


def _wants_private(asked):
    return asked.get("visibility") == "private" or bool(asked.get("private"))


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            path = unquote(urlsplit(self.path).path)
            status, content, headers = self.server.hub.answer(self.command, path, self.headers["Authorization"], body)
        except RefusalError as refusal:
            status, content, headers = refusal.answer
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = respond  # noqa: N815

    def log_message(self, *_):
        pass


def _run_commands():
    from recorder.apps.main import main
    from recorder.apps.push import require_hub

    require_hub()
    from recorder.dataset.hub import upload

    upload.FILES_PER_COMMIT = 4  # so that a small dataset takes several commits
    for line in sys.stdin:
        os.environ["HF_TOKEN"], *sys.argv[1:] = json.loads(line)
        with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()) as errors:
            try:
                main()
            except SystemExit as end:
                status = end.code
        said = errors.getvalue() + (status if isinstance(status, str) else "")
        print(json.dumps({"ok": not status, "stdout": output.getvalue(), "stderr": said}), flush=True)


if __name__ == "__main__":
    _run_commands()
