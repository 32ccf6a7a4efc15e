"""JUnit XML as test runners write it: suites may nest, be absent, or repeat a test's name."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal
from xml.etree.ElementTree import Element, fromstring

from adoptgate import digests

Outcome = Literal["failure", "error", "skipped", "passed"]
_WORST_FIRST: tuple[Outcome, ...] = ("failure", "error", "skipped", "passed")
# The marks of an attempt that failed before the test was run again.
_ALSO = {
    **dict.fromkeys(("flakyFailure", "rerunFailure", "rerun"), "failure"),
    **dict.fromkeys(("flakyError", "rerunError"), "error"),
}
# Runners copy colour codes and other characters that XML forbids from a test's message.
_COLOUR = re.compile(r"(?:\x1b|&#27;|&#x1[bB];)\[[\d;]*m")
_NOT_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_REFERENCE = re.compile(r"&#(?:x([0-9a-fA-F]{1,5})|([0-9]{1,6}));")
_START = re.compile(r"<test(suites?|case)\b")
# A package's path, such as Go's `example.com/shop/evals`, may begin outside the tests.
_PACKAGE = re.compile(r"^[A-Za-z][\w./-]*[./](?=[A-Za-z][\w$+-]*$)", re.ASCII)
# Some runners say how a test ended only in an attribute.
_STATUSES: dict[str, Outcome] = {
    **dict.fromkeys(("notrun", "disabled", "skipped"), "skipped"),
    **dict.fromkeys(("fail", "failed", "failure"), "failure"),
    "error": "error",
}


@dataclass(frozen=True)
class Result:
    concept: str
    outcome: Outcome
    seconds: float | None
    message: str
    private_name: str = ""
    """The test's name as written, if its id hides some of it."""


def read(
    reports: Iterable[bytes], concept: str, public: Callable[[str], str] = str
) -> dict[str, Result]:
    """By test id. Tests that share a name are `name`, `name #2` and so on. Raises `SyntaxError`.

    Ids and concepts hold only what `public` makes of the report's text.
    """
    namesakes: dict[str, list[tuple[tuple[str, str], Result]]] = defaultdict(list)
    for report in reports:
        for name, place, result in _results(_parse(report), concept, cache(public)):
            namesakes[name].append((place, result))
    results = {}
    for name, tests in namesakes.items():
        number = 1
        # Jest lists files in the order in which they finish, which differs from run to run.
        for _, result in sorted(tests, key=lambda test: test[0]):
            test_id = name
            while test_id in results or (number > 1 and test_id in namesakes):
                number += 1
                test_id = f"{name} #{number}"
            results[test_id] = result
    return results


def _parse(report: bytes) -> Element:
    """From the first element to the last, since a runner may print more above or below them."""

    def if_allowed(reference: re.Match[str]) -> str:
        character = chr(int(reference[1], 16) if reference[1] else int(reference[2]))
        return "" if _NOT_XML.match(character) else reference[0]

    is_utf16 = report.startswith((b"\xff\xfe", b"\xfe\xff"))
    text = _COLOUR.sub("", report.decode("utf-16" if is_utf16 else "utf-8", "backslashreplace"))
    text = _REFERENCE.sub(if_allowed, _NOT_XML.sub("", text))
    start = _START.search(text)
    # A second report that was cut short must still be an error.
    end = re.search(r"</testsuites?>(?=[^<]*+\Z)", text)
    return fromstring(text[start.start() if start else 0 : end.end() if end else None])


def _results(
    root: Element, concept: str, public: Callable[[str], str]
) -> Iterator[tuple[str, tuple[str, str], Result]]:
    """Each test's name, what tells it from others of that name, and its result."""

    @cache
    def describe(suite: Element) -> tuple[str, bool]:
        """A digest of the suite's names, and whether it lists each attempt at a test."""
        names = sorted(test.get("name", "") for test in suite.iterfind("testcase"))
        stated = suite.get("tests", "")
        is_pytest = suite.get("name") == "pytest" or root.get("name") == "pytest tests"
        has_extras = stated.isdecimal() and 0 < float(stated) < len(names)
        is_go = _property(suite, "property:go.version") is not None
        return digests.short([suite.get("name"), names]), is_pytest or is_go or has_extras

    property_of = cache(_property)  # or a suite's children would be searched once for each test

    def concept_of(test: Element, suites: list[Element]) -> str | None:
        if concept == "file":
            return _file(test, suites) or _module(test)
        values = (property_of(element, concept) for element in [test, *reversed(suites)])
        return next(filter(None, values), None)

    attempts: dict[object, list[tuple[str, tuple[str, str], Result]]] = defaultdict(list)
    for test, suites in _tests(root, []):
        group = _group(test, suites)
        written = [group, test.get("name", "")]
        own = _PACKAGE.sub("", group, count=1)
        group = group if public(own) == own else public(group)
        name = "::".join(filter(None, [group, public(written[1])]))
        digest, lists_attempts = describe(suites[-1]) if suites else ("", False)
        place = (_file(test, suites) or "", digest)
        result = _result(test, public(concept_of(test, suites) or "") or group)
        if (as_written := "::".join(filter(None, written))) != name:
            result = replace(result, private_name=as_written)
        attempts[(name, suites[-1]) if lists_attempts else test].append((name, place, result))
    for tries in attempts.values():
        name, place, _ = tries[0]
        worst = min((one for *_, one in tries), key=lambda one: _WORST_FIRST.index(one.outcome))
        # pytest-rerunfailures writes a failed attempt as an empty element, just like a pass.
        if len(tries) > 1 and worst.outcome == "passed":
            worst = replace(worst, outcome="failure", message="It passed only when run again.")
        yield name, place, worst


def _tests(element: Element, suites: list[Element]) -> Iterator[tuple[Element, list[Element]]]:
    if element.tag == "testcase":
        yield element, suites
    if element.tag in ("testsuites", "testsuite", "testcase"):  # a test may hold subtests
        for child in element:
            yield from _tests(child, [*suites, element] if element.tag == "testsuite" else suites)


def _group(test: Element, suites: list[Element]) -> str:
    """Node gives every test the class `test`, and names its `describe` blocks as suites."""
    if (name := test.get("classname", "")) not in ("", "test"):
        return name
    return ".".join(suite.get("name", "") for suite in suites)


def _file(test: Element, suites: list[Element]) -> str | None:
    return next(filter(None, (element.get("file") for element in [test, *reversed(suites)])), None)


def _module(test: Element) -> str:
    """pytest names no file, but its class is the module's path and then any classes."""
    return ".".join(part for part in test.get("classname", "").split(".") if not part[:1].isupper())


def _property(element: Element, concept: str) -> str | None:
    listed = element.iterfind("properties/property")
    return next(
        (one.get("value") for one in listed if f"property:{one.get('name')}" == concept), None
    )


def _result(test: Element, concept: str) -> Result:
    marks = {_ALSO.get(child.tag, child.tag): child for child in test}
    outcome: Outcome = next((one for one in _WORST_FIRST if one in marks), "passed")
    mark = marks.get(outcome)
    message = "" if mark is None else mark.get("message") or (mark.text or "").strip()
    if message.startswith("[XPASS(strict)]"):  # pytest fails a test for no longer failing
        outcome, message = "passed", ""
    for attribute in ("status", "result"):
        if outcome == "passed":
            outcome = _STATUSES.get(test.get(attribute, "").lower(), outcome)
    try:
        seconds = float(test.get("time", ""))
    except ValueError:
        seconds = math.nan
    return Result(concept, outcome, seconds if 0 <= seconds < math.inf else None, message)
