"""The YAML on the page about choosing is read by the product's own readers."""

from adoptgate.choose.generate.blueprint import Blueprint
from adoptgate.decide.review import check_rules
from adoptgate.spec import documents
from adoptgate.spec.criteria import Criteria
from adoptgate.spec.validation import validate
from tests.support import manual


def test_the_examples_are_valid():
    blocks = manual.yaml_blocks(manual.page("choosing.md"))
    criteria, blueprint = (documents.parse("example", block.encode()) for block in blocks)
    check_rules("judge_swap", validate(Criteria, criteria).judge_swap, criteria)
    assert validate(Blueprint, blueprint).model_fields_set == Blueprint.model_fields.keys()
