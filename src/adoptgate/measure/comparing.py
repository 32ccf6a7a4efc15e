"""The job that asks a judge which of two answers is better."""

from collections.abc import Callable, Collection, Sequence

from adoptgate import digests
from adoptgate.judging import pairwise
from adoptgate.measure.jobs import Answers, Call, Computation
from adoptgate.measurements import Series
from adoptgate.snapshot.resolved import Judge
from adoptgate.spec.pairwise import Pairwise
from adoptgate.spec.samples import Item


def instrument(judge: Judge, how: Pairwise | None = None) -> str:
    """A judge that compares is another instrument than the same judge when it grades."""
    how = how or Pairwise()
    asked = [pairwise.template(how, judge.rubric), pairwise.schema(how), how.pattern, how.verdicts]
    return digests.short([judge.identity, *asked])


def comparing(
    judge: Judge,
    shown: Callable[[Item, Answers], tuple[str, str]],
    *,
    series: Series,
    how: Pairwise | None = None,
    needs: Sequence[Call | Computation] = (),
    only: Collection[str] | None = None,
) -> Call:
    """`shown` gives the two answers in their order. The score is 1 if the first one wins."""
    assert judge.callee
    asked = how or Pairwise()
    request = pairwise.requester(asked, judge.rubric)
    return Call(
        series=series,
        needs=needs,
        only=only,
        callee=judge.callee,
        request=lambda item, answers: request(item, *shown(item, answers)),
        read=lambda item, answers, got: pairwise.read(asked, got.text, *shown(item, answers)),
    )
