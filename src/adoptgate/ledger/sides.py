"""How the ledger recognises a candidate that comes back in a thin disguise."""

from adoptgate import digests
from adoptgate.ledger.entries import Side
from adoptgate.snapshot.resolved import Lineup, Member, Panel
from adoptgate.spec.criteria import Kind
from adoptgate.trial.record import swapped_members, swapped_part

# These change which noise is drawn, or nothing at all.
_INERT_PARAMS = frozenset(
    {"seed", "user", "metadata", "store", "safety_identifier", "prompt_cache_key"}
)


def side(lineup: Lineup, kind: Kind) -> Side:
    part, members = swapped_part(lineup, kind), swapped_members(lineup, kind)
    return Side(
        lineup=lineup.identity,
        identity=part.identity if part else "",
        label=part.label if isinstance(part, Panel) else None,
        essence=digests.short(sorted(map(_essence, members))),
        models=digests.short(sorted(m.callee.model if m.callee else "" for m in members)),
        recorded=sorted(member.identity for member in members if member.recorded),
    )


def _essence(member: Member) -> str:
    """Blind to the output limit, the endpoint's name, inert params, spacing and letter case."""
    if member.callee is None:
        return ""
    params = {k: v for k, v in member.callee.params.items() if k not in _INERT_PARAMS}
    asked = member.model_dump(include={"rubric", "system_prompt", "tools"}, exclude_defaults=True)
    return digests.short([member.callee.model, _plain(params), _plain(asked)])


def _plain(value: object) -> object:
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    if isinstance(value, str):
        return " ".join(value.casefold().split()).rstrip(".")
    return float(value) if isinstance(value, int) else value
