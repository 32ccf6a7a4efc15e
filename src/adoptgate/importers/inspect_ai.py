"""Inspect AI's logs: one score for each scorer, or for each key of a scorer's mapping."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from pydantic import JsonValue

from adoptgate.importers.answers import Answer, Bill, Foreign, Run, Score, as_text, total
from adoptgate.text import code

# As Inspect's own metrics read them: correct, partial, incorrect, no answer.
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_SCORER_FAILED = ("grader_failed", "scoring_failed", "excluded")
# Older versions mark the answer incorrect when the grader's reply cannot be read.
_NO_GRADE = "Grade not found in model output"


class _Part(Foreign):
    text: str | None = None


class _Message(Foreign):
    role: str = "user"
    content: str | list[_Part] = ""


class _Choice(Foreign):
    message: _Message


class _Usage(Foreign):
    input_tokens: float = 0
    input_tokens_cache_read: float | None = None
    input_tokens_cache_write: float | None = None
    output_tokens: float = 0
    reasoning_tokens: float | None = None
    total_cost: float | None = None


class _Output(Foreign):
    choices: list[_Choice] = []
    completion: str = ""
    usage: _Usage | None = None
    error: str | None = None


class _Score(Foreign):
    value: JsonValue = None
    explanation: str | None = None
    reason: str | None = None


class _Sample(Foreign):
    id: int | str
    epoch: int = 1
    input: str | list[_Message]
    target: JsonValue = None
    output: _Output = _Output()
    scores: dict[str, _Score] | None = None
    metadata: dict[str, JsonValue] | None = None
    events: list[dict[str, object]] = []
    attachments: dict[str, str] = {}


class _Eval(Foreign):
    model: str


class _Header(Foreign):
    eval: _Eval
    status: str = "started"


def read(header: object, samples: Iterable[object]) -> Run:
    """Samples are taken one at a time, since their transcripts are far larger than the answers."""
    log = _Header.model_validate(header)
    found = [
        ((str(sample.id), sample.epoch), _answer(sample, log.eval.model))
        for sample in map(_Sample.model_validate, samples)
    ]
    answers = [answer for _, answer in sorted(found, key=lambda pair: pair[0]) if answer]
    warning = f"The log's status is {code(log.status)}, so it may hold only part of the task."
    warnings = () if log.status == "success" else (warning,)
    return Run("Inspect AI", answers, len(found) - len(answers), warnings)


def _answer(sample: _Sample, model: str) -> Answer | None:
    output = sample.output
    if output.error or not (output.choices or output.completion):
        return None

    def text(content: str | list[_Part]) -> str:
        """Long text is stored once, as an attachment. Thinking and images have no `text`."""
        if not isinstance(content, str):
            return "\n".join(text(part.text) for part in content if part.text)
        scheme, _, key = content.partition("://")
        return sample.attachments.get(key, content) if scheme == "attachment" else content

    asked = [_Message(content=sample.input)] if isinstance(sample.input, str) else sample.input
    turns: JsonValue = [{"role": turn.role, "content": text(turn.content)} for turn in asked]
    return Answer(
        input=text(asked[0].content) if len(asked) == 1 else as_text(turns),
        output=text(output.completion or output.choices[0].message.content),
        system=model,
        reference=as_text(sample.target),
        columns=sample.metadata or {},
        scores=[*_scores(sample)],
    )


def _scores(sample: _Sample) -> Iterator[Score]:
    calls = _calls_by_scorer(sample.events)
    for scorer, score in (sample.scores or {}).items():
        grader = "+".join(sorted({str(call.get("model")) for call in calls[scorer]}))
        failed = score.reason in _SCORER_FAILED or (score.explanation or "").startswith(_NO_GRADE)
        if isinstance(score.value, dict):  # one bill cannot be shared out among the keys
            for key, value in score.value.items():
                yield Score(f"{scorer}.{key}", None if failed else _number(value), grader)
        else:
            bill = total(_bill(call.get("output")) for call in calls[scorer])
            yield Score(scorer, None if failed else _number(score.value), grader, bill)


def _calls_by_scorer(
    events: Sequence[Mapping[str, object]],
) -> dict[str, list[Mapping[str, object]]]:
    """Scorers run last, one after another. Each begins a span, or in older versions a step."""
    calls, scorer = defaultdict(list), ""
    for event in events:
        if event.get("event") in ("span_begin", "step") and event.get("type") == "scorer":
            scorer = str(event.get("name"))
        elif event.get("event") == "model" and scorer:
            calls[scorer].append(event)
    return calls


def _bill(output: object) -> Bill:
    if not (usage := _Output.model_validate(output or {}).usage):
        return Bill()
    cached = (usage.input_tokens_cache_read or 0) + (usage.input_tokens_cache_write or 0)
    return Bill(
        usage.total_cost, usage.input_tokens + cached, usage.output_tokens, usage.reasoning_tokens
    )


def _number(value: JsonValue) -> float | None:
    """Inspect counts a value that it cannot read as 0. Here it is missing."""
    if isinstance(value, str):
        value = _GRADES.get(value, _WORDS.get(value.lower(), value))
    with suppress(ValueError, OverflowError):
        if isinstance(value, int | float | str) and math.isfinite(number := float(value)):
            return number
    return None
