"""A small model gate, and the pull requests that people open against it."""

import json
import re

from tests.support.project import CRITERIA, LINEUP, Project

CASES = ".adoptgate/cases.jsonl"
MODELS = ("old", "new", "other", "grader", "gpt-judge", "gpt-new", "claude-judge")
CONCEPTS = ("refunds", "shipping", "billing", "accounts")
RIGHT_AMOUNT = {"name": "right_amount", "contains": "{{ reference }}"}
UNLICENSED = [{"allow": "unlicensed", "reason": "No labels yet."}]
GRADED = {"kind": "graded", "scale": [0, 10], "instructions": "Rate the answer."}
LLMBAR = {
    "prompt": "{{ input }}\nOutput (a): {{ first }}\nOutput (b): {{ second }}",
    "pattern": r"Output \((a|b)\) is better",
    "verdicts": {"a": "first", "b": "second"},
}


def cases(size):
    return [
        {
            "id": f"c{n}",
            "input": f"question {n}",
            "reference": f"${n}.50",
            "concept": CONCEPTS[n % len(CONCEPTS)],
        }
        for n in range(size)
    ]


def good(n):
    return f"Under POL-7 you get ${n}.50."


def wrong_on(numbers):
    """A model that gives the right amount except on these cases."""
    return lambda ask: "Under POL-7 you get nothing." if ask.item in numbers else good(ask.item)


def fenced(ask, tag):
    return re.search(rf"<{tag}-(\w+)>\n(.*)\n</{tag}-\1>", ask.prompt, re.DOTALL)[2]


def grader(ask):
    """Gives 9 to an answer with an amount in it, and 2 to any other."""
    return 9 if "$" in fenced(ask, "answer") else 2


def prefers_amounts(ask):
    first, second = ("$" in fenced(ask, f"{place}-answer") for place in ("first", "second"))
    return json.dumps({"winner": "tie" if first == second else "first" if first else "second"})


class ModelGate(Project):
    """`lab/old` answers 20 cases, of which at most 5% may regress."""

    def set_up(self, server, *, size=20, judges=(), rubric=GRADED, model=None, **section):
        self.write_files(server, size=size, judges=judges, rubric=rubric, model=model, **section)
        self.register()
        return self

    def write_files(self, server, *, size=20, judges=(), rubric=GRADED, model=None, **section):
        """A key of the section that is given as None is left out."""
        for name in ("old", "new", "other", "gpt-new"):
            server.models.setdefault(name, wrong_on(()))
        for name in judges:
            server.models.setdefault(name, grader)
        if not (self.root / CASES).exists():
            self.write(CASES, cases(size))
        standard = {
            "sample": {"path": "cases.jsonl"},
            "checks": [RIGHT_AMOUNT],
            "rules": [{"metric": "regression_rate", "max": "5%"}],
        }
        criteria = {
            "version": 1,
            "budget_usd": 10,
            "endpoints": {"lab": {"api": "openai-chat", "url": server.url}},
            "prices": {f"lab/{name}": {"input": 1, "output": 2} for name in MODELS},
            "model_swap": _given(standard | section),
        }
        lineup = {"version": 1, "model": model or {"use": "lab/old"}}
        if judges:
            criteria["exceptions"] = UNLICENSED
            panel = [{"name": name, "use": f"lab/{name}"} for name in judges]
            lineup["judges"] = {"rubric": rubric, "panel": panel}
        self.write(CRITERIA, criteria)
        self.write(LINEUP, lineup)

    def propose(self, model="new", **settings):
        self.branch()
        with self.editing(LINEUP) as lineup:
            lineup["model"] = _given(lineup["model"] | {"use": model and f"lab/{model}"} | settings)
        self.commit(f"Swap to {model}")
        return self

    def amend(self, files=None, **section):
        """Merges a change to the section, and to any files, straight into main."""
        self.git("checkout", "-q", "main")
        with self.editing(CRITERIA) as criteria:
            criteria["model_swap"] = _given(criteria["model_swap"] | section)
        for path, content in (files or {}).items():
            self.write(path, content)
        self.register()


def _given(mapping):
    return {key: value for key, value in mapping.items() if value is not None}


def table(result, title):
    return next(t["rows"] for t in result.report["tables"] if t["title"].startswith(title))
