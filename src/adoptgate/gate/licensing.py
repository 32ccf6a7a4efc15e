"""Licences looked up in the ledger, and enforced on a swap."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from adoptgate.calibration import citing, labels, review, validity
from adoptgate.calibration.study import Seated, Study
from adoptgate.calibration.validity import Claim, Filed
from adoptgate.errors import Invalid
from adoptgate.gate import exemptions, service, sittings
from adoptgate.gate.proposal import Proposal, Swap
from adoptgate.gate.service import History
from adoptgate.gate.sittings import Sittings
from adoptgate.host import Host
from adoptgate.ledger.branch import Ledger
from adoptgate.ledger.entries import Entry
from adoptgate.report.model import GateReport
from adoptgate.snapshot.identities import resolve
from adoptgate.snapshot.resolved import Judge, panel_identity
from adoptgate.snapshot.snapshot import Snapshot
from adoptgate.spec.criteria import Criteria, Exemption
from adoptgate.spec.numbers import canonical
from adoptgate.spec.rubrics import Graded
from adoptgate.swaps.judges.work import JudgeWork
from adoptgate.swaps.kind import Work
from adoptgate.text import code, codes
from adoptgate.trial.licence import Held, Licence
from adoptgate.trial.record import Ruling, Standing, Trial

ESCAPE = "Or, to go ahead without one, merge `{allow: unlicensed, reason: ...}` under `exceptions`."


def held(host: Host, gate: Snapshot, commit: str, judges: Sequence[Judge]) -> Held:
    """What these judges may decide today, under the criteria of `gate`, which is at `commit`."""
    past = service.history_at(host, Proposal(gate.path, commit, commit), commit, gate)
    return Licences(Ledger(host.repository), gate, past, host.now()).held(judges)


def called_for(criteria: Criteria) -> bool:
    """Whether the criteria expect the judges in service to hold a licence to gate."""
    return bool(criteria.calibration and validity.GATE in criteria.calibration.decisions)


class Licences:
    def __init__(self, ledger: Ledger, gate: Snapshot, past: History, now: datetime) -> None:
        self._ledger, self._gate, self._now = ledger, gate, now
        self._past = past

    def held(self, judges: Sequence[Judge], newest: Licence | None = None) -> Held:
        """`newest` is a sitting that is not in the ledger yet."""
        gate, section = self._gate, self._gate.criteria.calibration
        if section is None or gate.lineup.judges is None:
            return Held(
                judges=sorted(judge.identity for judge in judges),
                names=[judge.name for judge in judges],
                why="they were never measured against people",
                fix="Have two people label some answers (`adoptgate sheet`), and register a "
                f"`calibration` section. {validity.CALIBRATE}",
            )
        labelled = labels.read(gate, gate.lineup.judges.rubric)
        rows = Seated(judges, gate).rows(labelled.sample)
        lacking = [*labels.lacking_slices(gate, labelled)]
        panel, identities = resolve(gate).panel, {judge.identity for judge in judges}
        if panel and identities <= {judge.identity for judge in panel.judges}:
            whole = panel.identity
        else:
            whole = panel_identity(judge.identity for judge in judges)
        claim = Claim(section, judges, whole, labelled.digest, rows, lacking, self._now)
        return claim.held([*self._filed(claim), *([Filed(newest, grants=True)] if newest else [])])

    def retries(self, judges: Sequence[Judge]) -> list[Exemption]:
        """The exceptions that set a calibration of these judges aside."""
        identities = {judge.identity for judge in judges}
        found = (
            exemptions.retry_of(self._gate.criteria, licence.sitting.id)
            for _, licence in self._concluded()
            if identities <= set(licence.sitting.judges)
        )
        return [*dict.fromkeys(filter(None, found))]

    def objection(self, found: Held) -> tuple[Ruling | None, list[Exemption]]:
        """What stops these judges from gating, or else the exceptions that let them."""
        if found.may_gate:
            return None, []
        if allowed := self._gate.criteria.allowed("unlicensed"):
            return None, allowed[:1]
        reason = f"There is no licence for {codes(found.names)} to gate: {found.why}."
        return Ruling(verdict="incomplete", reason=reason, fix=f"{found.fix} {ESCAPE}"), []

    def enforce(self, standing: Standing, work: Work, trial: Trial) -> Standing:
        """The standing, with the licences that this trial's scores rest on."""
        old, new = trial.incumbent.panel, trial.candidate.panel
        changes: dict[str, object] = {}
        relied_on = [*standing.exceptions]
        if work.study and old and new:
            changes = {"calibration": work.study.sitting, "licences": [self.held(old.judges)]}
            relied_on += self.retries(new.judges)
        elif work.deciding_judges:
            licences, unlicensed, ruling = [], [], standing.ruling
            for judges, indices in _benches(work):
                licences.append(self.held(judges))
                objection, exceptions = self.objection(licences[-1])
                relied_on += [*exceptions, *self.retries(judges)]
                unlicensed += indices if objection else []
                ruling = ruling or objection
            changes = {"licences": licences, "unlicensed_rules": unlicensed, "ruling": ruling}
        return standing.model_copy(update={**changes, "exceptions": [*dict.fromkeys(relied_on)]})

    def _concluded(self) -> list[tuple[Entry, Licence]]:
        entries = self._ledger.of(self._gate.path)
        return [(e, e.licence) for e in entries if e.licence and e.licence.figures]

    def _filed(self, claim: Claim) -> list[Filed]:
        """`allow: retry` sets aside the sitting that it names, and that panel's earlier ones."""
        merged = {self._gate.terms, *(state.terms for state in self._past.states)}
        filed: list[Filed] = []
        for entry, licence in self._concluded():
            rounds = licence.sitting.rounds
            lifted = exemptions.retry_of(self._gate.criteria, licence.sitting.id)
            if claim.covers(licence) and lifted:
                filed = [one for one in filed if not claim.covers(one.licence)]
            elif entry.terms in merged:
                filed.append(Filed(licence, grants=True))
            elif claim.covers(licence) and all(
                rounds[j.identity].url == sittings.address(self._gate, j) for j in claim.judges
            ):
                filed.append(Filed(licence, grants=False))
        return filed


