"""JSON Schemas for editors, generated from the models."""

import json
from typing import Any

from pydantic import BaseModel

from adoptgate.decide.metrics.registry import METRICS
from adoptgate.snapshot.includes import Include
from adoptgate.spec.criteria import Criteria
from adoptgate.spec.lineup import LineupFile
from adoptgate.spec.lock import Lock


def generate() -> dict[str, str]:
    """By file name."""
    criteria, lineup = _schema(Criteria), _schema(LineupFile)
    criteria["$defs"]["Rule"]["properties"]["metric"]["enum"] = list(METRICS)
    # An entry for a built-in endpoint gives only what it changes.
    criteria["$defs"]["Endpoint"].pop("required")
    for model in lineup["$defs"].values():
        for name, field in model.get("properties", {}).items():
            forms = [field, {"$ref": "#/$defs/Include"}]
            described = {key: field.pop(key) for key in ("description", "default") if key in field}
            model["properties"][name] = {**described, "anyOf": forms}
    lineup["$defs"]["Include"] = Include.model_json_schema()
    for schema in (criteria, lineup):
        path = {"type": "string", "description": "The path alone."}
        schema["$defs"]["DataFile"] = {"anyOf": [schema["$defs"]["DataFile"], path]}
    schemas = {"criteria": criteria, "lineup": lineup, "lock": _schema(Lock)}
    return {f"{name}.schema.json": render(schema) for name, schema in schemas.items()}


def render(schema: dict[str, Any]) -> str:
    return json.dumps(schema, indent=2, ensure_ascii=False) + "\n"


def _schema(model: type[BaseModel]) -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **model.model_json_schema()}
