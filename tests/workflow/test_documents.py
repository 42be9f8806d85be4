import pytest
from the_loop.workflow.documents import boxes, count_criteria, risk_tier, section


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("## Risks\nNone.\n## Next\nOther.", "None."),
        ("## 3. RISKS and costs:\nNone.", "None."),
        ("Risks\n---\nNone.", "None."),
        ("## Risks\r\nNone.\r\n", "None."),
        ("## Risks\n### One\nA leak.\n# End\nOther.", "A leak."),
        ("## Risks\n## Risks again\nNone.", "None."),
        ("## Risks\n## Next\nOther.", ""),
        ("## Risks\n<!-- fill this in -->\n", ""),
        ("## Risksome\nNone.", ""),
        ("```\n## Risks\nNone.\n```", ""),
    ],
)
def test_a_section_is_the_text_under_its_heading(text, found):
    assert section(text, "Risks") == found


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("- [ ] a\n* [x] b\n1. [X] c", [(False, "a"), (True, "b"), (True, "c")]),
        ("- [x] a\n  - [ ] b", [(True, "a"), (False, "b")]),
        ("```\n- [ ] a\n```\n\n    - [ ] b", []),
        ("[x] a\n\n- [link](x)", []),
    ],
)
def test_boxes_are_task_list_items_outside_code(text, found):
    assert list(boxes(text)) == found


@pytest.mark.parametrize(
    ("rating", "tier"),
    [
        ("1", 1),
        ("**Tier 4**: secrets", 4),
        ("5.", 5),
        ("0", None),
        ("6", None),
        ("12", None),
        ("Not 4", None),
    ],
)
def test_a_risk_tier_is_the_digit_that_opens_its_section(rating, tier):
    assert risk_tier(f"## Checklist\n3 points.\n## Risk tier\n{rating}\n") == tier


@pytest.mark.parametrize(
    ("comments", "count"),
    [
        (["Goal: greet\nSuccess criteria:\n- a\n- b"], 2),
        (["## Goal\nGreet.\n## Success criteria\n1. a\nwhich goes on\n2) b"], 2),
        (["**Goal:** greet", "**Success criterion:** it greets"], 1),
        (["Goal: greet\nSuccess criteria:\n- a\n- b", "Success criteria:\n- c"], 1),
        (["Goal: greet\nSuccess criteria:", "- a"], 0),
        (["Goal: greet"], 0),
        (["Success criteria:\n- a"], 0),
    ],
)
def test_the_criteria_that_were_last_stated_count_once_there_is_a_goal(comments, count):
    assert count_criteria(comments) == count
