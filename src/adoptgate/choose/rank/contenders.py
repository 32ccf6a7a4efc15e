"""The models that `rank` is asked to call."""

from collections.abc import Sequence
from pathlib import Path

from adoptgate import digests
from adoptgate.choose import candidates
from adoptgate.errors import Invalid
from adoptgate.snapshot.identities import resolve
from adoptgate.snapshot.resolved import Lineup, Model
from adoptgate.snapshot.snapshot import Snapshot
from adoptgate.text import code


def resolve_all(
    gate: Snapshot, lineup: Lineup, named: Sequence[str], root: Path
) -> dict[str, Model]:
    """By name. Each is a lineup file, or an `ENDPOINT/MODEL`."""
    models: dict[str, Model] = {}
    for name in named:
        is_file = name.lower().endswith((".yaml", ".yml"))
        model = _in_file(gate, Path(name), root) if is_file else _by_use(gate, lineup, name)
        if twins := [other for other in models if models[other].identity == model.identity]:
            raise Invalid(
                f"{code(name)} is the same model as {code(twins[0])}.", "Keep one of them."
            )
        models[name] = model
    return models


def _in_file(gate: Snapshot, path: Path, root: Path) -> Model:
    with candidates.blaming(path, gate):
        model = resolve(candidates.overlay(gate, path, root), gate).model
        if not (model and model.callee):
            raise Invalid("This lineup has no model to call.", "Give it a `model` with a `use`.")
    return model


def _by_use(gate: Snapshot, lineup: Lineup, use: str) -> Model:
    """It gets the system prompt, tools and output limit of the model in service, but no params."""
    serving = lineup.model or Model(identity="")
    if serving.callee and serving.callee.use == use:
        return serving
    limit = serving.callee.max_output_tokens if serving.callee else None
    callee = candidates.callee(use, gate.criteria).model_copy(update={"max_output_tokens": limit})
    return Model(
        identity=digests.short([callee.digest, serving.identity]),
        callee=callee,
        system_prompt=serving.system_prompt,
        tools=serving.tools,
    )
