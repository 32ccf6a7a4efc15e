"""A swap in one line."""

from collections.abc import Iterator
from itertools import zip_longest

from adoptgate.snapshot.resolved import Judge, Member, Model, Panel
from adoptgate.text import code
from adoptgate.trial.record import Trial

_SETTINGS = {
    "params": "params",
    "max_output_tokens": "output limit",
    "rubric": "rubric",
    "system_prompt": "system prompt",
    "tools": "tools",
}


def describe(trial: Trial) -> str:
    if trial.kind == "model_swap":
        return f"Model swap · {_step(trial.incumbent.model, trial.candidate.model)}"
    old, new = trial.incumbent.panel, trial.candidate.panel
    if not (old and new):
        return "Judges added" if new else "Judges removed"
    return " · ".join([f"Judge swap {code(old.label)} → {code(new.label)}", *_judges(old, new)])


def _judges(old: Panel, new: Panel) -> Iterator[str]:
    gone, come = old.without(new), new.without(old)
    kept_names = {judge.name for judge in gone} & {judge.name for judge in come}

    def namesakes_first(judges: list[Judge]) -> list[Judge]:
        return sorted(judges, key=lambda judge: (judge.name not in kept_names, judge.name))

    for before, after in zip_longest(namesakes_first(gone), namesakes_first(come)):
        if before and after and before.name != after.name:
            yield f"{_named(before)} → {_named(after)}"
        else:
            yield f"{code((before or after).name)}: {_step(before, after)}"


def _named(judge: Judge) -> str:
    return code(judge.name) + (f" ({code(judge.source)})" if judge.callee else "")


def _step(before: Judge | Model | None, after: Judge | Model | None) -> str:
    if not (before and after):
        only = before or after
        return f"{code(only and only.source)} {'added' if after else 'removed'}"
    old, new = _settings(before), _settings(after)
    changed = ", ".join(word for key, word in _SETTINGS.items() if old.get(key) != new.get(key))
    was, now = (member.source.removeprefix("recorded in ") for member in (before, after))
    if was == now:
        return f"{code(now)}, new {changed or 'results'}"
    return f"{code(was)} → {code(now)}" + (changed and f", new {changed}")


def _settings(member: Member) -> dict[str, object]:
    return dict(member) | dict(member.callee or {})
