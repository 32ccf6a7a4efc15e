"""JUnit XML as test runners write it: suites may nest, be absent, or name one test twice."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal
from xml.etree.ElementTree import Element, fromstring

Outcome = Literal["failure", "error", "skipped", "passed"]
_WORST_FIRST: tuple[Outcome, ...] = ("failure", "error", "skipped", "passed")
# Surefire's marks on a test that passed only when it was run again.
_ALSO = {"flakyFailure": "failure", "flakyError": "error"}
_NOT_RUN = ("notrun", "disabled", "skipped")


@dataclass(frozen=True)
class Result:
    concept: str
    outcome: Outcome
    seconds: float | None
    message: str


def read(reports: Iterable[bytes], concept: str) -> dict[str, Result]:
    """By test id. A test that appears twice has its worse outcome. Raises `SyntaxError`."""
    results: dict[str, Result] = {}
    for report in reports:
        for test, suites in _tests(fromstring(report), []):
            group = _group(test, suites)
            name = "::".join(filter(None, [group, test.get("name", "")]))
            found = _result(test, _concept(test, suites, concept) or group)
            results[name] = min(
                results.get(name, found), found, key=lambda one: _WORST_FIRST.index(one.outcome)
            )
    return results


def _tests(element: Element, suites: list[Element]) -> Iterator[tuple[Element, list[Element]]]:
    if element.tag == "testcase":
        yield element, suites
    elif element.tag in ("testsuites", "testsuite"):
        for child in element:
            yield from _tests(child, [*suites, element] if element.tag == "testsuite" else suites)


def _group(test: Element, suites: list[Element]) -> str:
    """Node gives every test the class `test`, and names its `describe` blocks as suites."""
    if (name := test.get("classname", "")) not in ("", "test"):
        return name
    return ".".join(suite.get("name", "") for suite in suites)


def _concept(test: Element, suites: list[Element], concept: str) -> str | None:
    nearest_first = [test, *reversed(suites)]
    if concept == "file":
        # pytest names no file, but its class is the module's path and then any classes.
        module = [part for part in test.get("classname", "").split(".") if not part[:1].isupper()]
        files = (element.get("file") for element in nearest_first)
        return next(filter(None, files), None) or ".".join(module)
    values = (
        found.get("value")
        for element in nearest_first
        for found in element.iterfind("properties/property")
        if f"property:{found.get('name')}" == concept
    )
    return next(values, None)


def _result(test: Element, concept: str) -> Result:
    marks = {_ALSO.get(child.tag, child.tag): child for child in test}
    outcome: Outcome = next((one for one in _WORST_FIRST if one in marks), "passed")
    message = marks[outcome].get("message", "") if outcome in marks else ""
    if outcome == "passed" and test.get("status") in _NOT_RUN:
        outcome = "skipped"
    try:
        seconds = float(test.get("time", ""))
    except ValueError:
        seconds = math.nan
    return Result(concept, outcome, seconds if 0 <= seconds < math.inf else None, message)
