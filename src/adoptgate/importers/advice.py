"""What to tell the user after an import: what was found, and how to put it in a gate."""

import json
from collections.abc import Iterator, Mapping

from adoptgate.importers.answers import Run
from adoptgate.importers.merging import Merged
from adoptgate.report.model import Table, table
from adoptgate.text import code, count, log_safe


def judges_table(merged: Merged) -> Table:
    rows = []
    for name, judge in merged.judges.items():
        scored = [score for score in judge.scores.values() if score.value is not None]
        costed = scored and all(score.bill.cost_usd is not None for score in scored)
        missing = len(merged.answers) - len(scored)
        rows.append([name, f"{len(scored):,}", f"{missing:,}", "known" if costed else "not known"])
    note = "A grader's error is a missing score, never a zero."
    return table("Judges", ["Name", "Scored", "Missing", "Cost"], rows, note)


def warnings(runs: Mapping[str, Run], merged: Merged) -> Iterator[str]:
    for path, run in runs.items():
        yield from (f"{path}: {warning}" for warning in run.warnings)
        if run.unanswered:
            yield f"{path}: {count(run.unanswered, 'case')} left out, with no answer to judge."
    if not merged.judges:
        yield "No answer has a score, so there is a sample and no scores file."
    if pair := _rivals(merged):
        first, second = (merged.judges[name].scores.keys() for name in pair)
        if len(both := first & second) < min(len(first), len(second)):
            yield (
                f"{code(pair[0])} and {code(pair[1])} have {count(len(both), 'answer')} in common. "
                "To compare two judges, have both grade the same stored answers."
            )


def setup(merged: Merged, sample: str, scores: str) -> list[str]:
    """Lines to print. The paths are as the gate's own files would name them."""
    lines = ["In .adoptgate/criteria.yaml, beside the rules:", "", "  judge_swap:"]
    lines.append(f"    sample: {{path: {_quoted(sample)}}}")
    if not merged.judges:
        return [*map(log_safe, lines)]
    pair = _rivals(merged)
    name = pair[0] if pair else _likeliest(merged)
    values = [value for one in pair or [name] for value in merged.judges[one].values]
    low, high = min([0, *values]), max([1, *values])
    if missing := len(merged.answers) - len(_scored_by_all(merged, pair or (name,))):
        lines.append(f"    # {missing:,} of {len(merged.answers):,} items lack a score.")
        lines.append("    # Grade them again, or allow for them with max_missing.")
    guess = "" if (low, high) == (0, 1) else "  # as found: give the real scale"
    lines += [
        "",
        "In .adoptgate/lineup.yaml:",
        "",
        "  judges:",
        "    label: v1",
        f"    rubric: {{kind: graded, scale: [{low:.12g}, {high:.12g}]}}{guess}",
        "    panel:",
        f"      - {{name: {_quoted(name)}, recorded: {_quoted(scores)}}}",
        "",
        "Then run `adoptgate freeze`, and merge that.",
    ]
    if pair:
        lines.append(f"To propose the swap, change the label, and the name to {_quoted(pair[1])}.")
    return [*map(log_safe, lines)]


def _rivals(merged: Merged) -> tuple[str, str] | None:
    """The first two judges of one metric."""
    first_of: dict[str, str] = {}
    for name, judge in merged.judges.items():
        if judge.values and (first := first_of.setdefault(judge.metric, name)) != name:
            return first, name
    return None


def _likeliest(merged: Merged) -> str:
    """The judge that most looks like the one to gate: a model, with the most scores."""

    def promise(name: str) -> tuple[int, int]:
        scored = [s for s in merged.judges[name].scores.values() if s.value is not None]
        return sum(bool(s.grader or s.bill.input_tokens) for s in scored), len(scored)

    return max(merged.judges, key=promise)


def _scored_by_all(merged: Merged, names: tuple[str, ...]) -> set[str]:
    columns = (merged.judges[name].scores.items() for name in names)
    return set.intersection(*({i for i, s in column if s.value is not None} for column in columns))


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
