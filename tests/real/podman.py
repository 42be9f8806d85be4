"""A real Podman with a store of its own, which holds the image that `make test-real` builds."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

ARCHIVE = Path(__file__).parents[2] / ".tools/image.tar"
IMAGE = "localhost/the-loop-tests"
# For a machine without systemd, whose hard limits are lower than Podman's defaults.
SETTINGS = """
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
tmp_dir = {}
"""
STORAGE = """
[storage]
driver = "overlay"
graphroot = {0}
rootless_storage_path = {0}
runroot = {1}
"""


@pytest.fixture(scope="session")
def podman():
    """The variables that point it at that store."""
    with tempfile.TemporaryDirectory(prefix="podman-", dir="/var/tmp") as folder:
        store, run, temp = (json.dumps(f"{folder}/{name}") for name in ("store", "run", "temp"))
        Path(folder, "containers.conf").write_text(SETTINGS.format(temp))
        storage = STORAGE.format(store, run)
        Path(folder, "storage.conf").write_text(storage)
        variables = {
            "CONTAINERS_CONF": f"{folder}/containers.conf",
            "CONTAINERS_STORAGE_CONF": f"{folder}/storage.conf",
        }
        env = os.environ | variables | {"XDG_RUNTIME_DIR": folder}
        path = "--change=ENV PATH=/usr/local/bin:/usr/bin:/bin", "--change=ENV FROM_IMAGE=yes"
        subprocess.run(["podman", "import", "--quiet", *path, ARCHIVE, IMAGE], env=env, check=True)
        yield variables | {"XDG_RUNTIME_DIR": folder}
        left = subprocess.check_output(["podman", "ps", "--quiet"], env=env)
        subprocess.run(["podman", "rmi", "--force", IMAGE], env=env, check=True)
        subprocess.run(["podman", "system", "migrate"], env=env, check=True)  # ends a rootless one's helper
        subprocess.run(["umount", "--quiet", f"{folder}/store/overlay"])
        assert left == b""
