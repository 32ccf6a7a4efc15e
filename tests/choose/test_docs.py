"""The YAML on the page about choosing is read by the product's own readers."""

import re

from adoptgate.choose.generate.blueprint import Blueprint
from adoptgate.decide.review import check_rules
from adoptgate.spec import documents
from adoptgate.spec.criteria import Criteria
from adoptgate.spec.validation import validate
from tests.support.project import SOURCE


def test_the_examples_are_valid():
    page = (SOURCE.parent / "docs/choosing.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    criteria, blueprint = (documents.parse("example", block.encode()) for block in blocks)
    check_rules("judge_swap", validate(Criteria, criteria).judge_swap, criteria)
    assert validate(Blueprint, blueprint).model_fields_set == Blueprint.model_fields.keys()
