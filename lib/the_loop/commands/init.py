"""Write a short config, and create the label. It never overwrites a config.

Example:
  the-loop init octo/repo
"""

import json
import sys
from argparse import ArgumentParser, Namespace

from the_loop.commands._io import add_config, emit
from the_loop.config.load import config_from, find_config, load_config
from the_loop.config.model import CONFIG_VERSION
from the_loop.config.policy import policy_of
from the_loop.forge.connect import connect
from the_loop.rules.errors import InputError
from the_loop.rules.shape import Report
from the_loop.state.files import write_whole


class Initialised(Report, frozen=True):
    config: str
    config_created: bool
    label_created: bool


SHAPES = {"initialised": Initialised}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("repository", metavar="OWNER/NAME")
    add_config(parser)
    parser.add_argument("--api-url", metavar="URL", help="for Enterprise Server: https://HOST/api/v3")
    parser.add_argument("--json", action="store_true", help="the default in a pipe")


def run(arguments: Namespace) -> int:
    path, repo = find_config(arguments.config), arguments.repository
    created = not path.exists()
    if created:
        forge = {"apiUrl": arguments.api_url} if arguments.api_url else {}
        draft = config_from(
            {"repositories": [repo], "routing": {"authorizedUsers": []}, "forge": forge}, path
        )
        client = connect(draft)
        client.repository(draft.repositories[0])
        text = f'version: "{CONFIG_VERSION}"\nrepositories: {json.dumps(draft.repositories)}\n'
        text += f"routing:\n  authorizedUsers: {json.dumps([client.whoami()])}\n"
        write_whole(path, (text + f"forge: {json.dumps(forge)}\n" * bool(forge)).encode())
    config = load_config(path)
    if repo.lower() not in config.repositories:
        raise InputError(
            f"{path} exists, and lacks {repo}. Add it to `repositories`, or give another --config"
        )
    labelled = connect(config).create_label(
        repo.lower(), config.routing.label, "the-loop may be started here"
    )
    if arguments.json or not sys.stdout.isatty():
        emit(Initialised(str(path), created, labelled))
    else:
        print(f"{'Wrote' if created else 'Kept'} {path}.")
        print(
            policy_of(config).word(
                "Run `the-loop watch`, give an issue the label {label}, and comment {start}."
            )
        )
    return 0
