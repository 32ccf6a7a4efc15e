"""A lineup with every file read and every identity worked out. The ledger stores these.

An identity is a hash of everything that shapes the results of a judge or a model.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest

import numpy as np
from pydantic import Field

from adoptgate import digests
from adoptgate.config.datasets import Sample, read_sample, read_scores
from adoptgate.config.documents import Key
from adoptgate.config.fields import DataFile, Strict
from adoptgate.config.lineup import (
    JudgeEntry,
    Judges,
    ModelEntry,
    Rubric,
    Source,
    Tool,
    placeholders,
)
from adoptgate.config.snapshot import Snapshot
from adoptgate.errors import Invalid
from adoptgate.providers.messages import LLMConfig
from adoptgate.scoring import prompts
from adoptgate.stats.bootstrap import TOLERANCE, Floats
from adoptgate.text import code, suggest


class Member(Strict):
    identity: str
    """A hash of all that shapes its results."""
    llm: LLMConfig | None = None
    recorded: DataFile | None = None
    """With its path from the repository's root."""
    vendor: str | None = None
    """As declared."""

    @property
    def source(self) -> str:
        if self.llm:
            return self.llm.use
        assert self.recorded
        return f"recorded in {self.recorded.path.rpartition('/')[2]}"


class Judge(Member):
    name: str
    rubric: Rubric
    dimension: str = Field("", exclude_if=lambda name: not name)
    rescale: list[tuple[float, float]] = Field([], exclude_if=lambda points: not points)
    """On the rubric's scale, in order."""
    escalate: "Escalation | None" = Field(None, exclude_if=lambda escalation: not escalation)
    grader_identity: str = Field("", exclude_if=lambda identity: not identity)
    """Its identity without the three keys above, if it has any of them."""

    @property
    def grader(self) -> "Judge":
        """The judge without those keys: what is called, and whose grades the table holds."""
        if not self.grader_identity:
            return self
        plain = self.model_dump(include={"name", "vendor"}) | {"identity": self.grader_identity}
        return Judge(**plain, rubric=self.rubric, llm=self.llm, recorded=self.recorded)

    @property
    def chain(self) -> list["Judge"]:
        """This judge, and each that it escalates to."""
        return [self, *(self.escalate.to.chain if self.escalate else ())]

    @property
    def comparer(self) -> "Judge":
        """Who compares two answers. There is no score to escalate on, so it is the last judge."""
        return self.chain[-1].grader

    @property
    def adjustments(self) -> dict[str, object]:
        """What sets it apart from its grader, but for the judge that it escalates to."""
        between = self.escalate and self.escalate.between
        keys = {"dimension": self.dimension, "rescale": self.rescale, "between": between}
        return {key: value for key, value in keys.items() if value}

    @property
    def escalated_range(self) -> tuple[float, float]:
        """On the 0 to 1 scale, widened for rounding. It is empty if nothing is escalated."""
        if not self.escalate:
            return 1, 0
        low, high = self._on_unit_scale(self.escalate.between)
        return float(low) - TOLERANCE, float(high) + TOLERANCE

    def rescaled(self, scores: Floats) -> Floats:
        """What its own scores count as. Both are on the 0 to 1 scale."""
        if not self.rescale:
            return scores
        given, counted = self._on_unit_scale(self.rescale).T
        return np.asarray(np.interp(scores, given, counted))

    def _on_unit_scale(self, scores: object) -> Floats:
        low, high = self.rubric.ends
        return (np.array(scores, dtype=np.float64) - low) / (high - low)


class Escalation(Strict):
    between: tuple[float, float]
    to: Judge


def graders_of(judges: Iterable[Judge]) -> list[Judge]:
    """Every plain judge that these are made of, each once."""
    graders = (step.grader for judge in judges for step in judge.chain)
    return [*{grader.identity: grader for grader in graders}.values()]


def by_dimension(judges: Iterable[Judge]) -> dict[str, list[Judge]]:
    """Judges that have no dimension are under ""."""
    groups: dict[str, list[Judge]] = {}
    for judge in judges:
        groups.setdefault(judge.dimension, []).append(judge)
    return groups


class Model(Member):
    system_prompt: str | None = None
    prompt: str | None = Field(None, exclude_if=lambda prompt: not prompt)
    tools: list[Tool] = []
    code: str | None = Field(None, exclude_if=lambda digest: not digest)
    """The digest of what `paths` holds. With this alone, the application names its own model."""

    @property
    def source(self) -> str:
        return super().source if self.llm or self.recorded else "the application"


def panel_identity(judges: Iterable[str]) -> str:
    return digests.short(sorted(judges))


class Panel(Strict):
    label: str
    judges: list[Judge]

    @property
    def identity(self) -> str:
        return panel_identity(judge.identity for judge in self.judges)

    def without(self, other: "Panel") -> list[Judge]:
        theirs = {judge.identity for judge in other.judges}
        return [judge for judge in self.judges if judge.identity not in theirs]


