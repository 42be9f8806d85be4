"""Where a machine keeps its system, its tools and its secrets."""

import os
from pathlib import Path

# The top-level folders that stay; /run and /tmp are emptied. The others hold people's work.
SYSTEM = """
    /bin /sbin /usr /lib /lib32 /lib64 /libx32 /etc /opt /var /nix /gnu /snap /sys /dev /proc /run /tmp
    /System /Library /Applications /private
"""
# Version managers, whose programs on PATH only point further in. `~c` and `~d` are XDG's config and data.
MANAGERS = """
    ~/.pyenv ~/.rbenv ~/.rvm ~/.nodenv ~/.goenv ~/.jenv ~/.nvm ~/.volta ~/.fnm ~/.asdf ~/.tool-versions
    ~/.sdkman ~/.jdks ~/.rustup ~/.ghcup ~/.opam ~/.elan ~/.gem ~d/gem ~d/mise ~d/fnm ~d/uv/python
    ~/.linuxbrew /home/linuxbrew/.linuxbrew
"""
# Neither these nor a folder that holds one is a tool, even if it is on PATH.
PERSONAL = "~/. ~/lib ~/share ~c/. ~d/."
# These name a company's mirror, which builds need; so they are hidden only if they hold a login.
TOOL_SETTINGS = """
    ~/.npmrc ~/.yarnrc ~/.yarnrc.yml ~c/pip/pip.conf ~/.pip/pip.conf /etc/pip.conf ~c/uv/uv.toml ~/.condarc
    ~/.m2/settings.xml ~/.gradle/gradle.properties ~/.bundle/config ~/.cargo/config.toml ~c/mise/config.toml
"""
# Logins, keys, and the files in which people export tokens: hidden even where the folder around them is not.
SECRETS = """
    ~c/gh ~c/hub ~c/glab-cli ~c/tea ~c/git ~/.netrc ~/.authinfo ~/.cache/git /etc/gitconfig
    ~/.ssh ~/.gnupg ~/.password-store ~/.1password ~c/op ~c/sops ~d/keyrings ~d/python_keyring ~/.pki
    ~/.aws ~/.azure ~c/gcloud ~/.boto ~/.s3cfg ~/.oci ~c/doctl ~c/rclone ~/.kube ~/.docker ~c/containers
    ~/.terraform.d ~/.terraformrc ~/.vault-token ~/.pgpass ~/.my.cnf ~/.cache/huggingface/token
    ~/.pypirc ~/.cargo/credentials ~/.cargo/credentials.toml ~/.gem/credentials ~d/gem/credentials
    ~c/pypoetry/auth.toml ~d/uv/credentials ~c/composer/auth.json
    ~/.codex ~/.gemini ~/.copilot ~/.cursor ~c/github-copilot ~c/claude ~c/anthropic ~d/opencode
    ~c/fish ~d/fish ~d/atuin ~c/zsh ~c/environment.d ~c/systemd ~/.mozilla ~c/google-chrome ~c/chromium
    ~/Library/Keychains ~/Library/LaunchAgents ~/Library/Cookies /etc/shadow /etc/ssh /etc/ssl/private
    /var/spool /var/at/tabs /var/mail /var/backups /var/www /var/log /etc/crontab /etc/cron.d /etc/environment
"""


def expand(patterns: str) -> list[str]:
    home = str(Path.home())
    folders = {
        "": {""},
        "~": {home},
        "~c": {f"{home}/.config", os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"},
        "~d": {f"{home}/.local/share", os.environ.get("XDG_DATA_HOME") or f"{home}/.local/share"},
    }
    parts = (pattern.partition("/") for pattern in patterns.split())
    return [f"{folder}/{rest}" for start, _, rest in parts for folder in folders[start]]


def entries(folder: str, *, links: bool) -> list[str]:
    """Either its symbolic links or all else; nothing, if it is no folder that we may list."""
    try:
        return [entry.path for entry in os.scandir(folder) if entry.is_symlink() == links]
    except OSError:
        return []
