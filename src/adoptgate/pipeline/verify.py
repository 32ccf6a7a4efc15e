"""`verify`: works a verdict out again from its evidence, offline, for any kind of trial.

Reports are checked against their stored digests and never written again, so their wording is
free to change between releases.
"""

import json
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from adoptgate import digests
from adoptgate.config import documents
from adoptgate.config.cells import public_item_id
from adoptgate.config.criteria import KINDS, Lock
from adoptgate.config.documents import decode
from adoptgate.config.fields import Strict
from adoptgate.config.snapshot import lock_path
from adoptgate.config.validation import validate
from adoptgate.decide.rules import METHODS
from adoptgate.errors import Invalid, Problem
from adoptgate.git import Repository
from adoptgate.ledger import formats, reuse
from adoptgate.ledger.branch import BRANCH, INDEX, Ledger
from adoptgate.ledger.entries import Entry, verdicts
from adoptgate.ledger.formats import Read, required
from adoptgate.pipeline.decide import decide
from adoptgate.report import folder
from adoptgate.report.model import GATE_OUTCOMES
from adoptgate.report.trials import trial_report
from adoptgate.text import code, codes
from adoptgate.trees import Committed
from adoptgate.trial.measurements import Column
from adoptgate.trial.record import (
    CRITERIA,
    FILES,
    ITEMS,
    LOCK,
    MEASUREMENTS,
    RECORD,
    VERDICT,
    Evidence,
)
from adoptgate.trial.verdict import Verdict

# The parts of `verdict.json` and `report.json` that follow from the evidence.
_OF_A_VERDICT = ("outcome", "scored", "rounds", "shift", "stopped_after", "calibration")
_OF_A_REPORT = (
    *("verdict", "outcome", "trial", "calibration", "gate", "base", "head", "tone"),
    *("items", "spend", "exceptions", "agreement", "judges", "licensed"),
)
_OF_A_RULE = ("metric", "rule", "status", "value", "interval", "bounds", "slices")
_UNREADABLE = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError, Problem)


@dataclass
class Verification:
    outcome: str = ""
    agreed: list[str] = field(default_factory=list)
    differences: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def check(self, what: str, differences: Iterator[str]) -> None:
        found = list(differences)
        self.differences += found
        self.agreed += [] if found else [what]


def verify_folder(path: Path, repository: Repository | None) -> Verification:
    if not (path / RECORD).is_file():
        raise Invalid(
            f"{code(path)} holds no trial: it has no {code(RECORD)}.",
            "Name the `--out` folder of a run that tried a swap, or a trial's id.",
        )
    return verify(
        lambda name: (path / name).read_bytes() if (path / name).exists() else None, repository
    )


def verify_trial(prefix: str, repository: Repository) -> Verification:
    ledger = Ledger(repository)
    named = [entry for entry in ledger.entries if entry.trial.startswith(prefix)]
    if len(trials := sorted({entry.trial for entry in named})) > 1:
        raise Invalid(f"{code(prefix)} could be {codes(trials)}.", "Give more of the id.")
    if not named:
        raise Invalid(
            f"{code(prefix)} is neither a folder nor a trial in the ledger.",
            f"Fetch the ledger with `git fetch origin {BRANCH}:refs/remotes/origin/{BRANCH}`; "
            "`adoptgate history` lists its trials.",
        )
    concluded = [entry for entry in named if entry.is_concluded]
    if not any(entry.sample or entry.config_hash for entry in concluded):
        raise Invalid(
            f"{code(prefix)} is in the ledger, but has no verdict to work out again.",
            "Name a swap, a calibration, a scheduled check or a ranking that has ended.",
        )
    entry = verdicts(named).get(trials[0], concluded[-1])
    return verify(partial(ledger.find, entry), repository)


