"""The cases of the CodeHost contract that need one account, and change neither `main` nor the name."""

from tests.forge.test_contract import (  # noqa: F401
    test_a_closure_is_seen_even_after_reopening,
    test_a_deleted_comment_is_gone,
    test_a_draft_keeps_its_state_through_edits_and_its_text_when_it_becomes_ready,
    test_a_file_is_read_from_the_default_branch,
    test_a_label_is_created_once,
    test_a_posted_review_neither_approves_nor_blocks,
    test_a_scan_from_an_old_cursor_returns_the_same_comment_again,
    test_a_scan_returns_what_changed_and_then_nothing,
    test_deleting_a_comment_twice_removes_only_it,
    test_every_note_can_be_answered_in_its_thread,
    test_git_can_read_the_repository_with_the_header,
    test_only_the_latest_result_of_a_check_is_given,
    test_reacting_twice_leaves_one_reaction,
    test_relabelling_touches_only_labels_with_the_prefix,
    test_the_backlog_is_the_open_items_with_the_label,
)
