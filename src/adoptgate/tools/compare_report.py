"""What `compare` found, as a report."""

import math
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from adoptgate.config.criteria import ModelSwap, Rule
from adoptgate.config.fields import Strict
from adoptgate.config.snapshot import Snapshot
from adoptgate.decide import rules
from adoptgate.decide.dimensions import parts_of
from adoptgate.decide.frame import Frame
from adoptgate.errors import EXIT_CODES, Outcome
from adoptgate.kinds.base import swap_kind
from adoptgate.kinds.model_answers import eligible_judges
from adoptgate.kinds.model_series import needs_judges
from adoptgate.pipeline.changes import RunResult
from adoptgate.report.changes import describe
from adoptgate.report.misses import grouping
from adoptgate.report.model import (
    TONES,
    Bar,
    Bars,
    GateReport,
    Report,
    Table,
    row_title,
    spend_sentence,
    table,
)
from adoptgate.report.model_swap import paired_rates
from adoptgate.report.rules import EMPTY, RuleRow, limits_of, rule_limit, rule_title
from adoptgate.text import code, count, dollars
from adoptgate.tools import files
from adoptgate.tools.compare import Shortlist, ShortlistEntry
from adoptgate.tools.split import confirming_part
from adoptgate.trial import items
from adoptgate.trial.record import Spend

Step = tuple[str, str]
"""What to do, and the command for it if there is one."""


def confirmation_steps(
    winner: ShortlistEntry, root: Path, base_ref: str, criteria: Path | None
) -> list[Step]:
    option = f" --criteria {files.shell_path(criteria)}" if criteria else ""
    lineup = root / winner.swap.base.lineup_document.path
    steps = [
        ("On a new branch, commit the swap", files.copy_command(winner.file, lineup)),
        ("Open its pull request, or run", f"adoptgate run --base {shlex.quote(base_ref)}{option}"),
    ]
    if winner.swap.proposal.is_practice:
        return steps
    freeze = ("Freeze it, and merge that alone", f"adoptgate freeze{option}")
    return [(_to_unseen_items(winner), ""), freeze, *steps]


def _to_unseen_items(winner: ShortlistEntry) -> str:
    kind, data_files = winner.trial.swap_kind, winner.swap.base.criteria.data_files
    if (seen := data_files.get(f"{kind}.sample")) is None:
        return "In the criteria, point the suite at tests that no candidate has run"
    unseen = confirming_part(seen.path) or "items that no candidate has seen"
    return f"In the criteria, make this sample {kind}.dev_sample, and set {kind}.sample to {unseen}"


_RATES = "The share that passes, or the mean score where nothing passes or fails."
_OUTCOMES = {"adopt": "passes", "reject": "rejected", "waived": "not measured"}
_MARKS = {"pass": "", "fail": " (miss)", "undecided": " (?)"}


class Candidate(Strict):
    file: str
    trial: str
    verdict: Outcome
    change: str
    reason: str
    rules: list[RuleRow]
    spend: Spend


def _results_table(registered: Sequence[Rule], candidates: Sequence[Candidate]) -> Table:
    rows = []
    for candidate in candidates:
        cells = [
            "" if result.value is None else result.shown.value + _MARKS[result.status]
            for result in candidate.rules[: len(registered)]
        ]
        outcome = _OUTCOMES.get(candidate.verdict, candidate.verdict)
        if any(result.inherited_from and result.status == "fail" for result in candidate.rules):
            outcome += " by an earlier rule"
        if sizes := [r.estimated_from for r in candidate.rules if r.estimated_from]:
            outcome += f", from {max(sizes):,} items"
        rows.append([candidate.file, outcome, *(cells or [""] * len(registered))])
    columns = ["Candidate", "Outcome", *map(_heading, registered)]
    undecided = any(cell.endswith(_MARKS["undecided"]) for row in rows for cell in row)
    note = "(?) is undecided, as when a trial stops early or is cut short." if undecided else ""
    return table("Candidates", columns, rows, note, folded=False)


def _heading(rule: Rule) -> str:
    return f"{rule_title(rule)} {rule_limit(rule)}".replace("`", "") + " (advisory)" * rule.advisory


def _misses_table(candidates: Sequence[Candidate]) -> Iterator[Table]:
    """Each candidate's first missed rule, with what counts against it."""
    rows = []
    for candidate in candidates:
        if missed := [row for row in candidate.rules if row.binding and row.shown.evidence]:
            evidence = f"{row_title(missed[0])}: {missed[0].shown.evidence}"
            rows.append([candidate.file, evidence.replace("`", "")])
    if rows:
        yield table("Why they were rejected", ["Candidate", "Evidence"], rows, folded=False)


def _trials_table(candidates: Sequence[Candidate]) -> Table:
    rows = [
        [c.file, c.trial[:7], c.change.replace("`", ""), f"{c.spend.calls:,}", dollars(c.spend.usd)]
        for c in candidates
    ]
    note = "The first to run also paid for the incumbent's calls, which the others reused."
    return table("Trials", ["Candidate", "Trial", "Change", "Calls", "Spent"], rows, note)


