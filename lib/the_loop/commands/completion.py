"""Print a script that completes commands and options in your shell.

Example:
  the-loop completion bash > ~/.local/share/bash-completion/completions/the-loop
"""

from argparse import ArgumentParser, Namespace

import shtab

from the_loop.commands.main import command_names, parser_of, summary

_COMPLETIONS = {"FILE": shtab.FILE, "PATH": shtab.FILE, "DIR": shtab.DIRECTORY}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=shtab.SUPPORTED_SHELLS)


def run(arguments: Namespace) -> int:
    parser = ArgumentParser("the-loop")
    commands = parser.add_subparsers()
    for name in command_names():
        command = commands.add_parser(name, parents=[parser_of(name)], add_help=False, help=summary(name))
        for action in command._actions:  # argparse has no public list of them
            if kind := _COMPLETIONS.get(str(action.metavar)):
                vars(action)["complete"] = kind
    print(shtab.complete(parser, arguments.shell))
    return 0
