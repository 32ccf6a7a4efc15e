"""Whether what a pattern caught is only part of what the judge wrote."""

import re

from adoptgate.spec.rubrics import Graded, Labelled, Rubric

_NEGATED = re.compile(
    r"(\bnot|cannot|n['\u2019]t|\bnever|\bneither|\bnor)( (a|an|be|quite|fully))? $|\bnon-$", re.I
)
_NUMBER_BEFORE = re.compile(r"(\d[.,/]?|\d ?[-\u2013/] ?|\d (to|or) |[-\u2212]|(?<![^\W\d])\.)$")
_NUMBER_GOES_ON = re.compile(r"([.,\-\u2013*`]|[eE][-+]?| (to|or) | ?\.\.+ ?)?\d| ?[\xbc-\xbe]")
_RANGE_GOES_ON = re.compile(r" ?[-\u2013] ?\d+(\.\d+)?\s*([.,;)]|$)")
_OUT_OF = re.compile(r"(?: points?| stars?)?\s*\(?(?:/|out of)\s*(\d+(?:\.\d+)?)|\s?%", re.I)
_OR = r"\s*(?:/|\||\bor\b)\s*"


def is_fragment(before: str, written: str, after: str, rubric: Rubric | None) -> bool:
    """The 7 of `7.5`, the 1 of `-1`, the 4 of `4/5` on a scale to 10, the pass of `not pass`."""
    if _NEGATED.search(before):
        return True
    if isinstance(rubric, Graded):
        goes_on = _NUMBER_GOES_ON.match(after) or _RANGE_GOES_ON.match(after)
        return bool(goes_on or _NUMBER_BEFORE.search(before)) or _other_scale(after, rubric)
    if join_up(before[-1:], written[:1]) or join_up(written[-1:], after[:1]):
        return True
    labels = rubric.labels if isinstance(rubric, Labelled) else ()
    return any(_meets(label, before, written, after) for label in labels)


def without_scale(written: str, rubric: Graded) -> str:
    """`7` for `7/10` on a scale to 10, and for `7.` at the end of a sentence."""
    written = written.strip().removesuffix(".")
    out_of = _OUT_OF.search(written) if len(written) < 40 else None
    if out_of and out_of.end() == len(written) and not _other_scale(out_of[0], rubric):
        return written[: out_of.start()]
    return written


def join_up(left: str, right: str) -> bool:
    """Whether two characters are in one word. Scripts with no capitals have no spaces to go by."""
    are_letters = all(char.islower() or char.isupper() for char in (left, right))
    return are_letters or (left.isdigit() and right.isdigit())


def _other_scale(after: str, rubric: Graded) -> bool:
    out_of = _OUT_OF.match(after)
    return out_of is not None and float(out_of[1] or 100) != rubric.scale[1]


def _meets(label: str, before: str, written: str, after: str) -> bool:
    """The `A` of `A+`, the `correct` of `partly correct`, either half of `pass/fail`."""
    label, before, written, after = (text.casefold() for text in (label, before, written, after))
    if label == written:
        return False
    head, found, tail = label.partition(written) if written else ("", "", "")
    return bool(
        (found and before.endswith(head) and after.startswith(tail))
        or re.match(rf"{_OR}{re.escape(label)}\b", after)
        or re.search(rf"\b{re.escape(label)}{_OR}$", before)
    )
