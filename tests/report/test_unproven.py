"""The terminal names what a longer search would reach, and counts the rest."""

import pytest

from forkcheck.model.contract import Subject
from forkcheck.model.summary import Summary
from forkcheck.report.unproven import untried


@pytest.mark.parametrize(
    ("missed", "left_out", "text"),
    [
        ([], [], ""),
        (["drop"], [], "drop"),
        ([], ["map", "retries=1"], "2 features (map, retries=1) that these scenarios do not draw"),
        (["drop"], ["abort", *"abcde"], "drop; 1 fault and 5 other features that these scenarios do not draw"),
        (list("abcdefghij"), [], "a, b, c, d, e, f, g, h and 2 more"),
    ],
)
def test_what_was_not_exercised_is_told_in_a_line(missed, left_out, text):
    summary = Summary(command="run", subject=Subject("any", ""), not_exercised=missed + left_out, left_out=left_out)
    assert untried(summary) == text
