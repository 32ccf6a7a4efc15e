"""DeepEval's test runs: one score for each metric."""

from pydantic import JsonValue

from adoptgate.importers.answers import Answer, Bill, Foreign, Run, Score
from adoptgate.text import count


class _Metric(Foreign):
    name: str
    score: float | None = None
    error: str | None = None
    evaluation_model: str | None = None
    evaluation_cost: float | None = None
    input_token_count: float | None = None
    output_token_count: float | None = None


class _Case(Foreign):
    input: str
    actual_output: str | None = None
    expected_output: str | None = None
    context: JsonValue = None
    retrieval_context: JsonValue = None
    metadata: dict[str, JsonValue] | None = None
    additional_metadata: dict[str, JsonValue] | None = None
    metrics_data: list[_Metric] | None = None
    order: int | None = None


class _TestRun(Foreign):
    test_cases: list[_Case]
    conversational_test_cases: list[object] = []


def read(document: object) -> Run:
    run = _TestRun.model_validate(document)
    answers = [
        Answer(
            input=case.input,
            output=case.actual_output,
            reference=case.expected_output or "",
            columns={"context": case.context, "retrieval_context": case.retrieval_context}
            | (case.metadata or case.additional_metadata or {}),
            scores=[*map(_score, case.metrics_data or [])],
        )
        for case in sorted(run.test_cases, key=lambda case: case.order or 0)
        if case.actual_output is not None
    ]
    talks = len(run.conversational_test_cases)
    warning = f"{count(talks, 'conversation')} left out: an item has one input and one answer."
    return Run("DeepEval", answers, len(run.test_cases) - len(answers), (warning,) * bool(talks))


def _score(metric: _Metric) -> Score:
    # A cost of 0 is what DeepEval writes for a cached result, and for a model with no price.
    bill = Bill(
        metric.evaluation_cost or None,
        metric.input_token_count or None,
        metric.output_token_count or None,
    )
    value = None if metric.error else metric.score
    return Score(metric.name, value, metric.evaluation_model or "", bill)
