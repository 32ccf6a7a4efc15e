"""A rule on panel health that could never be fairly decided is refused before any call."""

import pytest

from tests.support.gates import SAMPLE, answers
from tests.support.project import CRITERIA, LINEUP

RELIABLE = {"metric": "panel_reliability", "min": 0.8}
SEPARATES = {"metric": "discriminating_share", "min": "50%"}


@pytest.mark.parametrize(
    ("models", "verdict"),
    [(["new"], "invalid"), (["new", "new"], "invalid"), (["new", "other"], "adopt")],
)
def test_reliability_takes_two_different_judges(gate, server, models, verdict):
    gate.set_up(server, section={"rules": [RELIABLE]}).branch()
    panel = [{"name": f"j{n}", "use": f"lab/{model}"} for n, model in enumerate(models)]
    with gate.editing(LINEUP) as lineup:
        lineup["judges"] |= {"label": "v2", "panel": panel}
    gate.commit()
    assert (gate.run().verdict, server.calls() > 0) == (verdict, verdict == "adopt")


@pytest.mark.parametrize(
    ("rule", "per_task", "message"),
    [
        (RELIABLE | {"judge": "judge0"}, 3, "about a whole panel"),
        (SEPARATES, None, "no `task` column"),
        (SEPARATES, 1, "a task that two systems answered"),
        (SEPARATES | {"each": "system"}, 3, "in the slice `s0`"),
    ],
)
def test_freeze_refuses_a_rule_that_can_have_no_value(gate, server, rule, per_task, message):
    gate.set_up(server)
    if per_task:
        rows = enumerate(answers(range(30)))
        gate.write(SAMPLE, [row | {"task": f"t{n // per_task}"} for n, row in rows])
    with gate.editing(CRITERIA) as criteria:
        criteria["judge_swap"]["rules"] = [rule]
    result = gate.cli("freeze")
    assert result.code == 2 and message in result.output
