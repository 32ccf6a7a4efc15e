"""Which judges may score a model swap, and their jobs."""

from dataclasses import replace

from adoptgate.measure import comparing, jobs
from adoptgate.measure.jobs import Answers, Call, Computation
from adoptgate.measurements import Series
from adoptgate.snapshot import vendors
from adoptgate.snapshot.resolved import Judge, Lineup, Model
from adoptgate.spec.pairwise import Pairwise
from adoptgate.spec.samples import Item
from adoptgate.swaps.models.answers import transcript
from adoptgate.trial.record import Trial


def vendors_of(model: Model) -> set[str]:
    """A pull request writes `vendor`, so it adds to what the name shows and cannot hide it."""
    named = vendors.of_name(model.callee.model) if model.callee else None
    return {vendor for vendor in (vendors.of(model), named) if vendor}


def is_kin(judge: Judge, model: Model) -> bool:
    itself = judge.callee and model.callee and judge.callee.model == model.callee.model
    return bool(itself) or vendors.of(judge) in vendors_of(model)


def impartial(*lineups: Lineup) -> list[Judge]:
    """A judge of either model's vendor scores neither, so that both face the same panel."""
    panel, models = lineups[0].panel, [lineup.model for lineup in lineups if lineup.model]
    judges = panel.judges if panel else []
    return [judge for judge in judges if not any(is_kin(judge, model) for model in models)]


def reseated(then: Trial, now: Trial) -> list[str]:
    """The names of the judges of both trials' panels who may score in one and not the other."""
    before, after = (
        {
            judge.identity: (judge.name, judge in impartial(trial.incumbent, trial.candidate))
            for judge in (trial.incumbent.panel.judges if trial.incumbent.panel else ())
        }
        for trial in (then, now)
    )
    return [name for key, (name, sits) in after.items() if key in before and before[key][1] != sits]


def grading(judge: Judge, answering: Call | Computation, series: Series | None = None) -> Call:
    """As `jobs.grading`, but the judge sees the answer's tool calls too."""
    job = jobs.grading(judge, answering, repeat=answering.series.repeat)

    def whole(answers: Answers) -> Answers:
        return [replace(answer, text=transcript(answer)) for answer in answers]

    return replace(
        job,
        series=series or job.series,
        request=lambda item, answers: job.request(item, whole(answers)),
        read=lambda item, answers, reply: job.read(item, whole(answers), reply),
    )


def comparing_in_order(
    judge: Judge,
    how: Pairwise,
    first: Call | Computation,
    second: Call | Computation,
    series: Series,
) -> Call:
    def shown(item: Item, answers: Answers) -> tuple[str, str]:
        return transcript(answers[0]), transcript(answers[1])

    return comparing.comparing(judge, shown, series=series, how=how, needs=[first, second])
