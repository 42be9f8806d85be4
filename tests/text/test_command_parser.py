import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from the_loop.text.command_parser import ParsedComment, is_address, is_branch_name, parse
from the_loop.text.keywords import Command, keyword

quick = settings(derandomize=True, database=None, deadline=None, max_examples=150)
STOP = "the-loop stop"
PIECES = [
    STOP,
    "the-loop do",
    "instance:",
    "budget:",
    "@a",
    "```",
    "<!--",
    "-->",
    "<pre>",
    "](",
    "wrote:",
    "    ",
]
markdown = st.lists(st.sampled_from([*PIECES, *"\n\n\r `>-[)|\\\u200b\0\ud800"]) | st.text(max_size=3)).map(
    "".join
)


@pytest.mark.parametrize("command", Command)
def test_each_command_has_a_keyword(command):
    assert parse(keyword(command, {}), {}).commands == (command,)


@pytest.mark.parametrize(
    "body",
    [
        "  THE-Loop \t sTop ",
        "the-loop stop\r\n",
        "\ufeffthe-loop stop",
        "\u00a0the-loop\u00a0stop\u202f",
        "The-loop stop.",
        "The-loop stop!!",
        "the-loop stop\u2026",
        "the\u2013loop stop",
        "the\u2011loop stop",
        "\u200bthe-\u200bloop \u2060stop\u200e",
        "\n\nthe-loop stop:\n\n",
        "the-loop stop\nthe-loop stop",
    ],
)
def test_a_keyword_is_heard_however_it_was_typed(body):
    assert parse(body, {}) == ParsedComment(commands=(Command.STOP,))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("the-loop do add a --quiet flag", "add a --quiet flag"),
        ("the-loop do: add it", "add it"),
        ("The-loop do, please", "please"),
        ("the-loop do \u2014 add it", "add it"),
        ("the-loop do --force is wrong", "--force is wrong"),
        ("the-loop do .gitignore too", ".gitignore too"),
        ("the-loop do @bob's idea", "@bob's idea"),
        ("the-loop do\n\nMind the tests.", "Mind the tests."),
        ("Agreed.\nthe-loop do", "Agreed."),
        ("One.\r\nthe-loop do two\r\nThree.", "One.\r\ntwo\r\nThree."),
        ("the-loop do\n\n    indented()\n", "    indented()"),
        ("the-loop\u200b do 1\u20132 \U0001f469\u200d\U0001f4bb", "1\u20132 \U0001f469\u200d\U0001f4bb"),
        ("the-loop do fix the user agent: it is empty", "fix the user agent: it is empty"),
        ("the-loop do tidy up, for instance: imports", "tidy up, for instance: imports"),
        ("the-loop do " + "word " * 13_000 + "end", "word " * 13_000 + "end"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_the_rest_of_the_comment_is_the_message(body, message):
    parsed = parse(body, {})
    assert (parsed.commands, parsed.message, parsed.problem) == ((Command.DO,), message, None)


@pytest.mark.parametrize(
    "body",
    [
        "",
        "Type the-loop stop to end it.",
        "the-loop stopped at noon",
        "the-loop start-up is slow",
        "the-loop review's tone is odd",
        "the-loop doesn't work",
        f"> {STOP}\n\nWho typed that?",
        f"> They said\n{STOP}",
        f"To end it:\n```sh\n{STOP}\n```",
        f"\ufeff~~~\n{STOP}",
        f"````\n```\n{STOP}\n````",
        f"Try:\n\n    {STOP}",
        f"\t{STOP}",
        f"`{STOP}` ends it.",
        f"Type `\n{STOP}\n` to end it.",
        f"<!-- {STOP} -->",
        f"<!--\n\n{STOP}\n\n-->",
        f"Hm <!--\n{STOP}\n-->",
        f"<details><summary>Log</summary>\n\n{STOP}\n\n</details>",
        f"<details>\n<details>\n</details>\n\n{STOP}",
        f"<BLOCKQUOTE>\n\n{STOP}\n\n</BLOCKQUOTE>",
        f"<pre>\n\n{STOP}\n\n</pre>",
        f"See <code>\n{STOP}\n</code>",
        f'See <a title="\n{STOP}\n">this</a>',
        f'[link](https://example.com "\n{STOP}\n")',
        f"![\n{STOP}\n](a.png)",
        f"[note]: # (\n{STOP}\n)",
        f"- {STOP}",
        f"1. First\n\n   {STOP}",
        f"- First\n{STOP}",
        f"# {STOP}",
        f"{STOP} | ends it\n--|--\nthe-loop pause | waits",
    ],
)
def test_a_keyword_that_is_only_mentioned_commands_nothing(body):
    parsed = parse(body, {})
    assert (parsed.is_attempt, parsed.message) == (False, body)


@pytest.mark.parametrize(
    "before",
    [
        "> Shall I go on?\n\n",
        "```\nlog\n```\n",
        "- one\n- two\n\n",
        "<details>\n\nLog\n\n</details>\n\n",
        "<!-- <details> -->\n",
        "Use `<details>` here.\n",
        "It returns List<String>.\n",
        "A stray ` mark\n",
        "Old Mac line\r",
        '<img width="600" alt="Image" src="https://example.com/a" />\n',
        "From: v1\nTo: v2\n\n",
        "Here is what I wrote:\n\n",
        "--- update ---\n\n",
        "```\n-----Original Message-----\n```\n",
        "On Mon, 3 Mar 2025 at 10:00, Octo <o@example.com> wrote:\n\n> Go on?\n\n",
    ],
)
def test_a_command_after_other_material_is_heard(before):
    assert parse(before + STOP, {}).commands == (Command.STOP,)


@pytest.mark.parametrize(
    "opening",
    [
        "-----Original Message-----",
        "-----Ursprüngliche Nachricht-----",
        "---------- Forwarded message ---------",
        "------------------ 原始邮件 ------------------",
        "________________________________\nFrom: Octo\nSent: Monday\nTo: octo/repo",
        "**Von:** Octo <***@***.***>",
        "De\u00a0: Octo\nEnvoyé\u00a0: lundi\nObjet\u00a0: Re",
        "On Mon, Mar 3, 2025 at 10:00 AM Octo ***@***.***> wrote:",
        "On Mon, Mar 3, 2025 at 10:00 AM Octo <\nnotifications@example.com>\nwrote:",
        "On Monday, Octo wrote:",
        "Am 03.03.2025 um 10:00 schrieb Octo:",
        "Le 3 mars 2025 à 10:00, Octo a écrit\u00a0:",
        "2025年3月3日(月) 10:00 Octo <o@example.com>:",
        "-- \nOcto",
        "Sent from my iPhone",
    ],
)
@pytest.mark.parametrize("gap", ["\n", "\r\n\r\n"])
def test_a_mail_is_heard_above_its_tail_and_not_in_it(opening, gap):
    parsed = parse(gap.join(["the-loop resume", opening, "the-loop pause", STOP]), {})
    assert parsed.commands == (Command.RESUME,)
    assert parsed.message.endswith(STOP)


def test_two_different_commands_are_both_reported():
    assert parse(f"the-loop pause\n\n{STOP}", {}).commands == (Command.PAUSE, Command.STOP)


def test_an_override_replaces_its_keyword_and_the_longest_wins():
    overrides = {"start": "Bot", "stop": "bot halt", "do": "/do(it)"}
    assert parse("the-loop start", overrides).commands == ()
    assert parse("bot", overrides).commands == (Command.START,)
    assert parse("BOT  halt", overrides).commands == (Command.STOP,)
    assert parse("/do(it) now", overrides) == ParsedComment(commands=(Command.DO,), message="now")


@pytest.mark.parametrize(
    "rest",
    [
        " instance:desk-2",
        " Instance: Desk\u20132.",
        " instance : desk-2",
        " instance=desk-2",
        " --instance desk-2",
        ", `instance:desk-2`",
        " (instance:desk-2)",
        " instance:desk-2 instance:DESK-2",
        "\ninstance:desk-2",
        " instance:\ndesk-2",
        " please, on instance:desk-2",
        " instance desk-2",
        " instnace:desk-2",
        " instances:desk-2",
        " instance;desk-2",
    ],
)
def test_a_mistyped_address_never_leaves_a_command_unaddressed(rest):
    (address,) = parse("the-loop start" + rest, {}).addresses
    assert address == "desk-2" or ("\ndesk" in rest and not is_address(address))


@pytest.mark.parametrize("name", ["", "desk_2", "-desk", "a,b", "é", "a" * 41])
def test_a_malformed_address_is_reported_as_typed(name):
    assert parse(f"{STOP} instance:{name}", {}).addresses == (name,)
    assert not is_address(name)


@pytest.mark.parametrize("words", ["instance methods need docs", "install: pip fails", "distance:5 is wrong"])
def test_words_that_resemble_an_address_stay_in_the_message(words):
    assert parse(f"the-loop do {words}", {}) == ParsedComment(
        commands=(Command.DO,), message=words, has_prose=True
    )


def test_tokens_are_read_in_any_order_and_leave_the_message():
    assert parse("the-loop do budget:$2.50, Agent:Codex instance:a instance:b fix it", {}) == ParsedComment(
        commands=(Command.DO,),
        message="fix it",
        addresses=("a", "b"),
        agent="codex",
        budget=2.5,
        has_prose=True,
    )


@pytest.mark.parametrize(
    ("rest", "base", "closes"),
    [
        ("base:Release/1.2", "Release/1.2", None),
        ("`Base:v2`, closes:NO.", "v2", False),
        ("closes:yes\nbase:next", "next", True),
    ],
)
def test_a_base_keeps_its_letter_case_and_closes_is_yes_or_no(rest, base, closes):
    assert parse(f"the-loop do {rest}", {}) == ParsedComment(commands=(Command.DO,), base=base, closes=closes)


NAMES = r"main a/b.c é a@b HEAD -a a..b a/ /a a//b a. .a a/.b a.lock a.lock/b a@{1 a~ a^ a:b a? a* a[ a\b"


@pytest.mark.parametrize("name", NAMES.split())
def test_a_branch_name_is_judged_as_git_judges_it(name, tmp_path):
    git = subprocess.run(["git", "check-ref-format", "--branch", name], cwd=tmp_path, capture_output=True)
    assert is_branch_name(name) == (git.returncode == 0)


def test_logins_follow_a_collaborator_command():
    parsed = parse("the-loop add-collaborator @Bob, @c-d and @bob. Welcome @eve", {})
    assert (parsed.logins, parsed.message, parsed.problem) == (("bob", "c-d"), "Welcome @eve", None)


@pytest.mark.parametrize(
    ("rest", "word"),
    [
        *(
            (f"start budget:{bad}", "budget")
            for bad in ["zzz", "0", "-1", "nan", "1e9", "2,50", "9" * 400, ""]
        ),
        ("start budget:1 budget:2", "one budget"),
        ("start agent:zzz agent:b", "one agent"),
        ("start agent:", "agent"),
        *((f"do base:{bad}", "git branch") for bad in ["", "-zzz", "zzz..a", "zzz~1", "zzz/", "z" * 256]),
        ("do base:zzz base:ZZZ", "one base"),
        *((f"do closes:{bad}", "`closes:no`") for bad in ["", "zzz", "#12", "no closes:yes"]),
        ("resume base:zzz", "beside {start}"),
        ("review closes:no", "beside {start}"),
        ("add-collaborator", "login"),
        ("add-collaborator zzz", "login"),
        ("remove-collaborator @zzz/team", "login"),
    ],
)
def test_a_bad_token_is_a_problem_that_echoes_nothing(rest, word):
    parsed = parse(f"the-loop {rest}", {})
    assert word in parsed.problem
    assert "zzz" not in parsed.problem
    assert (parsed.budget, parsed.agent, parsed.logins) == (None, None, ())


def test_a_plain_comment_costs_no_markdown_parser():
    script = (
        "import sys; from the_loop.text import command_parser, sanitize_incoming, sanitize_outgoing as out;"
        "command_parser.parse('Thanks, the-loop did well', {}); out.is_ours(out.marker('a'));"
        "sys.exit('markdown_it' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@quick
@given(markdown)
def test_any_body_is_parsed_and_one_without_a_command_is_kept_whole(body):
    parsed = parse(body, {})
    assert parsed.commands or parsed.message == body


@quick
@given(markdown)
def test_nothing_quoted_or_fenced_is_a_command(text):
    lines = text.replace("\r", "\n").split("\n")
    assert parse("".join(f"> {line}\n" for line in lines), {}).commands == ()
    assert parse("~" * 500 + f"\n{text}", {}).commands == ()


@quick
@given(markdown)
def test_a_command_on_the_first_line_is_heard_whatever_follows(text):
    assert parse(f"the-loop pause\n\n{text}", {}).commands[0] == Command.PAUSE