def _steps_table(steps: Sequence[Step]) -> Iterator[Table]:
    """A command has a row to itself, so that a narrow terminal does not break it."""
    rows = []
    for number, (what, command) in enumerate(steps, 1):
        rows += [[str(number), what + ":" * bool(command)], *([["", command]] if command else [])]
    if rows:
        yield table("Confirm the winner", ["Step", "Do"], rows, folded=False)


def _charts(registered: Sequence[Rule], candidates: Sequence[Candidate]) -> Iterator[Bars]:
    for index, rule in enumerate(registered):
        bars = []
        for candidate in candidates:
            if candidate.rules and (result := candidate.rules[index]).value is not None:
                low, high = result.shown_interval or (0, None)
                interval = None if high is None else (low, high)
                shown = result.shown.value + _MARKS[result.status]
                bars.append(
                    Bar(candidate.file, result.value, shown, interval, status=result.status)
                )
        if bars:
            yield Bars(_heading(rule), bars, limits=limits_of(rule))


class ShortlistReport(Report):
    candidates: list[Candidate]
    """Best first."""
    winner: str | None
    """The file of the best candidate that met every rule."""
    exit_code: int


def shortlist_report(
    shortlist: Shortlist, confirm: Callable[[ShortlistEntry], Sequence[Step]]
) -> ShortlistReport:
    found = [outcome.report for outcome in shortlist.outcomes]
    ranked = sorted(
        zip(shortlist.shortlisted, found, strict=True), key=lambda pair: _merit(shortlist, pair[1])
    )
    rows = [_candidate(*pair) for pair in ranked]
    passed = [row for row in rows if row.verdict == "adopt"]
    unfinished = [one for one in found if one.verdict in ("incomplete", "invalid")]
    verdict: Outcome = unfinished[0].verdict if unfinished else "adopt" if passed else "reject"
    steps = confirm(ranked[0][0]) if passed and not unfinished else []
    spend = Spend.total([row.spend for row in rows])
    trial, sampled = shortlist.shortlisted[0].trial, shortlist.shortlisted[0].swap.base
    size = max(one.items.total for one in found)
    outcomes = dict(
        zip((one.file for one in shortlist.shortlisted), shortlist.outcomes, strict=True)
    )
    return ShortlistReport(
        headline=f"Shortlist: {len(passed)} of {count(len(rows), 'candidate')} met every rule"
        + " that was tried" * bool(shortlist.untried)
        + f", and {len(unfinished)} had no verdict" * bool(unfinished),
        tone=TONES[verdict],
        reason=_reason(shortlist, passed),
        fix=_fix(shortlist, passed, unfinished),
        title=shortlist.base.criteria.title,
        lead=trial.kind.replace("_", " ").capitalize() + f" · {count(size, 'item')}" * bool(size),
        summary=[*_summary(shortlist, spend)],
        warnings=[*shortlist.untried, *_unequal_panels(shortlist), *_warnings(shortlist, ranked)],
        tables=[
            _results_table(shortlist.section.rules, rows),
            *_concept_table(sampled, {str(one.file): outcomes[one.file] for one, _ in ranked}),
            *_misses_table(rows),
            _trials_table(rows),
            *_steps_table(steps),
        ],
        visuals=[*_charts(shortlist.section.rules, rows)],
        spend=spend,
        candidates=rows,
        winner=passed[0].file if passed else None,
        exit_code=EXIT_CODES[verdict],
    )


def _merit(shortlist: Shortlist, found: GateReport) -> tuple[int, float]:
    """Lower is better: by verdict, then by how far inside the deciding rule's limit."""
    margin = -math.inf
    if found.rules and (result := found.rules[shortlist.deciding_rule]).value is not None:
        margin = rules.margin(result.rule, (result.value, result.value))
    return {"adopt": 0, "reject": 2}.get(found.verdict, 1), -round(margin, 9)


def _candidate(listed: ShortlistEntry, found: GateReport) -> Candidate:
    return Candidate(
        file=str(listed.file),
        trial=listed.trial.id,
        verdict=found.verdict,
        change=describe(listed.trial),
        reason=found.reason,
        rules=found.rules,
        spend=found.spend,
    )


def _reason(shortlist: Shortlist, passed: Sequence[Candidate]) -> str:
    if not passed:
        return "No candidate was shown to meet every rule."
    if len(passed) == 1:
        return f"{code(passed[0].file)} is the only one that met every rule."
    first, second = (row.rules[shortlist.deciding_rule] for row in passed[:2])
    return (
        f"Of those, {code(passed[0].file)} is first on {code(first.metric)}, with "
        f"{first.shown.value} against {second.shown.value} for {code(passed[1].file)}."
    )


