"""Git against a server that asks for credentials, as a private repository does."""

import base64
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.github import TOKEN

CHECKOUT_TOKEN = "the-checkouts-own-token"


def basic(token):
    return "Basic " + base64.b64encode(f"x-access-token:{token}".encode()).decode()


class GitHandler(BaseHTTPRequestHandler):
    def answer(self):
        given = self.headers.get_all("Authorization", [])
        self.server.seen.update(given)
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if given not in ([basic(TOKEN)], [basic(CHECKOUT_TOKEN)]):
            self.wfile.write(b"HTTP/1.0 401 No\r\nWWW-Authenticate: Basic\r\n\r\n")
            return
        path, _, query = self.path.partition("?")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "REQUEST_METHOD": self.command,
            "REMOTE_USER": "job",
            "PATH_INFO": path,
            "QUERY_STRING": query,
        }
        reply = subprocess.check_output(["git", "http-backend"], input=content, env=env)
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + reply)

    do_GET = do_POST = answer  # noqa: N815


@pytest.fixture
def private(forge):
    with ThreadingHTTPServer(("127.0.0.1", 0), GitHandler) as server:
        server.root, server.seen = forge.origin.parent, set()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def job(gate, forge, private):
    gate.propose()
    job = forge.pull_request()
    job.git("remote", "set-url", "origin", f"{private.url}/{forge.origin.name}")
    job.env["GITHUB_SERVER_URL"] = private.url
    return job


def test_git_gets_the_token_and_no_file_or_argument_does(job, forge, private, tmp_path):
    job.git("config", "credential.helper", f"store --file={tmp_path}/stored")
    result = job.act(GIT_TRACE=str(tmp_path / "commands"))

    assert (result.verdict, forge.ledger) == ("adopt", ["adopt"])
    assert private.seen == {basic(TOKEN)}
    assert "push" in (tmp_path / "commands").read_text()
    files = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    for secret in (TOKEN, basic(TOKEN)):
        assert secret not in result.output
        assert not any(secret.encode() in content for content in files)


def test_credentials_that_the_checkout_kept_come_first(job, private):
    kept = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"http.{private.url}/.extraheader",
        "GIT_CONFIG_VALUE_0": f"AUTHORIZATION: {basic(CHECKOUT_TOKEN)}",
    }
    assert job.act(**kept).verdict == "adopt"
    assert private.seen == {basic(CHECKOUT_TOKEN)}


def test_an_origin_on_another_server_is_not_given_the_token(job, github, private):
    assert job.act(GITHUB_SERVER_URL=github.origin).verdict == "incomplete"
    assert not private.seen