def verify(read: Read, repository: Repository | None) -> Verification:
    read, result = cache(read), Verification()
    try:
        evidence, stored = formats.read_evidence(read), formats.read_verdict(read)
        verdict, result.outcome = decide(evidence, stored), stored.outcome
        if evidence.trial.kind == "check":  # as `monitor` reported it
            result.outcome = GATE_OUTCOMES.get(stored.outcome, stored.outcome)
        result.check("the files match their digests", _digests(read, evidence, result))
        result.check("every value and the verdict", _recomputed(read, evidence, stored, verdict))
        if stored.methods != METHODS:
            result.notes.append(
                "The statistical methods have changed since this trial. Its values were worked "
                "out again, and its verdict was held against the stored bounds. The bounds and "
                "intervals themselves were not worked out again."
            )
        _check_base(read, evidence, repository, result)
        _check_ledger(read, evidence, verdict, repository, result)
    except _UNREADABLE as error:
        result.differences.append(f"The evidence cannot be read: {error}")
    return result


def _digests(read: Read, evidence: Evidence, result: Verification) -> Iterator[str]:
    report = json.loads(required(read, folder.JSON))
    expected = [*report["evidence"].items()]
    if formats.is_format_1(read):
        if not formats.markdown_matches_in_format_1(required(read, folder.MARKDOWN), report):
            yield f"{code(folder.MARKDOWN)} does not say what {code(folder.JSON)} does."
        if views := [name for name in folder.LOCAL_ONLY if read(name) is not None]:
            result.notes.append(f"The release that wrote {codes(views)} stored no digest to check.")
    else:
        sums = folder.parse_sums(required(read, folder.SUMS))
        present = [name for name in folder.LOCAL_ONLY if read(name) is not None]
        expected += [
            (n, sums.get(n)) for n in (*FILES, VERDICT, folder.JSON, folder.MARKDOWN, *present)
        ]
    for name, digest in dict.fromkeys(expected):
        if digests.of_bytes(required(read, name)) != digest:
            yield f"{code(name)} does not match its digest."
    if evidence.items and evidence.lock:
        lock = validate(Lock, documents.parse(LOCK, evidence.lock.encode()))
        frozen = lock.data.get(f"{evidence.trial.swap_kind}.sample")
        found = digests.of(sorted(item.digest for item in evidence.items))
        if frozen and not frozen.digest == evidence.trial.sample == found:
            yield f"{code(ITEMS)} is not the sample that the lock holds."


def _recomputed(read: Read, evidence: Evidence, stored: Verdict, verdict: Verdict) -> Iterator[str]:
    claims: list[tuple[str, Strict, Sequence[str]]] = []
    if evidence.trial.kind != "rank":
        claims.append((folder.JSON, trial_report(evidence, verdict), _OF_A_REPORT))
    if not formats.is_format_1(read):
        claims.append((VERDICT, verdict, _OF_A_VERDICT))
        yield from _compare(VERDICT, "reason", stored.reason.code, verdict.reason.code)
    ignored = () if stored.methods == METHODS else ("intervals",)
    for name, recomputed, keys in claims:
        claimed, found = json.loads(required(read, name)), json.loads(recomputed.model_dump_json())
        for key in keys:
            yield from _compare(name, key, claimed.get(key), found.get(key), ignored)
        if len(claimed["rules"]) != len(found["rules"]):
            yield f"{code(name)} does not list the rules that the criteria have."
            continue
        for stated, rule in zip(claimed["rules"], found["rules"], strict=True):
            for key in _OF_A_RULE:
                yield from _compare(name, f"{rule['metric']}.{key}", stated.get(key), rule[key])


def _check_base(
    read: Read, evidence: Evidence, repository: Repository | None, result: Verification
) -> None:
    base, gate = evidence.run.base, evidence.trial.gate

    def differences(repository: Repository) -> Iterator[str]:
        if not repository.find(base):
            yield f"This repository has no commit {code(base[:12])}, the recorded base."
            return
        for path, name in ((gate, CRITERIA), (lock_path(gate), LOCK)):
            if decode(Committed(repository, base).read(path) or b"") != decode(
                required(read, name)
            ):
                yield f"{code(path)} at the base {code(base[:12])} is not the one in the evidence."

    if not base:
        result.notes.append("A ranking has no rules. Its scores were checked, but not its order.")
    elif repository is None or (repository.began_shallow and not repository.find(base)):
        result.unchecked.append(
            f"The base commit {code(base[:12])} is not here. Run this in a full clone to check "
            "that the rules were those of the base."
        )
    else:
        result.check("the rules are those of the base commit", differences(repository))


