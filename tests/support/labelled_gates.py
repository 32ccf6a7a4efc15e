"""Gates with a labelled set, whose annotators and judges are simulated."""

from tests.support.gates import JudgeGate
from tests.support.model_gates import ModelGate
from tests.support.models import usual_score
from tests.support.project import CRITERIA, Project

LABELLED = ".adoptgate/labelled.jsonl"
LABELS = ".adoptgate/labels.csv"
FIRST = 1000  # the labelled answers' numbers begin here, and their ids repeat a sample's


def labelled(size=60, **columns):
    """`columns` are functions of an answer's number."""
    return [
        {"id": f"a{n - FIRST}", "input": f"question {n}", "output": f"answer {n}"}
        | {name: cell(n) for name, cell in columns.items()}
        for n in range(FIRST, FIRST + size)
    ]


def labels(size=60, label=usual_score, annotators=("one", "two")):
    return [
        {"id": f"a{n - FIRST}", "annotator": name, "label": label(n)}
        for n in range(FIRST, FIRST + size)
        for name in annotators
    ]


def wrong_on(count):
    """A judge that puts the first `count` labelled answers on the other side of the line."""

    def judge(ask):
        score = usual_score(ask.item)
        return (2 if score >= 6 else 9) if 0 <= ask.item - FIRST < count else score

    return judge


class Labelling(Project):
    def add_labels(self, sample=None, given=None, *, register=True, **section):
        """Half of the 60 answers pass a line at 0.6, and two annotators agree on all of them."""
        self.git("checkout", "-q", "main")
        self.write(LABELLED, sample or labelled())
        self.write(LABELS, given or labels(len(sample or labelled())))
        files = {"sample": {"path": "labelled.jsonl"}, "labels": {"path": "labels.csv"}}
        with self.editing(CRITERIA) as criteria:
            criteria["calibration"] = files | {"pass_line": 0.6} | section
            criteria["endpoints"]["lab"]["retries"] = 0
            criteria.pop("exceptions", None)
        if register:
            self.register()
        return self

    def allow(self, allowance, **subject):
        self.git("checkout", "-q", "main")
        with self.editing(CRITERIA) as criteria:
            criteria["exceptions"] = [{"allow": allowance, "reason": "We have to.", **subject}]
        self.register()

    def calibrate(self, *args):
        return self.cli("calibrate", *args, out=True)

    def monitor(self, *args):
        return self.cli("monitor", *args, out=True)


class LabelledJudges(Labelling, JudgeGate):
    pass


class LabelledModel(Labelling, ModelGate):
    pass
