"""Calls teacher models under the gate's budget, and has them propose a blueprint."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from adoptgate import digests
from adoptgate.config import documents
from adoptgate.config.criteria import Criteria
from adoptgate.config.datasets import Item
from adoptgate.config.documents import Document, yaml_scalar
from adoptgate.config.snapshot import Snapshot
from adoptgate.config.validation import validate
from adoptgate.errors import Incomplete, Invalid, Place
from adoptgate.host import Host
from adoptgate.ledger.branch import Ledger
from adoptgate.ledger.entries import State
from adoptgate.pipeline.grade import PaidWork
from adoptgate.pipeline.session import Checkpoint, Session
from adoptgate.providers import model_names
from adoptgate.providers.messages import Request
from adoptgate.report import folder
from adoptgate.report.model import Report, spend_sentence, table
from adoptgate.runner.jobs import Call
from adoptgate.scoring.replies import Grade, Unscored
from adoptgate.text import code, codes, count, one_line
from adoptgate.tools import files
from adoptgate.tools.files import named_llm
from adoptgate.tools.generate_blueprint import (
    Blueprint,
    BlueprintProposal,
    Teacher,
    proposal_request,
    read_proposal,
)
from adoptgate.trees import WorkTree
from adoptgate.trial.lineups import Member, vendor_named, vendor_of
from adoptgate.trial.measurements import Measurements, Series
from adoptgate.trial.record import Spend


@contextmanager
def paid_work(
    host: Host, gate: str, criteria: Criteria, subject: object, what: str, *, sync: bool
) -> Iterator[PaidWork]:
    """`budget_usd` covers all the runs with the same `subject`. `what` is shown in the history."""
    ledger, name = Ledger(host.repository, sync=sync), digests.short([gate, "generate", subject])

    def checkpoint(spend: Spend) -> Checkpoint:
        bill = spend_sentence(spend, criteria.budget_usd)
        page = Report(headline=what, tone="neutral", reason=bill, spend=spend)
        return {"kind": "generate", "change": what}, folder.for_the_ledger(folder.render(page))

    with PaidWork(partial(Session, host, ledger, gate, criteria, name), checkpoint) as paid:
        state: State = "incomplete"
        try:
            yield paid
            state = "done"
        finally:
            paid.close(state)


Found = TypeVar("Found")


def read_criteria(host: Host, gate: str) -> Criteria:
    """Alone, from the work tree: no lineup, sample or lock need exist yet."""
    if (content := WorkTree(host.repository.root).read(gate)) is None:
        raise Invalid(
            f"{code(gate)} was not found, and the budget and endpoints come from there.",
            "Run `adoptgate init`, or write that file with `version: 1` and a `budget_usd`.",
        )
    return validate(Criteria, documents.parse(gate, content))


def resolve_teacher(teacher: Teacher, criteria: Criteria, place: Place | None = None) -> Member:
    settings = {"params": teacher.params, "max_output_tokens": teacher.max_output_tokens}
    llm = named_llm(teacher.use or "", criteria, place).model_copy(update=settings)
    return Member(identity=llm.digest[:16], llm=llm, vendor=teacher.vendor)


def shared_vendor_warnings(
    host: Host, gate: str, teachers: Sequence[Member], candidates: Sequence[str]
) -> Iterator[str]:
    """Warnings for teachers who share a vendor with a model that will be tried on their cases."""
    makers = {name: vendor_named(name) for name in candidates}
    with suppress(Invalid):  # there may be no lineup yet
        model = Snapshot(WorkTree(host.repository.root), gate).lineup.model
        if model and model.use:
            named = model.vendor or model.use.partition("/")[2]
            makers[model.use] = vendor_named(named)
    for teacher in teachers:
        own = vendor_of(teacher)
        if related := [
            name for name, maker in makers.items() if own == maker or name == teacher.source
        ]:
            yield (
                f"The teacher {code(teacher.source)} shares a vendor with {codes(related)}, which "
                "may find its cases easier than other models do. Prefer a teacher from another "
                "vendor."
            )


@dataclass
class Teachers:
    paid: PaidWork
    teachers: Sequence[Member]
    unusable: Counter[str] = field(default_factory=Counter)
    """How many replies could not be used, by cause."""
    served_by: set[str] = field(default_factory=set)

    def ask(
        self, requests: Sequence[tuple[int, Request]], read: Callable[[str], Found | Unscored]
    ) -> list[Found | None]:
        """Each request goes to the teacher with that index. None is an unusable reply."""
        named = [
            (teacher, digests.short([teacher, [m.content for m in request.messages]]), request)
            for teacher, request in requests
        ]
        found: dict[str, Found] = {}
        jobs = {
            teacher: self._job(teacher, {n: r for t, n, r in named if t == teacher}, read, found)
            for teacher in sorted({teacher for teacher, _ in requests})
        }
        table, items = Measurements(), [Item(name, 0, {}, name) for _, name, _ in named]
        if halt := self.paid.measure(items, [*jobs.values()], table):
            raise halt
        # What is asked next depends on these replies, so going on would spoil a later resume.
        if lost := [m.failure for m in table if m.failure and not m.asks]:
            raise Incomplete(
                f"{count(len(lost), 'call')} to the teachers got no reply ({lost[0]}).",
                "Run the same command again: only the missing calls are made.",
            )
        self.unusable.update(m.failure for m in table if m.failure)
        self.served_by.update(m.served_by for m in table if m.served_by)
        return [found.get(name) for _, name, _ in named]

    def _job(
        self,
        teacher: int,
        requests: Mapping[str, Request],
        read: Callable[[str], Found | Unscored],
        found: dict[str, Found],
    ) -> Call:
        def keep(item: Item, reply: str) -> Grade | Unscored:
            if isinstance(result := read(reply), Unscored):
                return result
            found[item.id] = result
            return Grade(None)

        member = self.teachers[teacher]
        assert member.llm
        return Call(
            series=Series(member.identity),
            only=requests.keys(),
            # A teacher has no lineup entry for `answers_as`. Whoever answered is recorded.
            llm=member.llm.model_copy(update={"answers_as": [model_names.ANY]}),
            request=lambda item, _: requests[item.id],
            read=lambda item, _, reply: keep(item, reply.text),
        )

    def nothing_usable(self) -> Incomplete:
        causes = "; ".join(f"{cause}: {times}" for cause, times in self.unusable.most_common(3))
        return Incomplete(
            f"No teacher's reply could be used ({causes or 'every case was dropped'}).",
            "Name a stronger teacher or, if replies were cut off, a higher output limit.",
        )


_ATTRIBUTES_IN_USE = 4
_VALUES_IN_USE = 6
_QUESTIONS_IN_USE = 8

_BLUEPRINT = """\
# Models proposed the attributes and the rubric. Edit anything here, then write the cases with
#   {command}
version: 1
task: {task}

