"""The slow parts of concluding that need no measurement, to be done while calls are out."""

from collections.abc import Callable
from functools import partial
from importlib import import_module

from adoptgate.decide.frame import seed_of
from adoptgate.decide.results import RuleResult
from adoptgate.report.model import GateReport
from adoptgate.stats import bootstrap
from adoptgate.trial.evidence import Evidence


def steps(evidence: Evidence) -> list[Callable[[], object]]:
    """Each takes under a tenth of a second, so that few replies have to wait for one."""
    tasks = {item.task for item in evidence.items}
    return [
        _loading("numpy.random"),
        _loading("adoptgate.report.html", "adoptgate.report.junit", "tabulate", "xml.dom.minidom"),
        _compile_the_reports,
        partial(bootstrap.draw_ahead, len(tasks), seed_of(evidence.record.trial.sample)),
        _loading("numpy.f2py", "numpy.ma", "numpy.testing"),  # half of what the next one loads
        _loading("scipy.special"),
    ]


def _loading(*modules: str) -> Callable[[], object]:
    return lambda: [*map(import_module, modules)]


def _compile_the_reports() -> None:
    from adoptgate.report import html

    for model in (RuleResult, GateReport):
        model.model_rebuild()
    html.compile_every_part()
