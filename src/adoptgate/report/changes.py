"""What changed between two lineups or two criteria, in words."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from adoptgate.config.cells import is_name
from adoptgate.config.criteria import Criteria, Lock, Rule
from adoptgate.config.endpoints import public_url
from adoptgate.config.lineup import Graded, Labelled, Rubric
from adoptgate.config.snapshot import Snapshot
from adoptgate.errors import Invalid
from adoptgate.report.rules import rule_limit, rule_title
from adoptgate.text import code
from adoptgate.trial.lineups import Judge, Member, Model, Panel, replacements
from adoptgate.trial.record import Trial

_SETTINGS = {
    "params": "params",
    "max_output_tokens": "output limit",
    "rubric": "rubric",
    "dimension": "dimension",
    "rescale": "rescale",
    "escalate": "escalation",
    "system_prompt": "system prompt",
    "prompt": "prompt",
    "tools": "tools",
    "code": "code",
}
_MOST_POINTS = 11


def describe(trial: Trial) -> str:
    panel, model = trial.candidate.panel, trial.candidate.model
    if trial.kind == "rank":
        return "Ranking of systems"
    if trial.kind == "calibration":
        return f"Calibration of the judges {code(panel and panel.label)}"
    if trial.kind == "check":
        return f"Check of the model {code(model and model.source)}"
    if trial.kind == "model_swap" and model and not (model.llm or model.recorded):
        return "Change to the application"
    if trial.kind == "model_swap":
        return f"Model swap · {_step(trial.incumbent.model, model)}"
    old, new = trial.incumbent.panel, trial.candidate.panel
    if not (old and new):
        return "Judges added" if new else "Judges removed"
    return " · ".join([f"Judge swap {code(old.label)} → {code(new.label)}", *_judges(old, new)])


def _judges(old: Panel, new: Panel) -> Iterator[str]:
    for before, after in replacements(old, new):
        if before and after and before.name != after.name:
            changed = _changed(before, after)
            yield f"{_named(before)} → {_named(after)}" + (changed and f", new {changed}")
        elif judge := before or after:
            yield f"{code(judge.name)}: {_step(before, after)}"


def _named(judge: Judge) -> str:
    return code(judge.name) + (f" ({code(judge.source)})" if judge.llm else "")


def _rescale(judge: Judge) -> str:
    points = [f"{given:g}: {counted:.4g}" for given, counted in judge.rescale]
    shown = points if len(points) <= _MOST_POINTS else [points[0], "…", points[-1]]
    return code("{" + ", ".join(shown) + "}") if points else "none"


def score_range(low: float, high: float) -> str:
    return f"{low:g}" if low == high else f"{low:g} to {high:g}"


def _escalation(judge: Judge) -> str:
    if not judge.escalate:
        return "none"
    scores, to = score_range(*judge.escalate.between), judge.escalate.to
    further = f", rescaled by {_rescale(to)}" * bool(to.rescale)
    further += f", then {_escalation(to)}" * bool(to.escalate)
    return f"{_named(to)} decides on {scores}{further}"


def _judge_details(before: Judge, after: Judge) -> dict[str, str]:
    """For the settings whose values are short enough to show."""
    details = {}
    for key, shown in (("rescale", _rescale), ("escalate", _escalation)):
        was, now = shown(before), shown(after)
        details[key] = now if was in ("none", now) else f"{now}; it was {was}"
    if before.escalate and after.escalate:
        old, new = before.escalate.to, after.escalate.to
        if changed := _changed(old.grader, new.grader):
            details["escalate"] += f"; {code(new.name)} has a new {changed}"
    return details


def _step(before: Judge | Model | None, after: Judge | Model | None) -> str:
    if not (before and after):
        only = before or after
        keys = _changed(after.grader, after) if isinstance(after, Judge) else ""
        step = f"{code(only and only.source)} {'added' if after else 'removed'}"
        return step + (keys and f", with {keys}")
    changed = _changed(before, after)
    was, now = (member.source.removeprefix("recorded in ") for member in (before, after))
    if was == now:
        return f"{code(now)}, new {changed or 'results'}"
    return f"{code(was)} → {code(now)}" + (changed and f", new {changed}")


def _changed(before: Member, after: Member) -> str:
    old, new = (dict(member) | dict(member.llm or {}) for member in (before, after))
    details = {}
    if isinstance(before, Judge) and isinstance(after, Judge):
        details = _judge_details(before, after)
        if (was := _scale(before.rubric)) != (now := _scale(after.rubric)):
            details["rubric"] = f"the scale changed from {was} to {now}"
    return ", ".join(
        f"{word} ({details[key]})" if key in details else word
        for key, word in _SETTINGS.items()
        if key in old.keys() & new.keys() and old[key] != new[key]
    )


def _scale(rubric: Rubric) -> str:
    """How a judge's reply becomes a score from 0 to 1."""
    if isinstance(rubric, Graded):
        return code("[{:g}, {:g}]".format(*rubric.scale))
    if isinstance(rubric, Labelled) and rubric.has_scores:
        return code(
            ", ".join(f"{label}: {rubric.score(label):g}" for label in sorted(rubric.labels))
        )
    return code(rubric.kind)


_LOOSER_WHEN_HIGHER = (
    "budget_usd",
    "budget_usd_30_days",
    "max_missing",
    "max_attempts",
    "valid_days",
)
_LOOSER_WHEN_LOWER = ("min_human_agreement", "decisions")
_RULE_PREFIXES = {"judge_swap": "", "model_swap": "Model swap: ", "calibration": "Calibration: "}


class Amendment(NamedTuple):
    what: str
    before: str
    after: str
    direction: str
    """`looser`, `stricter` or `changed`."""

    def __str__(self) -> str:
        return f"{self.what}: {self.before} → {self.after} ({self.direction})"


