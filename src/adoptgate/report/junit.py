"""The report as JUnit XML: one test for the outcome, and one for each rule."""

from xml.etree import ElementTree

from adoptgate.report import layout
from adoptgate.report.model import Report
from adoptgate.text import one_line

_TAGS = {"bad": "failure", "warning": "error", "fail": "failure", "undecided": "error"}


def render(report: Report) -> bytes:
    cases = [("verdict", _TAGS.get(report.tone), f"{report.reason} {report.fix}".strip())]
    for result in report.rules:
        shown, tag = result.shown, _TAGS.get(result.status)
        name = f"{result.metric}: {layout.rule_title(result)}, {shown.limit}"
        found = f"{shown.value} ({shown.detail})" if shown.detail else shown.value
        cases.append((name, tag if result.binding else tag and "skipped", found))
    tags = [tag for _, tag, _ in cases]
    totals = {
        "tests": str(len(cases)),
        "failures": str(tags.count("failure")),
        "errors": str(tags.count("error")),
        "skipped": str(tags.count("skipped")),
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name="adoptgate")
    for name, tag, message in cases:
        case = ElementTree.SubElement(suite, "testcase", classname="adoptgate", name=one_line(name))
        if tag:
            ElementTree.SubElement(case, tag, message=one_line(message))
        else:
            ElementTree.SubElement(case, "system-out").text = one_line(message)
    ElementTree.indent(root)
    xml: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return xml + b"\n"
