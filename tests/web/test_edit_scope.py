from pathlib import Path

import pytest
from the_loop.base.errors import InputError
from the_loop.model.refs import Ref
from the_loop.web.edit_scope import edit_scope

HEAD = "# Ours\nrepositories: [ octo/repo ]   # one\nrouting:\n    authorizedUsers:\n    -   alice  # Älice\n"
ONE, TWO, NEW = (Ref(f"github:octo/repo#{number}") for number in (1, 2, 3))
BLOCK = f"""instance:
    scope:
        workItems:
          # the first
          - {ONE}
          - '{TWO}'  # the second
        mode: open  # for now

# The end
"""
LIST_LAST = (
    f"instance:\n  scope:\n    workItems:\n    - {ONE}\n    # Two\n    - {TWO}\n\n# End\npolling: {{  }}\n"
)
CHANGES = [
    ("", {"mode": "locked"}, "instance:\n  scope:\n    mode: locked\n"),
    ("instance:\n", {"add": [NEW]}, f'instance:\n  scope:\n    workItems:\n    - "{NEW}"\n'),
    (
        "instance:\n    name: a # me\n# End\n",
        {"mode": "addressed", "add": [ONE, TWO]},
        "instance:\n    name: a # me\n    scope:\n        workItems:\n"
        f'        - "{ONE}"\n        - "{TWO}"\n        mode: addressed\n# End\n',
    ),
    (BLOCK, {"mode": "locked"}, BLOCK.replace("open  ", "locked ")),
    (BLOCK, {"add": [NEW, ONE]}, BLOCK.replace("second\n", f'second\n          - "{NEW}"\n')),
    (BLOCK, {"remove": [ONE, NEW]}, BLOCK.replace(f"          - {ONE}\n", "")),
    (BLOCK, {"mode": "open"}, BLOCK),
    (
        LIST_LAST,
        {"remove": [ONE, TWO]},
        "instance:\n  scope:\n    workItems:\n    # Two\n\n# End\npolling: {  }\n",
    ),
    (
        "instance: {name: &n open, scope: {mode: *n}}\n",
        {"mode": "locked"},
        "instance: {name: &n open, scope: {mode: locked}}\n",
    ),
    (
        f"instance: {{scope: {{workItems: [{ONE}, {TWO}]}}}} # all\n",
        {"mode": "locked", "add": [NEW], "remove": [ONE]},
        f'instance: {{scope: {{workItems: [{TWO}, "{NEW}"], mode: locked}}}} # all\n',
    ),
    (
        f"instance: {{scope: {{workItems: [{ONE}, {TWO}]}}}}\n",
        {"remove": [ONE, TWO]},
        "instance: {scope: {workItems: []}}\n",
    ),
]


def edited(data, mode=None, add=(), remove=()):
    return edit_scope(data, Path("/cli-config.yaml"), mode, add, remove)


@pytest.mark.parametrize(("before", "change", "after"), CHANGES)
@pytest.mark.parametrize("on_windows", [False, True])
def test_a_scope_edit_changes_no_other_byte(before, change, after, on_windows):
    def saved(text):
        return (
            (HEAD + text).replace("\n", "\r\n").encode("utf-8-sig") if on_windows else (HEAD + text).encode()
        )

    assert edited(saved(before), **change) == saved(after)


@pytest.mark.parametrize(
    ("text", "change", "cause"),
    [
        ("", {"mode": "addressed"}, "needs a name"),
        (
            "agent: {model: &n open}\ninstance: {scope: {mode: *n}}\n",
            {"mode": "locked"},
            "cannot be changed safely",
        ),
        # A blank scope runs as locked, and adding to it must not open it.
        ("instance:\n  scope:\n", {"add": [ONE]}, "cannot be changed safely"),
        ("instance: {\n  # Mine\n  name: a\n}\n", {"mode": "locked"}, "cannot be changed safely"),
        ("instanse: {}\n", {"mode": "locked"}, "Did you mean `instance`"),
    ],
)
def test_an_edit_that_would_do_more_than_was_asked_is_refused(text, change, cause):
    with pytest.raises(InputError, match=cause):
        edited((HEAD + text).encode(), **change)


def test_a_config_in_braces_keeps_the_comments_around_it():
    def config(more):
        return (
            f'# Ours\n{{"repositories": [], "routing": {{"authorizedUsers": []}}{more}}}\n\n# End\n'.encode()
        )

    assert edited(config(""), "locked") == config(", instance: {scope: {mode: locked}}")
