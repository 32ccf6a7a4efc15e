"""A gate whose files are typed out, so that tests can count lines and make slips."""

import yaml

from tests.support.project import CRITERIA, LINEUP, Project

LOCK = ".adoptgate/criteria.lock"
SAMPLE = ".adoptgate/answers.csv"
SCORES = ".adoptgate/scores.csv"

CRITERIA_TEXT = """\
version: 1
budget_usd: 10
endpoints:
  lab: {api: openai-chat, url: "http://127.0.0.1:9/v1"}
prices:
  lab/big: {input: 0, output: 0}
  lab/small: {input: 0, output: 0}
judge_swap:
  sample: {path: answers.csv}
  pass_line: 0.6
  rules:
    - {metric: crossing_rate, max: 5%}
"""
LINEUP_TEXT = """\
version: 1
judges:
  label: v1
  rubric: {kind: graded, scale: [0, 10], instructions: Rate it.}
  panel:
    - {name: first, use: lab/big, params: {temperature: 0, top_p: 1}}
    - {name: second, recorded: scores.csv}
"""


def scores(judge, values):
    return [{"id": f"a{n}", "judge": judge, "score": value} for n, value in enumerate(values)]


class TypedGate(Project):
    def __init__(self, root):
        super().__init__(root)
        self.write(CRITERIA, CRITERIA_TEXT)
        self.write(LINEUP, LINEUP_TEXT)
        rows = [
            {"id": f"a{n}", "input": f"question {n}", "output": f"answer {n}"} for n in range(4)
        ]
        self.write(SAMPLE, rows)
        self.write(SCORES, scores("second", [2, 7, 4, 9]))

    def replace(self, path, old, new):
        text = (self.root / path).read_text()
        assert old in text
        self.write(path, text.replace(old, new, 1))

    def freeze(self):
        result = self.cli("freeze")
        assert result.code == 0, result.output
        return yaml.safe_load((self.root / LOCK).read_text())

    def refusal(self):
        """What `freeze` says as it refuses the files: the cause, and the fix on its own line."""
        before = (self.root / LOCK).exists()
        result = self.cli("freeze")
        assert result.code == 2, result.output
        assert (self.root / LOCK).exists() == before
        cause, fix = result.output.splitlines()
        assert fix
        return f"{cause.removeprefix('Error: .adoptgate/')} {fix}"

    def is_swap(self):
        """Commits the work tree on a branch. A swap shows in that it wants a new label."""
        self.git("checkout", "-q", "-B", "change")
        self.commit()
        report = self.run().report
        assert report["verdict"] == "no-swap" or "The judges changed" in report["reason"], report
        return report["verdict"] != "no-swap"
