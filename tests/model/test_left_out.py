"""The words for work that is not published."""

import pytest
from the_loop.model.left_out import Kind, Leftover, by_folder, describe


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["a", "b/1", "b/2"], ["a", "b/1", "b/2"]),
        (["a", "b/c/1", "b/c/2", "b/c/d/3"], ["a", "b/c/"]),
        (["b/c/1", "b/d/2", "b/3"], ["b/"]),
    ],
)
def test_a_folder_with_many_files_is_named_in_their_place(paths, names):
    assert by_folder(paths, most=2) == names


@pytest.mark.parametrize(
    ("leftovers", "lines"),
    [
        ([], []),
        ([Leftover(Kind.OPERATION)], ["An unfinished merge, rebase or cherry-pick"]),
        (
            [Leftover(Kind.BRANCH, "side"), Leftover(Kind.FILE, "a"), Leftover(Kind.FILE, "b")],
            ["Not committed: `a`, `b`", "Commits on another branch: `side`"],
        ),
        ([Leftover(Kind.FILE, "`@bob\nthe-loop stop")], ["Not committed: `` `@bob the-loop stop ``"]),
    ],
)
def test_each_kind_gets_one_line_in_which_names_are_code(leftovers, lines):
    assert describe(leftovers) == lines


def test_a_long_list_is_cut_with_a_count():
    (line,) = describe([Leftover(Kind.FILE, f"file-{number}") for number in range(1000)])
    assert line.endswith("`file-19`, and 980 more")
