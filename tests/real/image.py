"""Builds and runs the Dockerfile with buildah, which needs no container engine."""

import json
import os
import ssl
import subprocess
import time

from tests.real import rig
from tests.support.programs import output_of


class Image:
    """Built on the rig's stand-in for the official Python image, under that image's name."""

    def __init__(self, folder):
        storage = folder / "storage.conf"
        storage.write_text(
            f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/graph"\nrunroot = "{folder}/run"\n'
        )
        self._env = {
            "PATH": os.environ["PATH"],
            "CONTAINERS_STORAGE_CONF": str(storage),
            "BUILDAH_ISOLATION": "chroot",
        }
        base = self._make_base()
        began = time.monotonic()
        self.buildah("build", "--pull-never", "--tag", "adoptgate", rig.CHECKOUT)
        self.build_seconds = time.monotonic() - began
        described = json.loads(self.buildah("inspect", "--type", "image", "adoptgate"))
        self.config = described["OCIv1"]["config"]
        self._container = self.buildah("from", "--pull-never", "adoptgate")
        self.added_bytes = self._size(self._container) - self._size(self.buildah("from", base))

    def buildah(self, *args):
        return output_of("buildah", *args, env=self._env)

    def start(self, args, *, env, mounts, as_first_process=False):
        """`buildah run` leaves out the entrypoint, so it is given here as an engine would."""
        options = [f"--volume={outside}:{inside}" for outside, inside in mounts.items()]
        options += [f"--env={name}={value}" for name, value in env.items()]
        options.append("--workingdir=/github/workspace")
        inside = [*self.config["Entrypoint"], *args]
        if as_first_process:  # a chroot has no process ids of its own, as a container does
            options.append("--cap-add=CAP_SYS_ADMIN")
            inside = ["unshare", "--pid", "--fork", *inside]
        return subprocess.Popen(
            ["buildah", "run", *options, self._container, "--", *inside],
            env=self._env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def _make_base(self):
        name = (rig.CHECKOUT / "Dockerfile").read_text().split("FROM ")[1].split()[0]
        container = self.buildah("from", "scratch")
        self.buildah("add", "--quiet", container, rig.installed("base"), "/")
        # The build has to trust whatever this machine trusts to reach its packages.
        self.buildah(
            "add", "--quiet", container, ssl.get_default_verify_paths().cafile, "/host.crt"
        )
        settings = ["PATH=/usr/local/bin:/usr/sbin:/usr/bin", "LANG=C.UTF-8", "PIP_CERT=/host.crt"]
        self.buildah("config", *(f"--env={setting}" for setting in settings), container)
        self.buildah("commit", "--quiet", "--rm", container, f"localhost/{name}")
        return f"localhost/{name}"

    def _size(self, container):
        used = subprocess.check_output(["du", "-sb", self.buildah("mount", container)])
        return int(used.split()[0])