# They write the cases in turn. Each may also have `params` and a `vendor`.
teachers:
{teachers}

size: {size}
sample: cases.jsonl  # the file to write, beside this one
references: true  # whether the teacher also writes an answer to each case

# Cases are spread evenly over the combinations. Each attribute becomes a column of the sample,
# which a rule can slice by with `each`.
attributes:
{attributes}

# To grade with it, copy it to the lineup's `judges`. Yes must be good in every question.
{rubric}

# A case is dropped if it shares a run of 13 words with any of these, or with the gate's samples.
corpora: []  # text files or folders, plain or gzipped
earlier_samples: []

# Models that will be tried on these cases. You are warned if one shares a teacher's vendor.
candidates: [{candidates}]
"""


def propose(
    host: Host, gate: str, wanted: Mapping[str, object], path: Path, command: str, *, sync: bool
) -> Report:
    """`wanted` has the blueprint's keys that the command line gives. `command` is the next step."""
    criteria = read_criteria(host, gate)
    outline = {"version": 1, "attributes": {"none": ["yet"]}, **wanted}
    blueprint = validate(Blueprint, Document("The command line", "", outline, {}))
    teachers = [resolve_teacher(teacher, criteria) for teacher in blueprint.teachers]
    files.check_new(path)
    subject, what = ["attributes", blueprint.task], "Proposed attributes for new cases"
    with paid_work(host, gate, criteria, subject, what, sync=sync) as paid:
        teaching, request = Teachers(paid, teachers), proposal_request(blueprint.task)
        replies = teaching.ask([(n, request) for n in range(len(teachers))], read_proposal)
        if not (proposals := [*filter(None, replies)]):
            raise teaching.nothing_usable()
    attributes, questions = _attributes(proposals), _questions(proposals)
    files.create_file(path, _render(blueprint, attributes, questions, command))

    in_use = [*attributes.items()][:_ATTRIBUTES_IN_USE]
    rows = [[name, ", ".join(values)] for name, values in in_use]
    combinations = count(math.prod(len(values) for _, values in in_use), "combination")
    warnings = [*shared_vendor_warnings(host, gate, teachers, blueprint.candidates)]
    if silent := [t.source for t, reply in zip(teachers, replies, strict=True) if not reply]:
        warnings.append(f"No usable proposal came from {codes(silent)}.")
    if not questions:
        warnings.append("No teacher proposed a rubric.")
    return Report(
        headline=f"Wrote {code(path)}",
        tone="neutral",
        reason=f"It spreads {count(blueprint.size, 'case')} over {combinations}.",
        summary=["No case has been paid for yet.", spend_sentence(paid.spend, criteria.budget_usd)],
        tables=[table("Attributes", ["Attribute", "Values"], rows, folded=False)],
        warnings=warnings,
        fix=f"Read and edit that file, then run {code(command)}.",
        spend=paid.spend,
    )


