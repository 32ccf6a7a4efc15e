"""The model in service, asked its cases again and held to the rules that need no incumbent."""

import copy
from dataclasses import replace

from adoptgate import digests
from adoptgate.decide.metrics.model_swap import ABSOLUTE
from adoptgate.errors import Problem
from adoptgate.gate import admission, deciding, exemptions, sittings
from adoptgate.gate.licensing import Licences
from adoptgate.gate.proposal import Proposal, Swap
from adoptgate.host import Host
from adoptgate.ledger import reuse
from adoptgate.ledger.branch import Ledger
from adoptgate.ledger.entries import OPENED, Entry, Side
from adoptgate.ledger.spending import Payer
from adoptgate.measurements import Measurements
from adoptgate.report import folder
from adoptgate.report.model import TONES, GateReport
from adoptgate.snapshot.resolved import Lineup
from adoptgate.snapshot.snapshot import Snapshot
from adoptgate.spec.criteria import Criteria
from adoptgate.spec.model_swap import ModelSwap
from adoptgate.swaps.kind import Setting
from adoptgate.swaps.kinds import swap_kind
from adoptgate.text import code, count
from adoptgate.trial.evidence import Evidence
from adoptgate.trial.record import Record, Ruling, Standing, Trial
from adoptgate.verdicts import Verdict

KIND = "check"
_STATES: dict[Verdict, str] = {"no-swap": "held", "reject": "missed"}
VERDICTS = {state: verdict for verdict, state in _STATES.items()}


def absolute_part(section: ModelSwap | None) -> ModelSwap | None:
    """The section without what compares two models. None if no binding rule is left."""
    rules = [rule for rule in section.rules if rule.metric in ABSOLUTE] if section else []
    if section is None or all(rule.advisory for rule in rules):
        return None
    return section.model_copy(update={"rules": rules, "null_answer": None, "stop_early": None})


class Recheck:
    """A model swap whose two sides are one, under an identity that no earlier run has answered."""

    def __init__(
        self, host: Host, proposal: Proposal, gate: Snapshot, lineup: Lineup, ledger: Ledger
    ) -> None:
        assert lineup.model
        self._host, self._ledger, self._model = host, ledger, lineup.model
        self._registered = gate.criteria
        self._gate = gate = copy.copy(gate)
        gate.criteria = _absolute(gate.criteria)
        trial = admission.name_trial(Swap(proposal, gate, gate, lineup, lineup), "model_swap")
        self._subject = Side(lineup=lineup.identity, identity=trial.id)
        self._name, self._earlier = self._round()
        unanswered = lineup.model.model_copy(update={"identity": self._name})
        side = lineup.model_copy(update={"model": unanswered})
        self._trial = trial.model_copy(update={"incumbent": side, "candidate": side})
        self._payer = Payer(host, ledger, gate.path, gate.criteria, self._name)
        commit = proposal.head
        self._run = self._payer.begin(commit, commit, gate.terms)
        self._lab = self._payer.lab
        setting = Setting(self._trial, gate, gate, commit, host.repository, host.env, log=host.log)
        self._work = swap_kind("model_swap").work(setting)
        self._table = Measurements(
            m for entry in self._earlier for m in reuse.of_run(ledger, entry)
        )

    def report(self, licences: Licences) -> GateReport:
        standing, halt = licences.enforce(Standing(), self._work, self._trial), None
        if not standing.ruling:
            self._work.check(self._table, self._lab)
            self._ledger.write(*self._so_far(standing))
            halt = self._work.measure(
                self._table,
                self._lab,
                lambda: self._payer.checkpoint(*self._so_far(standing)),
                None,
            )
        evidence = self._evidence(standing, halt)
        report = report_of(evidence)
        if not standing.ruling:
            entry = self._entry(_STATES.get(report.verdict, report.verdict), report.reason)
            self._payer.close(entry, {**evidence.files(), **folder.for_the_record(report)})
        return report

    def _round(self) -> tuple[str, list[Entry]]:
        """A check that missed or broke off is taken up again, so a re-run is no second roll."""
        past = [
            entry
            for entry in self._ledger.of(self._gate.path)
            if entry.kind == KIND and entry.candidate.identity == self._subject.identity
        ]
        runs = [entry for entry in past if entry.trial == past[-1].trial]
        if runs and runs[-1].state != "held" and self._host.now() - runs[0].at < sittings.RERUN:
            return runs[-1].trial, runs[-1:]
        return digests.short([KIND, self._subject.identity, len(past)]), []

    def _so_far(self, standing: Standing) -> tuple[Entry, dict[str, bytes]]:
        return self._entry(OPENED), self._evidence(standing).files()

    def _evidence(self, standing: Standing, halt: Problem | None = None) -> Evidence:
        run = self._payer.so_far(self._run, halt=halt and Ruling.of(halt))
        return Evidence(
            record=Record(version=1, trial=self._trial, run=run, standing=standing),
            criteria_document=self._gate.criteria_document,
            criteria=self._registered,
            lock=self._gate.lock_document.text,
            items=self._work.items,
            measurements=self._table,
        )

    def _entry(self, state: str, reason: str = "") -> Entry:
        return self._payer.entry(
            state,
            kind=KIND,
            base=self._run.base,
            terms=self._run.terms,
            change=f"Check of the model {code(self._model.source)}",
            reason=reason,
            candidate=self._subject,
        )


def report_of(evidence: Evidence) -> GateReport:
    """Pure, so that `verify` can write it again."""
    trial, run, whole = evidence.record.trial, evidence.record.run, evidence.criteria.model_swap
    assert whole and trial.candidate.model
    decision = deciding.decide(replace(evidence, criteria=_absolute(evidence.criteria)))
    ruling, name = decision.ruling, trial.candidate.model.identity
    model = code(trial.candidate.model.source)
    headline = "Incomplete: the model in service was not checked"
    if ruling.verdict == "adopt":
        headline = "The model in service meets its rules"
        cases = count(decision.scored, "case")
        ruling = Ruling(verdict="no-swap", reason=f"{model} meets its absolute rules on {cases}.")
    elif ruling.verdict == "reject":
        headline = "The model in service misses a rule"
        ruling = Ruling(
            verdict="reject",
            reason=f"For {model}, {ruling.reason}",
            fix="Find out what changed at the provider, and propose a swap if it lasts. "
            "Running again today gives the same result; tomorrow's check asks afresh.",
        )
    lines = [
        evidence.criteria_document.place("model_swap", "rules", index).line
        for index, rule in enumerate(whole.rules)
        if rule.metric in ABSOLUTE
    ]
    exceptions = evidence.record.standing.exceptions
    return GateReport(
        **ruling.model_dump(exclude={"headline"}),
        headline=headline,
        tone=TONES[ruling.verdict],
        gate=trial.gate,
        rules=[
            r.model_copy(update={"line": n}) for r, n in zip(decision.rules, lines, strict=False)
        ],
        warnings=[*map(exemptions.stated, exceptions)],
        exceptions=exceptions,
        provenance={"Check of the model": f"{code(name)}, run {code(run.id)}"},
        spend=run.spend,
    )


def is_check(trial: Trial) -> bool:
    return trial.incumbent == trial.candidate


def _absolute(criteria: Criteria) -> Criteria:
    return criteria.model_copy(update={"model_swap": absolute_part(criteria.model_swap)})
