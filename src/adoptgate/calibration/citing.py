"""How a swap's report and measurements cite the licence that its judges hold."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from adoptgate.calibration import biases, findings, measures, probes, tables, validity
from adoptgate.calibration.tables import figure
from adoptgate.measure import comparing
from adoptgate.measurements import Measurement, Measurements
from adoptgate.report.model import Table
from adoptgate.snapshot.resolved import panel_identity
from adoptgate.text import code, codes
from adoptgate.trial.evidence import Evidence
from adoptgate.trial.licence import Held, Licence, Sitting


def kappa_of(held: Held) -> float | None:
    figures = held.licence and held.licence.figures
    return figures.kappas[panel_identity(held.judges)].value if figures else None


def record(sitting: Sitting) -> str:
    return (
        f"judges {code(panel_identity(sitting.judges))}, rubric {code(sitting.rubric)} and "
        f"labelled set {code(sitting.labelled[:16])}, on {sitting.measured:%Y-%m-%d}"
    )


def stamp(
    table: Measurements, licences: Sequence[Held], seats: Mapping[str, str] | None = None
) -> None:
    """Each score names the licence that its judge holds. `seats` are judges' other instruments."""
    ids = {
        judge: held.licence.sitting.id
        for held in licences
        if held.licence and held.decisions
        for judge in held.judges
    }
    ids |= {instrument: ids[judge] for instrument, judge in (seats or {}).items() if judge in ids}
    for measurement in table:
        measurement.licence = None if measurement.failure else ids.get(measurement.instrument)


def stamp_trial(evidence: Evidence, verdict: str) -> None:
    panel = evidence.record.trial.candidate.panel
    how = getattr(evidence.criteria.model_swap, "pairwise", None)
    seats = {comparing.instrument(j, how): j.identity for j in (panel.judges if panel else ())}
    stamp(evidence.measurements, held_after(evidence, verdict), seats)


def is_aside(measurement: Measurement) -> bool:
    """Whether it is a probe's or the labelled set's, and so no grade of a swap's own sample."""
    return measurement.subject.startswith((":", findings.LABELLED))


def licence_of(evidence: Evidence, verdict: str) -> Licence | None:
    """For a judge swap's entry in the ledger. It has figures once the candidate is adopted."""
    found = findings.of_swap(evidence)
    if found is None:
        return None
    return found.licence if verdict == "adopt" else Licence(sitting=found.sitting)


def held_after(evidence: Evidence, verdict: str) -> list[Held]:
    """What the standing holds, and what an adopted candidate earned in this trial."""
    licences, found = evidence.record.standing.licences, findings.of_swap(evidence)
    if found is None or verdict != "adopt":
        return licences
    sitting = found.sitting
    claim = validity.Claim(
        section=found.section,
        judges=found.panel,
        panel=panel_identity(sitting.judges),
        labelled=sitting.labelled,
        rows={},
        lacking=sitting.lacking,
        today=evidence.record.run.started,
    )
    return [*licences, claim.held([validity.Filed(found.licence, grants=True)])]


def summary(licences: Sequence[Held]) -> Iterator[str]:
    for held in {tuple(held.judges): held for held in licences}.values():
        yield from _stated(held, codes(held.names))


def swap_summary(evidence: Evidence, licences: Sequence[Held]) -> Iterator[str]:
    """The two panels of a judge swap mostly have the same names, so they go by their sides."""
    if evidence.record.trial.kind != "judge_swap":
        return summary(licences)
    return chain.from_iterable(map(_stated, licences, ("the incumbent", "the candidate")))


def _stated(held: Held, who: str) -> Iterator[str]:
    if held.licence and held.decisions:
        yield (
            f"With a kappa of {figure(kappa_of(held))} against people, the licence of {who} to "
            f"{codes(held.decisions)} lasts until {held.until:%Y-%m-%d}."
        )


def provenance(licences: Sequence[Held]) -> dict[str, str]:
    return {
        f"Licence {held.licence.sitting.id}": record(held.licence.sitting)
        for held in licences
        if held.licence and held.decisions
    }


def warnings(evidence: Evidence, licences: Sequence[Held]) -> Iterator[str]:
    section = evidence.criteria.calibration
    for held in licences[len(evidence.record.standing.licences) :]:
        if section and validity.GATE in section.decisions and not held.may_gate:
            yield (
                f"The new judges earn no licence to gate: {held.why}. Until they do, `release` and "
                "any model swap that rests on them need `allow: unlicensed`."
            )


def swap_tables(evidence: Evidence) -> Iterator[Table]:
    """The disagreements are left to `calibrate`, which keeps count of what it has listed."""
    trial, section = evidence.record.trial, evidence.criteria.judge_swap
    if trial.kind != "judge_swap" or section is None or not evidence.items:
        return
    if any(probes.probe_of(rule.metric) for rule in section.rules):
        yield from tables.probed(biases.of_swap(evidence))
    found, incumbent = findings.of_swap(evidence), trial.incumbent.panel
    if not (found and incumbent):
        return
    benches = [*tables.seats(found.panel), ("The incumbent panel", incumbent.judges)]
    measured = [(name, measures.measure(found, judges)) for name, judges in benches]
    if measured := [(name, figures) for name, figures in measured if figures.items]:
        yield tables.against_people(measured, folded=True)
        for one in tables.probed(found.graded):
            yield one.model_copy(update={"title": f"{one.title}, on the labelled set"})
