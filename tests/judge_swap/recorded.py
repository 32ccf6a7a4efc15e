"""A judge swap between two lists of recorded scores, from 0 to 10."""

from tests.support.project import CRITERIA, LINEUP

RUBRIC = {"kind": "graded", "scale": [0, 10], "instructions": "Rate the answer."}


def rows(judge, scores, costs=None):
    """None is an empty cell."""
    costs = costs or [None] * len(scores)
    return [
        {"id": f"a{n}", "judge": judge, "score": score, "cost_usd": cost}
        for n, (score, cost) in enumerate(zip(scores, costs, strict=True))
    ]


def lineup(label, *judges, rubric=RUBRIC):
    """Each judge is a name in scores.csv, or a whole entry."""
    panel = [{"name": j, "recorded": "scores.csv"} if isinstance(j, str) else j for j in judges]
    return {"version": 1, "judges": {"label": label, "rubric": rubric, "panel": panel}}


def write(project, size, scores, rules, panel=("old",), columns=None, **section):
    sample = [
        {"id": f"a{n}", **{name: cells[n] for name, cells in (columns or {}).items()}}
        for n in range(size)
    ]
    project.write(".adoptgate/sample.csv", sample)
    project.write(".adoptgate/scores.csv", scores)
    swap = {"sample": {"path": "sample.csv"}, "pass_line": 0.6, "rules": rules, **section}
    project.write(CRITERIA, {"version": 1, "judge_swap": swap})
    project.write(LINEUP, lineup("v1", *panel))


def register(project, *files, **settings):
    write(project, *files, **settings)
    project.register()


def propose(project, *panel, **settings):
    project.branch()
    project.write(LINEUP, lineup("v2", *panel, **settings))
    project.commit()
    return project.run()


def swap(project, before, after, rules, costs=(None, None), **settings):
    scores = rows("old", before, costs[0]) + rows("new", after, costs[1])
    register(project, len(before), scores, rules, **settings)
    return propose(project, "new")


def statuses(result):
    return [rule["status"] for rule in result.report["rules"]]
