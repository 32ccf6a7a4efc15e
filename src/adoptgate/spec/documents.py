"""YAML read strictly, with the line of every key kept for messages."""

import re
from dataclasses import dataclass
from typing import Any

import yaml

from adoptgate.errors import Invalid, Place
from adoptgate.spec.decoding import decode
from adoptgate.spec.fields import Numeral
from adoptgate.text import code

MAX_BYTES = 2_000_000
MAX_VALUES = 100_000  # after aliases are expanded
MAX_DEPTH = 50

Key = tuple[str | int, ...]

# YAML 1.2 scalars. Under PyYAML's own 1.1 rules `no` is false and `3e-2` is text.
_NUMBER = re.compile(r"[-+]?(\.[0-9]+|[0-9]{1,100}(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_CONSTANTS = {"": None, "~": None, "null": None, "true": True, "false": False}


@dataclass(frozen=True)
class Document:
    path: str
    text: str
    data: Any
    lines: dict[Key, int]

    def place(self, *key: str | int) -> Place:
        """Where a key is, or else the nearest key around it."""
        while key and key not in self.lines:
            key = key[:-1]
        return Place(self.path, self.lines.get(key))


def parse(path: str, content: bytes) -> Document:
    if len(content) > MAX_BYTES:
        raise Invalid(
            f"The file is over {MAX_BYTES:,} bytes.", "Move its data to a data file.", Place(path)
        )
    text = decode(content)
    reader = _Reader(path)
    try:
        reader.check_depth(text)
        root = yaml.compose(text, Loader=yaml.CBaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise Invalid(
            f"This is not valid YAML: {getattr(error, 'problem', error)}.",
            "Indent with spaces, and quote any value that holds `: `, `#` or braces.",
            Place(path, mark and mark.line + 1),
        ) from error
    return Document(path, text, root and reader.value(root, ()), reader.lines)


class _Reader:
    def __init__(self, path: str) -> None:
        self.path = path
        self.lines: dict[Key, int] = {}
        self.values = 0

    def check_depth(self, text: str) -> None:
        """Before composing, which recurses in C."""
        depth = 0
        for event in yaml.parse(text, Loader=yaml.CBaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise self._too_large()

    def value(self, node: yaml.Node, key: Key) -> Any:
        self.values += 1
        if self.values > MAX_VALUES or len(key) > MAX_DEPTH:
            raise self._too_large()
        self.lines.setdefault(key, node.start_mark.line + 1)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(inner, (*key, index)) for index, inner in enumerate(node.value)]
        assert isinstance(node, yaml.ScalarNode)
        if node.style:
            return node.value
        if _NUMBER.fullmatch(node.value):
            return Numeral(node.value)
        return _CONSTANTS.get(node.value.lower(), node.value)

    def _mapping(self, node: yaml.MappingNode, key: Key) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for name_node, inner in node.value:
            name, place = name_node.value, Place(self.path, name_node.start_mark.line + 1)
            if not isinstance(name, str):
                raise Invalid(
                    "YAML reads the braces here as a mapping.",
                    'Put the value in quotes, like `"{{ reference }}"`.',
                    place,
                )
            if name in mapping:
                raise Invalid(
                    f"{code(name)} is given twice; the first is on line {self.lines[*key, name]}.",
                    "Keep one of them.",
                    place,
                )
            self.lines[*key, name] = name_node.start_mark.line + 1
            mapping[name] = self.value(inner, (*key, name))
        shared = mapping.pop("<<", [])
        for defaults in shared if isinstance(shared, list) else [shared]:
            if not isinstance(defaults, dict):
                place = Place(self.path, self.lines[*key, "<<"])
                raise Invalid("`<<` merges mappings only.", "Point it at a mapping.", place)
            mapping = defaults | mapping
        return mapping

    def _too_large(self) -> Invalid:
        return Invalid(
            f"The file nests over {MAX_DEPTH} levels or expands to over {MAX_VALUES:,} values.",
            "Flatten it, and remove aliases that repeat each other.",
            Place(self.path),
        )
