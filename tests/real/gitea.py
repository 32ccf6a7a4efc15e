"""A real forge on loopback, with one private repository."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import httpx
import tenacity

from tests.real import rig

SETTINGS = """\
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
"""


class Gitea:
    repository = "robot/app"

    def __init__(self, url, token):
        self.url, self.token = url, token
        self.api = f"{url}/api/v1"
        self.remote = f"{url}/{self.repository}.git"
        self.remote_with_token = self.remote.replace("://", f"://robot:{token}@")

    def call(self, method, path, **body):
        headers = {"Authorization": f"Bearer {self.token}"}
        answer = httpx.request(
            method, self.api + path, headers=headers, json=body or None, timeout=60
        )
        return answer.raise_for_status().json()

    @tenacity.retry(stop=tenacity.stop_after_delay(60), wait=tenacity.wait_fixed(0.5), reraise=True)
    def open_pull(self, branch):
        """Gitea takes in a push some time after it has answered it."""
        path = f"/repos/{self.repository}/pulls"
        return self.call("POST", path, title="Swap", head=branch, base="main")


@contextlib.contextmanager
def running():
    # Gitea refuses to run as root, and pytest's own folders are closed to other users.
    with tempfile.TemporaryDirectory() as name:
        home, port, program = Path(name), rig.free_port(), rig.installed("forge/bin/gitea")
        (home / "app.ini").write_text(SETTINGS.format(port=port))
        for path in (home, home / "app.ini"):
            shutil.chown(path, "nobody")
        env = {"HOME": name, "USER": "nobody", "PATH": f"{program.parent}:{os.defpath}"}
        options = {"user": "nobody", "group": "nogroup", "env": env, "cwd": home}
        gitea = [program, "--work-path", home, "--config", home / "app.ini"]

        def administer(command):
            return subprocess.check_output([*gitea, *command.split()], text=True, **options)

        administer("migrate")
        administer(
            "admin user create --username robot --email robot@example.invalid "
            "--random-password --must-change-password=false"
        )
        token = administer("admin user generate-access-token --username robot --scopes all --raw")
        forge = Gitea(f"http://127.0.0.1:{port}", token.strip())
        with rig.serving(
            [*gitea, "web"], ready=f"{forge.api}/version", log=home / "out", **options
        ):
            forge.call("POST", "/user/repos", name="app", private=True, default_branch="main")
            yield forge