def _check_ledger(
    read: Read,
    evidence: Evidence,
    verdict: Verdict,
    repository: Repository | None,
    result: Verification,
) -> None:
    ledger, trial, run = repository and Ledger(repository), evidence.trial, evidence.run
    runs = [entry for entry in ledger.entries if entry.trial == trial.id] if ledger else []
    own = [entry for entry in runs if entry.run == run.id]
    # A run that found nothing new is not recorded. It must agree with the one that it repeats.
    repeated = [entry for entry in runs if entry.run == run.replays]
    if trial.kind not in KINDS and not run.halt:
        repeated = [entry for entry in runs if entry.is_concluded and entry.at <= run.started][-1:]
    if ledger and own:
        result.check("the ledger holds the same", _against_own(read, verdict, ledger, own[0]))
    elif ledger and repeated:
        result.check("the ledger holds the same", _against_repeated(evidence, ledger, repeated[0]))
    elif ledger and ledger.entries and verdict.outcome == "adopt":
        result.differences.append(f"The ledger has no run {code(run.id)}. Is it up to date?")
    else:
        result.unchecked.append("This clone's ledger lacks the run, so it was not compared.")
    if (standing := verdicts(runs).get(trial.id)) and standing.state != result.outcome:
        result.notes.append(
            f"The verdict that now stands for this trial is {code(standing.state)}."
        )


def _against_own(read: Read, verdict: Verdict, ledger: Ledger, entry: Entry) -> Iterator[str]:
    if entry.state != verdict.outcome:
        yield f"The ledger's index has this run as {code(entry.state)}."
    licences = [one and one.model_dump(mode="json") for one in (entry.licence, verdict.calibration)]
    yield from _compare(INDEX, "licence", licences[0], licences[1])
    names = (*FILES, VERDICT, folder.JSON, folder.MARKDOWN, folder.SUMS)
    ours = folder.for_the_ledger({n: content for n in names if (content := read(n)) is not None})
    for name in names:
        if ledger.find(entry, name) != ours.get(name):
            yield f"{code(name)} differs from the ledger's copy."
    if ledger.was_edited(entry):
        yield "The run's folder in the ledger was changed by a commit that adoptgate did not make."


def _against_repeated(evidence: Evidence, ledger: Ledger, entry: Entry) -> Iterator[str]:
    """Costs may have been worked out again at new prices, but scores never change."""

    def scores(column: Column) -> set[tuple[str, Any, Any]]:
        ids = map(public_item_id, column)
        return {*zip(ids, column.field("score"), column.field("failure"), strict=True)}

    ours, theirs = evidence.measurements, reuse.of_run(ledger, entry)
    if any(
        scores(ours.column(s)) != scores(theirs.column(s)) for s in ours.columns | theirs.columns
    ):
        yield f"{code(MEASUREMENTS)} differs from the run that it replays."


def _compare(
    file: str, name: str, stated: Any, found: Any, ignored: Collection[str] = ()
) -> Iterator[str]:
    if isinstance(stated, dict) and isinstance(found, dict):
        for key in sorted(stated.keys() - {*ignored}):  # a later release may add keys
            yield from _compare(file, f"{name}.{key}", stated[key], found.get(key), ignored)
    elif isinstance(stated, list) and isinstance(found, list) and len(stated) == len(found):
        for index, (one, other) in enumerate(zip(stated, found, strict=True)):
            yield from _compare(file, f"{name}[{index}]", one, other, ignored)
    elif stated != found and not (
        isinstance(stated, float)
        and isinstance(found, float)
        and math.isclose(stated, found, rel_tol=1e-9, abs_tol=1e-12)
    ):
        yield f"{code(name)} is {code(stated)} in {file}, but the evidence gives {code(found)}."