def _fix(
    shortlist: Shortlist, passed: Sequence[Candidate], unfinished: Sequence[GateReport]
) -> str:
    if unfinished:
        return unfinished[0].fix
    if not passed:
        if not shortlist.is_practice:
            return "Try other candidates. A rejection also applies to any overlapping sample."
        return (
            "Try other candidates"
            + ", or give these to `adoptgate fit`" * shortlist.is_of_judges
            + "."
        )
    return (
        f"Confirm {code(passed[0].file)} on items that it has not seen, by the steps under "
        "“Confirm the winner”. The best of several tends to look better than it is."
    )


def _summary(shortlist: Shortlist, spend: Spend) -> Iterator[str]:
    if shortlist.is_practice:
        yield "This was practice on the `dev_sample`, under one budget. It used no attempt."
    else:
        yield "Each rejection counts as an attempt on this sample, and all share one budget."
    yield spend_sentence(spend, shortlist.base.criteria.budget_usd)
    if not (shortlist.is_practice or shortlist.shortlisted[0].swap.proposal.sync):
        yield "The trials are in this clone's ledger only, until a run with `--push`."


def _unequal_panels(shortlist: Shortlist) -> Iterator[str]:
    if not (isinstance(shortlist.section, ModelSwap) and needs_judges(shortlist.section)):
        return
    trials = [listed.trial for listed in shortlist.shortlisted]
    panels = [eligible_judges(shortlist.base.criteria, *trial.arms.values()) for trial in trials]
    if any(panel != panels[0] for panel in panels):
        yield (
            "No judge scores its own vendor, so the candidates faced different panels. Each row "
            "holds against the incumbent, but judged figures do not compare between rows."
        )


def _warnings(
    shortlist: Shortlist, ranked: Sequence[tuple[ShortlistEntry, GateReport]]
) -> Iterator[str]:
    """The candidates' warnings. One that they all share is given once."""
    said = [dict.fromkeys(found.warnings) for _, found in ranked]
    common = [warning for warning in said[0] if all(warning in own for own in said)]
    ours = shortlist.shortlisted[0].swap.proposal.notes
    yield from (warning for warning in common if warning not in ours)
    for (listed, found), own in zip(ranked, said, strict=True):
        unexplained = [] if found.reason_is_in_table else [found.reason]
        for warning in [*unexplained, *own]:
            if warning not in (*common, *ours):
                yield f"{code(listed.file)}: {warning}"


class _ConceptResult(NamedTuple):
    size: int
    before: float
    after: float


def _concept_table(
    base: Snapshot, outcomes: Mapping[str, RunResult[GateReport]]
) -> Iterator[Table]:
    """`outcomes` are by file. The concepts on which some candidate loses most come first."""
    results = {file: dict(_by_concept(base, outcome)) for file, outcome in outcomes.items()}
    rows = []
    for concept in {name: None for found in results.values() for name in found}:
        cells = [found.get(concept) for found in results.values()]
        fullest = max(filter(None, cells), key=lambda result: result.size)
        shown = [
            f"{cell.after:.1%}" + f" of {cell.size:,}" * (cell.size < fullest.size) if cell else ""
            for cell in cells
        ]
        loss = min(round(cell.after - cell.before, 9) for cell in cells if cell)
        rows.append((loss, [concept, f"{fullest.size:,}", f"{fullest.before:.1%}", *shown]))
    if rows:
        kind = next(filter(None, (outcome.report.kind for outcome in outcomes.values())))
        section = base.criteria.model_swap if kind == "model_swap" else None
        name = grouping(section.suite if section else None)
        columns = [name.capitalize(), "Items", "Incumbent", *results]
        ordered = [row for _, row in sorted(rows)]
        yield table(f"By {name}", columns, ordered, _RATES, folded=False)


def _by_concept(
    base: Snapshot, outcome: RunResult[GateReport]
) -> Iterator[tuple[str, _ConceptResult]]:
    whole = _frame(base, outcome)
    for dimension, frame in parts_of(whole).items() if whole else ():
        for concept, part in frame.split("concept") if "concept" in frame.slices else ():
            before, after = paired_rates(part.take(part.scored))
            if len(before):
                name = ": ".join(filter(None, [dimension, concept or EMPTY]))
                yield name, _ConceptResult(len(before), float(before.mean()), float(after.mean()))


def _frame(base: Snapshot, outcome: RunResult[GateReport]) -> Frame | None:
    evidence, verdict = outcome.evidence, outcome.verdict
    if not (evidence and verdict and verdict.scored and evidence.section):
        return None
    kind, seen = evidence.trial.swap_kind, evidence.first(verdict.stopped_after)
    if kind == "judge_swap" and "concept" in (sample := base.sample(kind)).columns:
        # A judge swap's evidence keeps only the columns that its rules name.
        stored = {item.id: item for item in items.store(sample, ["concept"])}
        seen = replace(seen, items=[stored[item.id] for item in seen.items])
    return swap_kind(kind).frames(seen.at_round(verdict.rounds), evidence.section)(None)