def calibrate_candidate(
    work: Work, swap: Swap, trial: Trial, ledger: Ledger, now: datetime
) -> None:
    """Adds the candidate's calibration to a judge swap, where the criteria have a labelled set."""
    old, new = trial.incumbent.panel, trial.candidate.panel
    if not (isinstance(work, JudgeWork) and swap.base.criteria.calibration and old and new):
        return
    _check_scale(swap)
    labelled = review.checked(swap.base, swap.head, new)
    own = [e.licence for e in ledger.of(trial.gate) if e.trial == trial.id and e.licence]
    work.take_on(
        Sittings(ledger, swap.base, now).plan(
            labelled,
            Seated(new.judges, swap.head),
            Seated(old.judges, swap.base) if work.needs("incumbent") else None,
            pinned=own[-1].sitting.rounds if own else None,
        )
    )


def clear_for_release(report: GateReport, licences: Licences, gate: Snapshot) -> GateReport:
    """A lineup that was admitted, held back if the criteria call for a licence that it lacks."""
    panel = resolve(gate).panel
    if not (panel and called_for(gate.criteria)):
        return report
    found = licences.held(panel.judges)
    objection, allowed = licences.objection(found)
    if objection:
        return report.model_copy(
            update={
                "verdict": "reject",
                "tone": "bad",
                "headline": "Not cleared for release: the judges have no licence",
                "reason": objection.reason,
                "fix": f"If this clone lacks the ledger, add `--fetch`. {objection.fix}",
            }
        )
    relied_on = [*allowed, *licences.retries(panel.judges)]
    return report.model_copy(
        update={
            "summary": [*report.summary, *citing.summary([found])],
            "warnings": [*report.warnings, *map(exemptions.stated, relied_on)],
            "exceptions": [*report.exceptions, *relied_on],
            "provenance": report.provenance | citing.provenance([found]),
        }
    )


def is_outgrown(source: Entry, study: Study | None) -> bool:
    """Whether a trial's verdict came without the calibration that is asked for today."""
    return study is not None and (source.licence and source.licence.sitting) != study.sitting


def _benches(work: Work) -> Iterator[tuple[list[Judge], list[int]]]:
    """Who decides, and which rules. With no rule of today's, it is for an earlier one."""
    by_name: dict[str | None, list[int]] = {} if work.judged_rules else {None: []}
    for index, rule in work.judged_rules.items():
        by_name.setdefault(rule.judge, []).append(index)
    for name, indices in by_name.items():
        named = [judge for judge in work.deciding_judges if judge.name == name]
        yield named or [*work.deciding_judges], indices


def _check_scale(swap: Swap) -> None:
    """People's numbers must not take on another meaning because the judges' scale moved."""
    section, old, new = (
        swap.base.criteria.calibration,
        swap.base.lineup.judges,
        swap.head.lineup.judges,
    )
    assert section and old and new
    before = old.rubric
    if (
        section.scale
        or not isinstance(before, Graded)
        or getattr(new.rubric, "scale", None) == before.scale
    ):
        return
    if any(
        isinstance(canonical(r.value), float)
        for rows in swap.base.labels().by_rater.values()
        for r in rows.values()
    ):
        scale = "scale: [{:g}, {:g}]".format(*before.scale)
        raise Invalid(
            "The judges' scale changes, and the people's labels are on the old one.",
            f"First merge {code(scale)} under `calibration`.",
            swap.head.lineup_document.place("judges", "rubric"),
        )
