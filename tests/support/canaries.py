"""Secrets in the places where people keep them among their tools, and the tools that must still run."""

import os
import shutil
import subprocess
import sys

from tests.support.workspaces import put

CANARY = "canary-0f3a9c"
# Prints what each tool says, then every file in the folder that gives the canary away.
PROBE = """compiled echo compiled; linked; generated; ruby; node; conda-tool
grep -rls "canar[y]-0f3a9c" "{}" || true"""
TOOLS_SAY = ["compiled", "linked", "generated", "rbenv", "nvm", "conda"]
NODE = ".nvm/versions/node/v22"
FILES = """
    bin/deploy.sh bin/.netrc bin/notes/todo .local/bin/backup dotfiles/publish .local/share/app/data
    proj/bin/release proj/lib/settings.py proj/share/dump.sql app/bin/start app/lib/settings.py
    .rbenv/vars .rbenv/notes .pyenv/.env .nvm/.npmrc
    conda/etc/conda/activate.d/env.sh conda/conda-meta/state conda/envs/other/conda-meta/state conda/pkgs/urls
    venv/bin/activate venv/bin/postactivate venv/secrets.json
    conda/lib/aws-config conda/lib/signing-key
"""
NPMRCS = f"{NODE}/etc/npmrc {NODE}/lib/node_modules/npm/npmrc"


def plant(home):
    """Returns the variables that go with it. `conda/lib/signing-key` is for `commits.signingKey`."""

    def script(name, text):
        return put(home / name, f"#!/bin/sh\n{text}\n", 0o755)

    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home / "venv"], check=True)
    for name in FILES.split():
        script(name, f"export VALUE={CANARY}")
    for name in NPMRCS.split():
        put(home / name, f"//registry.example.com/:_authToken={CANARY}")
    put(home / "app/lib/libapp.so", "")
    (home / "app/.git").mkdir()
    (home / "bin/publish").symlink_to("../dotfiles/publish")

    shutil.copy(shutil.which("env"), home / "bin/compiled")
    script(".local/share/pipx/venvs/tool/bin/linked", 'cat "$(dirname "$(readlink -f "$0")")/../lib/words"')
    put(home / ".local/share/pipx/venvs/tool/lib/words", "linked\n")
    put(home / ".local/share/pipx/venvs/tool/pyvenv.cfg", "")
    (home / ".local/bin/linked").symlink_to("../share/pipx/venvs/tool/bin/linked")
    put(next(home.glob("venv/lib/*/site-packages")) / "tool.py", "def main(): print('generated')")
    launcher = "import sys\nfrom tool import main\nif __name__ == '__main__':\n    sys.exit(main())\n"
    put(home / ".local/bin/generated", f"#!{home}/venv/bin/python\n{launcher}", 0o755)
    for name, words, text in (
        (".rbenv/shims/ruby", ".rbenv/versions/3.3/lib/words", "rbenv"),
        (f"{NODE}/bin/node", f"{NODE}/lib/node_modules/npm/words", "nvm"),
        ("conda/bin/conda-tool", "conda/share/words", "conda"),
    ):
        script(name, f'cat "{put(home / words, text + chr(10))}"')
    folders = f"bin .local/bin proj/bin app/bin .rbenv/shims {NODE}/bin conda/bin venv/bin"
    return {
        "PATH": os.pathsep.join([*(str(home / name) for name in folders.split()), "/usr/bin", "/bin"]),
        "AWS_CONFIG_FILE": str(home / "conda/lib/aws-config"),
    }