def amendments_between(
    old: Criteria, old_lock: Lock, new: Criteria, new_lock: Lock
) -> list[Amendment]:
    """The loosenings come first."""
    found = [
        *_rules(old, new),
        *_checks(old, new),
        *_settings(old, new),
        *_data(old_lock, new_lock),
    ]
    for exceptions, others, added in ((new, old, True), (old, new, False)):
        for entry in exceptions.exceptions:
            if entry not in others.exceptions:
                subject = entry.trial or entry.candidate or entry.endpoint or ""
                stated = f"allow: {entry.allow} {subject}".strip() + f" ({entry.reason})"
                change = ("none", stated, "looser") if added else (stated, "none", "stricter")
                found.append(Amendment("Exception", *change))
    return sorted(found, key=lambda amendment: amendment.direction != "looser")


def _rules(old: Criteria, new: Criteria) -> Iterator[Amendment]:
    for kind, prefix in _RULE_PREFIXES.items():
        before, after = (_rules_of(side, kind) for side in (old, new))
        for title in dict.fromkeys(map(rule_title, [*before, *after])):
            for was, now in zip_longest(_only(before, after, title), _only(after, before, title)):
                what = prefix + title.replace("`", "")
                yield Amendment(what, _stated(was), _stated(now), _direction(was, now))


def _rules_of(criteria: Criteria, section: str) -> list[Rule]:
    return getattr(getattr(criteria, section), "rules", [])


def _only(these: Sequence[Rule], others: Sequence[Rule], title: str) -> list[Rule]:
    return [rule for rule in these if rule not in others and rule_title(rule) == title]


def _stated(rule: Rule | None) -> str:
    return "no rule" if rule is None else rule_limit(rule) + (" (advisory)" * rule.advisory)


def _direction(was: Rule | None, now: Rule | None) -> str:
    was, now = (None if rule is None or rule.advisory else rule for rule in (was, now))
    if was is None or now is None:
        return "changed" if was is now else "looser" if was else "stricter"
    steps = [(was.low, now.low), (now.high, was.high), (was.confidence or 0, now.confidence or 0)]
    looser, stricter = any(a > b for a, b in steps), any(a < b for a, b in steps)
    return "changed" if looser == stricter else "looser" if looser else "stricter"


def _checks(old: Criteria, new: Criteria) -> Iterator[Amendment]:
    before, after = (
        {
            check.name: json.dumps(check.model_dump(exclude={"name"}, exclude_defaults=True))
            for check in (side.model_swap.checks if side.model_swap else ())
        }
        for side in (old, new)
    )
    for name in dict.fromkeys([*before, *after]):
        if (was := before.get(name)) != (now := after.get(name)):
            direction = "changed" if was and now else "looser" if was else "stricter"
            yield Amendment(f"Check {name}", was or "no check", now or "no check", direction)


def with_row_counts(change: Amendment, old: Snapshot, new: Snapshot) -> Amendment:
    """Adds counts of rows added, dropped and edited to a change of sample."""
    section, _, role = change.what.partition(".")
    if role != "sample" or not all(change.what in s.criteria.data_files for s in (old, new)):
        return change
    try:
        was, now = ({item.id: item for item in side.sample(section).items} for side in (old, new))
    except Invalid:  # git does not hold the old rows
        return change
    edited = [name for name in was.keys() & now.keys() if was[name].digest != now[name].digest]
    columns = {
        column
        for name in edited
        for column in (*was[name].cells, *now[name].cells)
        if was[name].text(column) != now[name].text(column)
    }
    counts = f"{len(now.keys() - was.keys()):,} added, {len(was.keys() - now.keys()):,} dropped"
    named = sorted(filter(is_name, columns))
    where = f" in {', '.join(named)}" if named else ""
    return change._replace(after=f"{change.after}: {counts}, {len(edited):,} edited{where}")


def _settings(old: Criteria, new: Criteria) -> Iterator[Amendment]:
    before, after = (dict(_flat(side.model_dump(mode="json"), ())) for side in (old, new))
    for key in dict.fromkeys([*before, *after]):
        was, now = before.get(key), after.get(key)
        if key[0] == "endpoints" and key[-1] == "url":  # older criteria may have a key in it
            was, now = (url and public_url(str(url)) for url in (was, now))
        if was != now and key[0] != "exceptions" and key[1:2] not in (("rules",), ("checks",)):
            sign = any(name in key for name in _LOOSER_WHEN_HIGHER) - any(
                name in key for name in _LOOSER_WHEN_LOWER
            )
            direction = "changed"
            if sign and isinstance(was, int | float) and isinstance(now, int | float):
                direction = "looser" if sign * (now - was) > 0 else "stricter"
            yield Amendment(".".join(key), _shown(was), _shown(now), direction)


def _flat(value: object, key: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], object]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flat(inner, (*key, name))
    elif value not in (None, []):
        yield key, value


def _shown(value: object) -> str:
    return "none" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def _data(old: Lock, new: Lock) -> Iterator[Amendment]:
    for key in dict.fromkeys([*old.data, *new.data]):
        was, now = old.data.get(key), new.data.get(key)
        if was != now:
            shown = [f"{f.size:,} rows ({f.digest[:7]})" if f else "none" for f in (was, now)]
            yield Amendment(key, shown[0], shown[1], "changed")


def tally_amendments(changes: Sequence[Amendment]) -> str:
    sizes = Counter(change.direction for change in changes)
    words = {"looser": "looser", "stricter": "stricter", "changed": "to read with care"}
    return ", ".join(f"{sizes[key]} {word}" for key, word in words.items() if sizes[key])