def _attributes(proposals: Sequence[BlueprintProposal]) -> dict[str, list[str]]:
    """Those that most teachers named come first, each with all the teachers' values."""
    merged = {}
    for name, _ in Counter(name for p in proposals for name in p.attributes).most_common():
        values = _unique(value for p in proposals for value in p.attributes.get(name, ()))
        merged[name] = values[:_VALUES_IN_USE]
    return merged


def _questions(proposals: Sequence[BlueprintProposal]) -> dict[str, str]:
    merged: dict[str, str] = {}
    for name, question in (pair for proposal in proposals for pair in proposal.questions.items()):
        if question.casefold() not in map(str.casefold, merged.values()):
            merged.setdefault(name, question)
    return merged


def _unique(values: Iterable[str]) -> list[str]:
    first: dict[str, str] = {}
    for value in values:
        first.setdefault(value.casefold(), value)
    return [*first.values()]


def _render(
    blueprint: Blueprint,
    attributes: Mapping[str, Sequence[str]],
    questions: Mapping[str, str],
    command: str,
) -> str:
    listed = {
        name: f"[{', '.join(map(yaml_scalar, values))}]" for name, values in attributes.items()
    }
    asked = {name: yaml_scalar(question) for name, question in questions.items()}
    rubric = "rubric:\n  kind: checklist\n  questions:\n" + _block(asked, "    ", _QUESTIONS_IN_USE)
    return _BLUEPRINT.format(
        command=one_line(command),
        task=yaml_scalar(blueprint.task),
        teachers="\n".join(map(_teacher, blueprint.teachers)),
        size=blueprint.size,
        attributes=_block(listed, "  ", _ATTRIBUTES_IN_USE),
        rubric=rubric if questions else "# rubric: none was proposed",
        candidates=", ".join(map(yaml_scalar, blueprint.candidates)),
    )


def _teacher(teacher: Teacher) -> str:
    params = f", params: {json.dumps(teacher.params)}" if teacher.params else ""
    limit = f"max_output_tokens: {teacher.max_output_tokens}"
    return f"  - {{use: {yaml_scalar(teacher.use or '')}, {limit}{params}}}"


def _block(entries: Mapping[str, str], indent: str, in_use: int) -> str:
    """Entries past the first few are commented out, for the reader to take or leave."""
    return "\n".join(
        f"{indent}{'# ' * (position >= in_use)}{yaml_scalar(name)}: {value}"
        for position, (name, value) in enumerate(entries.items())
    )