def replacements(old: Panel, new: Panel) -> Iterator[tuple[Judge | None, Judge | None]]:
    """The judges that go and come, paired by name, and then by their order in a dimension."""
    gone = {judge.name: judge for judge in old.without(new)}
    come = {judge.name: judge for judge in new.without(old)}
    for name in [name for name in gone if name in come]:
        yield gone.pop(name), come.pop(name)
    before, after = by_dimension(gone.values()), by_dimension(come.values())
    for dimension in before | after:
        yield from zip_longest(before.get(dimension, ()), after.get(dimension, ()))


class Lineup(Strict):
    panel: Panel | None = None
    model: Model | None = None

    @property
    def identity(self) -> str:
        return digests.short([part and part.identity for part in (self.panel, self.model)])

    @property
    def members(self) -> list[Member]:
        """All that is called or recorded: the graders, and the model."""
        graders = graders_of(self.panel.judges if self.panel else ())
        return [*graders, *([self.model] if self.model else ())]

    @property
    def endpoints(self) -> set[str]:
        return {member.llm.endpoint for member in self.members if member.llm}


def fallback_warnings(incumbent: Lineup, candidate: Lineup) -> Iterator[str]:
    """One for each new model whose replies would be accepted under an outgoing model's name."""
    for new in _called_only_by(candidate, incumbent):
        for old in _called_only_by(incumbent, candidate):
            if new.model != old.model and any(map(new.accepts, (old.model, *old.answers_as))):
                yield (
                    f"The candidate {code(new.use)} may answer under the same name as the "
                    f"incumbent {code(old.use)}, so its results may be the incumbent's. Check "
                    "its `answers_as`, and that no gateway falls back to the incumbent."
                )


def _called_only_by(side: Lineup, other: Lineup) -> list[LLMConfig]:
    shared = {member.identity for member in other.members}
    return [m.llm for m in side.members if m.llm and m.identity not in shared]


_FAMILIES = {
    "openai": r"openai|chatgpt|gpt|o[1-9]|davinci|codex",
    "anthropic": r"anthropic|claude",
    "google": r"google|gemini|gemma|palm",
    "meta": r"meta|llama",
    "mistral": r"mistral(ai)?|mixtral|ministral|magistral|codestral|devstral|pixtral",
    "xai": r"x-?ai|grok",
    "deepseek": r"deepseek",
    "alibaba": r"alibaba|qwen|qwq",
    "cohere": r"cohere|command",
    "amazon": r"amazon|nova|titan",
    "microsoft": r"microsoft|phi",
    "moonshot": r"moonshot(ai)?|kimi",
    "zhipu": r"zhipu|z-ai|(chat)?glm",
    "nvidia": r"nvidia|nemotron",
    "huggingface": r"huggingfacetb|smollm",
}


def vendor_in_name(model: str) -> str | None:
    """The family named first in the last part of a model's id, or else earlier in it."""
    for part in reversed(model.casefold().split("/")):
        found = [
            (match.start(), vendor)
            for vendor, family in _FAMILIES.items()
            if (match := re.search(rf"(?<![a-z0-9])({family})(?![a-z])", part))
        ]
        if found:
            return min(found)[1]
    return None


def vendor_named(written: str) -> str:
    """For a vendor that is named outright, and may be one that is not listed here."""
    return vendor_in_name(written) or written.strip().casefold()


def vendor_of(member: Member) -> str | None:
    """As declared, or else as the model's name shows. None is unknown."""
    if member.vendor:
        return vendor_named(member.vendor)
    return vendor_in_name(member.llm.model if member.llm else getattr(member, "name", ""))


def judge_vendors(judge: Judge) -> set[str]:
    """The known vendors of a judge, and of those that it escalates to."""
    return {vendor for step in judge.chain if (vendor := vendor_of(step))}


def resolve(side: Snapshot, rules: Snapshot | None = None) -> Lineup:
    """The lineup of `side`, with the endpoints and samples of `rules` (by default its own)."""
    rules = rules or side
    judges, model = side.lineup.judges, side.lineup.model
    return Lineup(
        panel=_panel(judges, side, rules) if judges else None,
        model=_with_code(_model(model, side, rules) if model else None, side, rules),
    )


def _with_code(model: Model | None, side: Snapshot, rules: Snapshot) -> Model | None:
    if not rules.application:
        return model
    digest = rules.code_digest(side.files)
    identity = digests.short([model and model.identity, digest])
    return (model or Model(identity="")).model_copy(update={"identity": identity, "code": digest})


def _panel(judges: Judges, side: Snapshot, rules: Snapshot) -> Panel:
    members = [
        _judge(entry, judges, ("judges", "panel", index), side, rules)
        for index, entry in enumerate(judges.panel)
    ]
    return Panel(label=judges.label, judges=members)


