"""Where a machine keeps its system, its tools and its secrets."""

import glob
import os
from pathlib import Path

# In these lists `~c` and `~d` are XDG's config and data folders, `~z` is zsh's, and `*` is a wildcard.

# The top-level folders that stay; /run and /tmp are emptied. The others hold people's work and settings.
SYSTEM = """
    /bin /sbin /usr /lib /lib32 /lib64 /libx32 /nix /gnu /snap /sys /dev /proc /run /tmp
    /System /Library /Applications /private
"""
LOCAL_DATA = "/usr/local/etc /usr/local/var /usr/local/src"
# What programs need of /etc and /var: the linker, names, time zones, certificates and languages' own files.
SYSTEM_FILES = """
    /etc/alternatives /etc/ld.so.* /etc/ld-musl-* /etc/passwd /etc/group /etc/nsswitch.conf /etc/hosts
    /etc/host.conf /etc/resolv.conf /etc/gai.conf /etc/services /etc/protocols /etc/localtime /etc/timezone
    /etc/*-release /etc/debian_version /etc/mime.types /etc/terminfo /etc/fonts /etc/xml /etc/static
    /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/ca-bundle.pem /etc/ssl/openssl.cnf
    /etc/pki/ca-trust /etc/pki/java /etc/pki/tls/certs /etc/pki/tls/cert.pem /etc/pki/tls/openssl.cnf
    /etc/crypto-policies /etc/java* /etc/maven/m2.conf /etc/maven/logging /etc/python3* /etc/perl /etc/php
    /etc/php.ini /etc/php.d /etc/R /etc/mono /etc/dotnet /etc/texmf /etc/ImageMagick* /etc/chromium.d
    /etc/ca-certificates/extracted /var/lib/ca-certificates /var/lib/gems /var/lib/ghc /var/lib/texmf
    /var/lib/sss/mc /var/cache/fontconfig /var/db/timezone /var/db/dyld /var/db/xcode_select_link /var/select
    /usr/local/etc/openssl*/cert.pem /usr/local/etc/openssl*/openssl.cnf
"""
# Version managers, whose programs on PATH only point further in.
MANAGERS = """
    ~/.pyenv ~/.rbenv ~/.rvm ~/.nodenv ~/.goenv ~/.jenv ~/.nvm ~/.volta ~/.fnm ~/.asdf ~/.sdkman ~/.rustup
    ~/.ghcup ~/.elan ~d/mise ~d/fnm ~/.linuxbrew /home/linuxbrew/.linuxbrew /opt/homebrew
"""
MANAGER_VARIABLES = ("PYENV_ROOT", "NVM_DIR", "RUSTUP_HOME")
# Of a manager's folder: its own code and its choice of version,
MANAGER_PARTS = """
    bin sbin lib libexec include share shims plugins *.d version alias aliases nvm.sh nvm-exec settings.toml
    update-hashes tools/user Cellar opt Frameworks etc/openssl*/cert.pem etc/openssl*/openssl.cnf
"""
# and what it has downloaded.
MANAGER_VERSIONS = """
    versions/* versions/node/* toolchains/* installs/*/* candidates/*/* node-versions/*/installation
    tools/image/*/* rubies/* gems/* ghc/*
"""
# Other places that hold nothing but downloads, or a choice among them.
DOWNLOADS = """
    ~/.jdks/* ~d/uv/python/* ~/.gem/ruby/* ~d/gem/ruby/* ~/.opam/*/bin ~/.opam/*/lib ~d/pnpm ~/.deno/bin
    ~/.yarn/bin ~c/composer/vendor ~/.composer/vendor ~/.tool-versions
"""
# Neither these nor a folder that holds one is a tool, even if it is on PATH.
PERSONAL = "~/. ~/lib ~/share ~c/. ~d/. /opt /etc /var"
# People's own scripts lie here among what was installed.
PERSONAL_BINS = "~/bin ~/.local/bin"
# These name a company's mirror, which builds need; so they are hidden only if they hold a login.
TOOL_SETTINGS = """
    ~/.npmrc ~/.yarnrc ~/.yarnrc.yml ~c/pip/pip.conf ~/.pip/pip.conf /etc/pip.conf ~c/uv/uv.toml ~/.condarc
    ~/.m2/settings.xml ~/.gradle/gradle.properties ~/.bundle/config ~/.cargo/config.toml ~c/mise/config.toml
    /etc/npmrc /etc/maven/settings.xml /etc/claude-code/managed-settings.json /etc/codex/requirements.toml
"""
# The same, inside an installation.
INSTALLED_SETTINGS = "etc/npmrc lib/node_modules/npm/npmrc .condarc pip.conf conf/settings.xml"
# The secret places: logins, keys, and the files in which people export tokens. They, and the files that the
# config names, are hidden even where the folder around them is not.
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
    ~/.claude* ~/.env* ~/.gitconfig* ~/.git-credential* ~/.*history ~/.viminfo ~/.rbenv/vars ~/.nvm/.npmrc
    ~/.bash* ~/.profile ~/.*cshrc ~/.kshrc ~z/.zsh* ~z/.zprofile ~z/.zlogin
"""
# Variables that move a secret place.
SECRET_VARIABLES = """
    GH_CONFIG_DIR GIT_CONFIG_GLOBAL NETRC GNUPGHOME SSH_AUTH_SOCK HISTFILE XAUTHORITY KUBECONFIG DOCKER_CONFIG
    CLAUDE_CONFIG_DIR CLAUDE_CODE_CLIENT_KEY CODEX_HOME AWS_CONFIG_FILE AWS_SHARED_CREDENTIALS_FILE
    AWS_WEB_IDENTITY_TOKEN_FILE AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE CLOUDSDK_CONFIG
    GOOGLE_APPLICATION_CREDENTIALS AZURE_CONFIG_DIR AZURE_CLIENT_CERTIFICATE_PATH AZURE_FEDERATED_TOKEN_FILE
"""


def expand(patterns: str) -> list[str]:
    """The paths that exist."""
    home = str(Path.home())
    folders = {
        "": {""},
        "~": {home},
        "~c": {f"{home}/.config", os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"},
        "~d": {f"{home}/.local/share", os.environ.get("XDG_DATA_HOME") or f"{home}/.local/share"},
        "~z": {home, os.environ.get("ZDOTDIR") or home},
    }
    parts = (pattern.partition("/") for pattern in patterns.split())
    return [path for start, _, rest in parts for folder in folders[start] for path in inside(folder, rest)]


def inside(folder: str, patterns: str) -> list[str]:
    """The paths in the folder that match."""
    found = []
    for pattern in patterns.split():
        if "*" in pattern:
            found += glob.glob(f"{glob.escape(folder)}/{pattern}")
        elif os.access(path := f"{folder}/{pattern}", os.F_OK):
            found.append(path)
    return found


def entries(folder: str, *, links: bool) -> list[str]:
    """Either its symbolic links or all else; nothing, if it is no folder that we may list."""
    try:
        return [entry.path for entry in os.scandir(folder) if entry.is_symlink() == links]
    except OSError:
        return []
