"""A small judge gate, and the pull requests that people open against it."""

from tests.support.project import CRITERIA, LINEUP, Project

SAMPLE = ".adoptgate/answers.jsonl"
MODELS = ("old", "new", "other", "second", "third", *(f"try{number}" for number in range(9)))


def answers(numbers):
    return [
        {"id": f"a{n}", "input": f"question {n}", "output": f"answer {n}", "system": f"s{n % 3}"}
        for n in numbers
    ]


class JudgeGate(Project):
    """Judged by `lab/old`, with 40 answers and at most 5% allowed to cross a line at 0.6."""

    def set_up(self, server, *, size=40, panel=("old",), section=None, **criteria):
        self.write(SAMPLE, answers(range(size)))
        rules = [{"metric": "crossing_rate", "max": "5%"}]
        swap = {"sample": {"path": "answers.jsonl"}, "pass_line": 0.6, "rules": rules}
        standard = {
            "version": 1,
            "budget_usd": 10,
            "endpoints": {"lab": {"api": "openai-chat", "url": server.url}},
            "prices": {f"lab/{model}": {"input": 1, "output": 2} for model in MODELS},
            "judge_swap": swap | (section or {}),
        }
        self.write(CRITERIA, standard | criteria)
        judges = [{"name": f"judge{n}", "use": f"lab/{model}"} for n, model in enumerate(panel)]
        rubric = {"kind": "graded", "scale": [0, 10], "instructions": "Rate the answer."}
        self.write(
            LINEUP, {"version": 1, "judges": {"label": "v1", "rubric": rubric, "panel": judges}}
        )
        self.register()
        return self

    def set_judge(self, model, label="v2", position=0, **settings):
        with self.editing(LINEUP) as lineup:
            lineup["judges"]["label"] = label
            judge = {"name": f"judge{position}", "use": f"lab/{model}", **settings}
            lineup["judges"]["panel"][position] = judge

    def set_recorded_judge(self, name, file, label):
        with self.editing(LINEUP) as lineup:
            lineup["judges"] |= {"label": label, "panel": [{"name": name, "recorded": file}]}

    def propose(self, model="new", label="v2", *, branch="swap", **settings):
        self.branch(branch)
        self.set_judge(model, label, **settings)
        return self.commit(f"Swap to {model}")

    def amend(self, section=None, *, sample=None, **criteria):
        """Merges a change to the criteria or the sample straight into main."""
        self.git("checkout", "-q", "main")
        with self.editing(CRITERIA) as written:
            written["judge_swap"] |= section or {}
            written |= criteria
        if sample is not None:
            self.write(SAMPLE, sample)
        self.register()