def _judge(entry: JudgeEntry, judges: Judges, key: Key, side: Snapshot, rules: Snapshot) -> Judge:
    grader, escalation = _grader(entry, judges, key, side, rules), None
    _check_adjustments(entry, grader.rubric, key, side)
    if entry.escalate:
        to = _judge(entry.escalate.to, judges, (*key, "escalate", "to"), side, rules)
        escalation = Escalation(between=entry.escalate.between, to=to)
    keys = {
        "dimension": entry.dimension or "",
        "rescale": sorted((entry.rescale or {}).items()),
        "escalate": escalation,
    }
    judge = grader.model_copy(update=keys)
    if not judge.adjustments:
        return grader
    shaped_by = [grader.identity, judge.adjustments, escalation and escalation.to.identity]
    identities = {"identity": digests.short(shaped_by), "grader_identity": grader.identity}
    return judge.model_copy(update=identities)


def _check_adjustments(entry: JudgeEntry, rubric: Rubric, key: Key, side: Snapshot) -> None:
    (low, high), document = rubric.ends, side.lineup_document
    written = {
        "rescale": [score for point in (entry.rescale or {}).items() for score in point],
        "escalate": entry.escalate.between if entry.escalate else (),
    }
    for name, scores in written.items():
        if scores:
            prompts.check_has_scores(rubric, document.place(*key, name))
        if outside := [score for score in scores if not low <= score <= high]:
            raise Invalid(
                f"{outside[0]:g} is off the scale of {code(entry.name)}, {low:g} to {high:g}.",
                f"Write {code(name)} on that scale.",
                document.place(*key, name),
            )
    for place, step in entry.chain(*key) if entry.dimension and entry.rubric else ():
        if step.rubric is None:
            raise Invalid(
                f"{code(step.name)} would grade {code(entry.dimension)} by the panel's rubric.",
                "Give it a `rubric` for that dimension.",
                document.place(*place),
            )


def _grader(entry: JudgeEntry, judges: Judges, key: Key, side: Snapshot, rules: Snapshot) -> Judge:
    rubric = entry.rubric or judges.rubric
    llm = _llm(entry, key, side, rules)
    recorded = entry.recorded and side.locate_recorded(entry.recorded)
    shaped_by: list[object] = [rubric.model_dump(exclude_defaults=True)]
    if llm:
        if "output" not in placeholders(template := prompts.template(rubric)):
            raise Invalid(
                "The prompt never shows the judge the answer.",
                "Put `{{ output }}` where the answer belongs.",
                side.lineup_document.place(*(key if entry.rubric else ["judges"]), "rubric"),
            )
        shaped_by += [llm.digest, template, prompts.schema(rubric)]
    elif recorded:
        scores = side.recorded(recorded, read_scores)
        sample = _sample(rules, "judge_swap", "calibration")
        shaped_by.append(scores.digest_of_scores(entry.name, sample))
    return Judge(
        name=entry.name,
        identity=digests.short(shaped_by),
        rubric=rubric,
        llm=llm,
        recorded=recorded,
        vendor=entry.vendor,
    )


def _model(entry: ModelEntry, side: Snapshot, rules: Snapshot) -> Model:
    llm = _llm(entry, ("model",), side, rules)
    recorded = entry.recorded and side.locate_recorded(entry.recorded)
    tools = [tool.model_dump(exclude_defaults=True) for tool in entry.tools]
    shaped_by: list[object] = [llm and llm.digest, entry.system_prompt, tools]
    if entry.prompt:
        shaped_by.append({"prompt": entry.prompt})
    if recorded:
        rows = {item.id: item.digest for item in side.recorded(recorded, read_sample).items}
        cases = _sample(rules, "model_swap")
        ids = cases.ids if cases else rows
        shaped_by.append(sorted(rows[item] for item in ids if item in rows))
    return Model(
        identity=digests.short(shaped_by),
        llm=llm,
        recorded=recorded,
        vendor=entry.vendor,
        system_prompt=entry.system_prompt,
        prompt=entry.prompt,
        tools=entry.tools,
    )


def _sample(rules: Snapshot, *sections: str) -> Sample | None:
    """The items whose recorded rows count: those of the first section that has a sample."""
    for section in sections:
        if f"{section}.sample" in rules.criteria.data_files:
            return rules.sample(section)
    return None


def _llm(entry: Source, key: Key, side: Snapshot, rules: Snapshot) -> LLMConfig | None:
    if entry.use is None:
        return None
    name, _, model = entry.use.partition("/")
    # An endpoint that only `side` has is never called, since a swap may not change the criteria.
    endpoints = side.criteria.endpoints | rules.criteria.endpoints
    if name not in endpoints:
        raise Invalid(
            f"The registered criteria have no endpoint {code(name)}.",
            f"Add it under `endpoints`, in a pull request of its own. {suggest(name, endpoints)}",
            side.lineup_document.place(*key, "use"),
        )
    return LLMConfig(
        endpoint=name,
        api=endpoints[name].api,
        model=model,
        params=entry.params,
        max_output_tokens=entry.max_output_tokens,
        answers_as=entry.answers_as,
    )
