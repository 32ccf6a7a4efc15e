"""JUnit reports that depart from the usual layout."""

import pytest

from adoptgate.scoring import junit


def outcomes(tests, below=""):
    report = f'<testsuite name="s">{tests}</testsuite>{below}'
    return [result.outcome for result in junit.read([report.encode()], "file").values()]


@pytest.mark.parametrize(
    ("attributes", "outcome"),
    [
        ('status="FAILED"', "failure"),
        ('status="error"', "error"),
        ('status="run" result="skipped"', "skipped"),
        ('status="run" result="completed"', "passed"),
    ],
)
def test_an_outcome_that_is_only_in_an_attribute(attributes, outcome):
    assert outcomes(f'<testcase name="a" {attributes}/>') == [outcome]


def test_a_subtest_is_a_test():
    tests = '<testcase name="a"><testcase name="b"><failure/></testcase></testcase>'
    assert outcomes(tests) == ["passed", "failure"]


def test_only_plain_text_may_follow_the_report():
    assert outcomes('<testcase name="a"/>', "\nDone in 3s.\n") == ["passed"]
    with pytest.raises(SyntaxError):
        outcomes('<testcase name="a"/>', '<testsuite name="t"><testcase')
