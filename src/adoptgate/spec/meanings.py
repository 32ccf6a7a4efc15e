"""What each key of a file means: the docstring under its field.

Pydantic can read these too, but it does so for every model at every start. Only schemas and a few
error messages need them.
"""

import ast
import inspect
import itertools
import textwrap
from functools import cache
from typing import Any

from pydantic import BaseModel


@cache
def of(model: type[BaseModel]) -> dict[str, str]:
    """By the key as a file has it."""
    written: dict[str, str] = {}
    for ancestor in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        written |= _docstrings(ancestor)
    fields = model.model_fields.items()
    return {field.alias or name: written[name] for name, field in fields if name in written}


def add_to_schema(schema: dict[str, Any], model: type[BaseModel]) -> None:
    for key, field in schema["properties"].items():
        if meaning := of(model).get(key):
            field["description"] = meaning


def _docstrings(cls: type) -> dict[str, str]:
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
    assert isinstance(definition, ast.ClassDef)
    found = {}
    for pair in itertools.pairwise(definition.body):
        match pair:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(docstring))):
                found[name] = inspect.cleandoc(docstring)
    return found
