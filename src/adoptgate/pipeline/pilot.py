"""Where `plan` gets the incumbent's noise from: the ledger, or a pilot."""

from functools import partial
from typing import NamedTuple

import numpy as np

from adoptgate.config.criteria import Kind
from adoptgate.config.snapshot import Snapshot
from adoptgate.decide.frame import PASSED
from adoptgate.decide.metrics import METRICS
from adoptgate.host import Host
from adoptgate.kinds.model_frames import PairedResults, model_frames
from adoptgate.ledger import formats, reuse
from adoptgate.ledger.branch import Ledger
from adoptgate.ledger.entries import LineupKey, verdicts
from adoptgate.pipeline.changes import Proposal
from adoptgate.pipeline.practice import finished, with_sections
from adoptgate.pipeline.run import run
from adoptgate.pipeline.swap import Swap, SwapPreparation
from adoptgate.stats.bootstrap import Floats
from adoptgate.text import code
from adoptgate.trial import items
from adoptgate.trial.lineups import resolve
from adoptgate.trial.record import Evidence, Trial

_RECENT_TRIALS = 20


class Noise(NamedTuple):
    passed: Floats
    """The incumbent's passes, with a row for each round and a column for each item."""
    evidence: Evidence
    source: str


def run_pilot(host: Host, gate: Snapshot, commit: str, kind: Kind, size: int) -> Evidence:
    """The incumbent does the first items twice, as practice. A suite is run whole."""
    section, lineup = gate.criteria.section(kind), resolve(gate)
    assert section
    again = {"retest": size} if kind == "judge_swap" else {"repeats": 2, "null_answer": None}
    rules = [rule for rule in section.rules if not METRICS[rule.metric].needs & _NOT_IN_A_PILOT]
    changed = section.model_copy(
        update={**again, "stop_early": None, "rules": rules or section.rules}
    )
    twice = with_sections(gate, **{kind: changed, "calibration": None})
    only = None
    if f"{kind}.sample" in gate.criteria.data_files:
        sample = gate.sample(kind)
        only = {item.id for item in items.seeded_order(sample.digest, sample.items)[:size]}
    proposal = Proposal(gate.path, commit, commit, is_practice=True, only=only)
    swap, ledger = Swap(proposal, twice, twice, lineup, lineup), Ledger(host.repository)
    return finished(run(lambda: SwapPreparation(host, swap, ledger, kind).prepare_without_guards()))


_NOT_IN_A_PILOT = frozenset({"comparisons", "latency", "labels"})


def noise_in(evidence: Evidence, arm: int, source: str) -> Noise | None:
    """None unless that side answered some cases twice or more."""
    assert evidence.section
    paired = model_frames(evidence, evidence.section)
    assert isinstance(paired, PairedResults)
    passed = paired.draws(None, None, None, None)[PASSED[arm]]
    is_measured = len(passed) > 1 and np.isfinite(passed).all(axis=0).any()
    return Noise(passed, evidence, source) if is_measured else None


def noise_on_record(ledger: Ledger, trial: Trial) -> Noise | None:
    """From the last trial on this sample that ran the incumbent twice or more.

    An application changes with every merge, so the noise of a recent version of it serves.
    """
    old, model = LineupKey.of(trial.incumbent, "model_swap").identity, trial.incumbent.model
    decided = [
        entry
        for entry in verdicts(ledger.of(trial.gate)).values()
        if (entry.kind, entry.sample) == ("model_swap", trial.sample) and not entry.stopped_early
    ]
    for entry in reversed(decided[-_RECENT_TRIALS:]):
        sides = [entry.incumbent.identity, entry.candidate.identity]
        then = reuse.record_of(ledger, entry).trial.incumbent.model
        is_earlier_version = model and then and model.code and then.llm == model.llm
        if old in sides or is_earlier_version:
            evidence = formats.read_evidence(partial(ledger.find, entry)).at_round(entry.rounds)
            arm = sides.index(old) if old in sides else 0
            if found := noise_in(evidence, arm, f"trial {code(entry.trial[:7])}"):
                return found
    return None
