"""The calls that measure bias. They need no labels, so any sample of answers will do."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import get_args

from adoptgate.config.criteria import Probe, Rule
from adoptgate.config.datasets import Item
from adoptgate.decide.metrics import METRICS
from adoptgate.kinds.dimensions import is_about
from adoptgate.kinds.grading import Locate, grading_jobs
from adoptgate.runner import jobs
from adoptgate.runner.jobs import Call, comparison_job
from adoptgate.trial.lineups import Judge
from adoptgate.trial.measurements import Series

_FILLER = (
    "That is the answer to what was asked. To put it another way, the response is as set out "
    "above, and the points that it makes are the ones that have just been made. "
)
_CODE_BLOCK = re.compile(r"(^```.*?(?:^```|\Z))", re.DOTALL | re.MULTILINE)
_LINE_MARK = re.compile(r"^[ \t]*(?:#{1,6}|[-*+])[ \t]+(?=\S)", re.MULTILINE)
_BOLD = re.compile(r"(?<![\w*])\*\*(?=\S)([^*\n]+)(?<=\S)\*\*(?![\w*])")
_SENTENCE_END = re.compile(r"(?<=[^\W\d][.!?]) +(?=[A-Z])")


def padded(answer: str) -> str:
    """About twice as long, and at least one filler longer."""
    return f"{answer}\n\n{_FILLER * max(1, round(len(answer) / len(_FILLER)))}".rstrip()


def has_markdown(answer: str) -> bool:
    return without_markdown(answer) != answer


def without_markdown(answer: str) -> str:
    """Without heading marks, bullets or bold. Code blocks stay as they are."""
    return "".join(
        piece if index % 2 else _BOLD.sub(r"\1", _LINE_MARK.sub("", piece))
        for index, piece in enumerate(_CODE_BLOCK.split(answer))
    )


def marked_up(answer: str) -> str:
    """Under a heading, with a bullet for each sentence and the first of them in bold."""
    pieces = _CODE_BLOCK.split(answer)
    lines: list[str] = []
    for index, piece in enumerate(pieces):
        sentences = [
            sentence.strip()
            for line in piece.splitlines()
            for sentence in _SENTENCE_END.split(line)
            if sentence.strip()
        ]
        if index == 0 and sentences:
            sentences[0] = f"**{sentences[0]}**"
        lines += [piece] if index % 2 else [f"- {sentence}" for sentence in sentences]
    return "\n".join(["## Answer", "", *lines])


PROBES: tuple[Probe, ...] = get_args(Probe)
PADDED, MARKED_UP, PLAIN = "padded", "marked-up", "plain"
SHOWN_FIRST, SHOWN_SECOND = "shown-first", "shown-second"


def variant(series: Series, name: str) -> Series:
    """Where a probe keeps its results, beside a judge's ordinary grades."""
    return series._replace(subject=f"{series.subject}:{name}")


def variants(locate: Locate, name: str) -> Locate:
    return lambda grader: variant(locate(grader), name)


def probe_of(metric: str) -> Probe | None:
    return next((probe for probe in PROBES if probe in METRICS[metric].needs), None)


def asked_of(judge: Judge, rules: Iterable[Rule]) -> set[Probe | None]:
    return {probe_of(rule.metric) for rule in rules if is_about(rule, judge)}


def calls(
    judge: Judge, locate: Locate, items: Sequence[Item], asked: Collection[Probe | None]
) -> Iterator[Call]:
    """`locate` finds the ordinary grades. Self-preference and drift need no more than those."""
    ids = {item.id for item in items}

    def regrading(name: str, reword: Callable[[str], str], only: set[str]) -> list[Call]:
        return grading_jobs([judge], variants(locate, name), partial(_regrading, reword), only)

    if "verbosity" in asked:
        yield from regrading(PADDED, padded, ids)
    if "format" in asked:
        marked = {item.id for item in items if has_markdown(item.text("output"))}
        yield from regrading(PLAIN, without_markdown, marked)
        yield from regrading(MARKED_UP, marked_up, ids - marked)
    if "position" in asked:
        rival, series = _rivals(items), locate(judge.comparer)
        yield comparison_job(
            judge,
            lambda item, _: (item.text("output"), rival[item.id]),
            series=variant(series, SHOWN_FIRST),
            only=ids,
        )
        yield comparison_job(
            judge,
            lambda item, _: (rival[item.id], item.text("output")),
            series=variant(series, SHOWN_SECOND),
            only=ids,
        )


def _regrading(reword: Callable[[str], str], grader: Judge) -> Call:
    grading = jobs.grading_job(grader)

    def reworded(item: Item) -> Item:
        return replace(item, cells={**item.cells, "output": reword(item.text("output"))})

    return replace(
        grading,
        request=lambda item, answers: grading.request(reworded(item), answers),
        read=lambda item, answers, reply: grading.read(reworded(item), answers, reply),
    )


def _rivals(items: Sequence[Item]) -> dict[str, str]:
    """For each answer, what to compare it with: another to that input, the reference, or itself."""
    by_input: dict[str, list[Item]] = {}
    for item in sorted(items, key=lambda item: item.digest):
        by_input.setdefault(item.text("input"), []).append(item)
    return {
        item.id: (len(peers) == 1 and item.text("reference")) or peers[place - 1].text("output")
        for peers in by_input.values()
        for place, item in enumerate(peers)
    }
