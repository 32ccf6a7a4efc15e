"""The team's own tests as the sample: run for each side, and paired by test id.

Each result carries its test's concept as its label, so the items follow from the table alone.
"""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from adoptgate import digests
from adoptgate.config.cells import HASHED
from adoptgate.config.criteria import ModelSwap
from adoptgate.errors import Incomplete, Invalid, Problem
from adoptgate.kinds.base import TrialInputs, Workload
from adoptgate.kinds.environment import VARIABLES, check_settings_are_read, without_secrets
from adoptgate.kinds.model_answers import is_retired
from adoptgate.kinds.model_series import (
    ABSENT,
    CONTROL,
    CRASHED,
    SKIPPED,
    Arm,
    arms_of,
    compared_tests,
    in_round,
    needs_timing,
    suite_instrument,
    versioned_names,
    without_lucky_passes,
)
from adoptgate.kinds.sandbox import IF_BASE_IS_BROKEN, Ran, Sandbox, check_may_run
from adoptgate.runner.engine import StartLimit
from adoptgate.runner.retry import Unavailable
from adoptgate.runner.runner import Runner
from adoptgate.scoring import junit
from adoptgate.scoring.public_names import PublicNames
from adoptgate.text import code, log_safe
from adoptgate.trees import Committed
from adoptgate.trial.items import StoredItem
from adoptgate.trial.measurements import Measurement, Measurements, Series
from adoptgate.trial.record import Evidence, NewCases

Results = Mapping[str, junit.Result]
# pytest reports any exception in a test's body as a failure, with the exception's name first.
_RAISED = re.compile(r"(?![\w.]*Assertion)[\w.]+(Error|Exception)\b")
_MOST_BYTES = 2**20  # of one file, to look for test names in


class Retired(Incomplete):
    """The provider no longer has a model that the incumbent calls."""


@dataclass(kw_only=True)
class SuiteWorkload(Workload):
    inputs: TrialInputs
    suites: Mapping[str, "SuiteRunner"]
    """By their identity: today's, and any earlier one that still binds."""
    sides: tuple[Arm, Arm]
    has_stored_incumbent: bool = False
    needs_checking: bool = True

    @property
    def costs_anything(self) -> bool:
        return True

    @property
    def messages(self) -> dict[str, str]:
        """Why the candidate failed each test."""
        return {test: why for suite in self.suites.values() for test, why in suite.messages.items()}

    def keep_only(self, ids: Collection[str]) -> None:
        """pytest selects the tests by name. Any other runner is told, and may run them all."""
        names = sorted({re.sub(rf"\[.*{HASHED}.*", "", test).rpartition("::")[2] for test in ids})
        is_hashed = any(HASHED in test for test in ids)
        selection = {} if is_hashed else {"ADOPTGATE_ONLY": "\n".join(sorted(ids))}
        if all(re.fullmatch(r"[\w.\[\]-]+", name) for name in names):
            given = self.inputs.env.get("PYTEST_ADDOPTS", "")
            selection["PYTEST_ADDOPTS"] = f"{given} -k '{' or '.join(names)}'"
        self.needs_checking = False  # these may be the very tests that the incumbent fails
        for suite in self.suites.values():
            suite.sandbox.variables |= selection

    def resumed(self, earlier: Iterable[Measurement]) -> Iterable[Measurement]:
        earlier = [*earlier]
        outdated = {old for side in self.sides for old in versioned_names(side.model.identity)[1:]}
        if any(held.subject in outdated for held in earlier):
            return ()  # that run's reports were read under an earlier scoring version
        return without_lucky_passes(earlier, self.sides[1])

    def check(self, table: Measurements, runner: Runner) -> None:
        for suite in self.suites.values():
            check_may_run(self.inputs, suite.section)

    def begin_round(self, evidence: Evidence) -> None:
        self.sides = in_round(self.sides, evidence)
        self.has_stored_incumbent = bool(evidence.run.stored_rounds)

    def stored_rounds(self, halt: Problem, table: Measurements) -> int:
        if isinstance(halt, Retired):
            table.extend(held for held in self.stored() if held.subject == self.sides[0].subject)
            self.items = _items(table)
            return len({held.repeat for held in table if held.subject == self.sides[0].subject})
        return 0

    def measure(
        self, table: Measurements, runner: Runner, start_limit: StartLimit | None
    ) -> Problem | None:
        try:
            for instrument, suite in self.suites.items():
                for _ in self._runs(instrument, suite, table, runner):
                    self.items = _items(table)
                    with suppress(Incomplete):  # the next save may get through
                        runner.save()
        except Problem as problem:
            return problem
        finally:
            self.items = _items(table)
        return None

    def measure_new_cases(self, evidence: Evidence, runner: Runner) -> NewCases:
        """The candidate runs its own tests too. The meter has the replies for unchanged ones."""
        (instrument, suite), side = next(iter(self.suites.items())), self.sides[1]
        assert isinstance(self.inputs.head.files, Committed)
        ran, results = suite.run(runner, side, 0, tests=self.inputs.head.files)
        if ran.outage or not results:
            suite.sandbox.log("With the new tests, the suite", ran)
            raise Incomplete("The suite did not finish.", "The log has the end of its output.")
        before = evidence.measurements.column(side.scored_by(instrument, 0))
        failed = [
            test
            for test, found in results.items()
            if found.outcome in ("failure", "error") and (test not in before or before[test].score)
        ]
        total = len({*failed, *(results.keys() - before.keys())})
        return NewCases(digest=self.new_cases, total=total, failed=failed)

    def close(self) -> None:
        for suite in self.suites.values():
            suite.sandbox.close()

    def _runs(
        self, instrument: str, suite: "SuiteRunner", table: Measurements, runner: Runner
    ) -> Iterator[None]:
        """Yields after each run. Only a side with gaps is run again, and no result is replaced."""
        columns = {
            side.scored_by(instrument, repeat): side
            for repeat in range(max(side.repeats for side in self.sides))
            for side in self.sides
        }
        before, after = (
            [
                held
                for at, own in columns.items()
                if own is side
                for held in table.column(at).values()
            ]
            for side in self.sides
        )
        tests = compared_tests(suite.section, before, after)
        timed_earlier = {column.repeat for column in columns if table.column(column)}
        suite.sandbox.saw_calls |= any(held.calls for held in table)
        controls, control = Series(instrument, CONTROL), None
        working = self.sides[1] if self.inputs.may_be_broken else self.sides[0]
        for column, side in columns.items():
            is_stored = self.has_stored_incumbent and side is self.sides[0]
            if is_stored or (tests and all(table.result(column, test) for test in tests)):
                continue
            # One side must show that the suite can tell good from bad: the one that should work.
            is_first = not table.column(column) and column == working.scored_by(instrument, 0)
            if self.needs_checking and (is_first or not tests) and control is None:
                control = suite.control(runner, self.sides[1])
            known = [*table.column(self.sides[0].scored_by(instrument, 0)).values()]
            ran, results = suite.run(runner, side, column.repeat)
            is_checked = is_first and control is not None
            if is_checked and suite.depends_on_the_model(side, ran, results, control or {}):
                table.extend(
                    controls.measurement(test, label=found.concept, score=1.0)
                    for test, found in (control or {}).items()
                    if found.outcome == "passed"
                )
            is_timed = column.repeat not in timed_earlier and not ran.calls.was_replayed
            table.extend(suite.measurements(column, side, ran, results, known, is_timed=is_timed))
            yield
        _mark_absent(table, [*columns])


class SuiteRunner:
    def __init__(self, inputs: TrialInputs, section: ModelSwap, *, is_timed: bool) -> None:
        assert section.suite
        self._inputs, self.section, self._suite = inputs, section, section.suite
        self.sandbox = Sandbox(inputs, section, is_timed=is_timed)
        self.messages: dict[str, str] = {}
        self._logged: set[tuple[str, str]] = set()
        self._names = cache(self._names_in)

    def run(
        self, runner: Runner, side: Arm, repeat: int | None, tests: Committed | None = None
    ) -> tuple[Ran, Results]:
        folder = self.sandbox.copy(runner, side, tests)
        pattern = self._suite.report and self._inputs.base.locate(self._suite.report)
        for stale in _files(folder, pattern) if pattern else ():
            stale.unlink()
        what = "control" if repeat is None else f"{side.name}, round {repeat + 1}"
        print(f"Running the suite for the {what}.", file=self._inputs.log)
        try:
            ran = self.sandbox.perform(runner, partial(self.sandbox.run, folder, side, repeat))
        except Unavailable as halt:
            if side.name == "incumbent" and is_retired(halt):
                raise Retired(halt.reason, halt.fix) from halt
            raise
        reports = _files(folder, pattern) if pattern else [folder.with_suffix(".xml")]
        try:
            # Node and Mocha name files by their full paths, and each run has a folder of its own.
            own = os.fsencode(f"{folder.resolve()}/")
            contents = (report.read_bytes().replace(own, b"") for report in reports)
            tree = tests.tree if tests else self.section.commit or self._inputs.base_commit
            return ran, junit.read(contents, self._suite.concept, self._names(tree).of)
        except (OSError, SyntaxError, RecursionError):
            return ran, {}
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _names_in(self, tree: str) -> PublicNames:
        """From git, since `setup` may have put private files beside the tests."""
        repository, paths = (
            self._inputs.repository,
            map(self._inputs.base.locate, self._suite.tests),
        )
        return PublicNames(
            f"{path}\n{(repository.read(blob) or b'')[:_MOST_BYTES].decode(errors='replace')}"
            for _, blob, path in repository.list_tree(tree, "-r", "--", *paths)
        )

    def control(self, runner: Runner, side: Arm) -> Results:
        """The candidate's results when no model exists."""
        control = self.run(runner, side, None)[1]
        if control and _passing(control) == control.keys() and self._needs_a_model(side):
            raise self._ignores_the_model()
        return control

    def depends_on_the_model(self, side: Arm, ran: Ran, results: Results, control: Results) -> bool:
        """For a side's first run. It raises before a run without its key is stored."""
        self._check_ended(side, ran, results)
        if not (passed := _passing(results)):
            self.sandbox.log(f"For the {side.name}, the suite", ran)
            raise Incomplete(
                f"No test passes with the {side.name}, so the suite cannot tell good from bad"
                f" ({ran.outage or ran.cause(ran.output, 'the log has the end of its output')}).",
                f"Check that the suite runs, with its keys and its `setup`. {IF_BASE_IS_BROKEN}",
            )
        # Where no call is seen, a few tests may fail by chance though the setting is ignored.
        least = 1 if self.sandbox.saw_calls else len(passed) / 2
        depends = len(passed - _passing(control)) >= least or bool(ran.outage)
        if not depends and self.sandbox.saw_calls and len(passed) < len(results):
            self.sandbox.log(f"For the {side.name}, the suite", ran)
            raise Incomplete(
                f"With the {side.name}, only the tests that need no model pass, so the suite "
                "cannot tell good from bad.",
                f"The log has the end of its output. {IF_BASE_IS_BROKEN}",
            )
        if not depends and self._needs_a_model(side):
            raise self._ignores_the_model()
        return depends

    def measurements(
        self,
        column: Series,
        side: Arm,
        ran: Ran,
        results: Results,
        incumbents: Sequence[Measurement],
        *,
        is_timed: bool,
    ) -> Iterator[Measurement]:
        """`incumbents` are the incumbent's results, which say what tests there are."""
        if side.name == "candidate" and incumbents and self.sandbox.tells_outages:
            results = self._with_crashes(ran, results, incumbents)
        else:
            self._check_ended(side, ran, results)
        usage = ran.usage(len(results)) if self.sandbox.saw_calls else {}
        crashed = _crashed(ran, results)
        for test, found in results.items():
            measured, text = column.measurement(test, label=found.concept), found.message
            if test in crashed:
                text = "\n".join(filter(None, [text, *(f.reason for f in ran.calls.refusals[-1:])]))
                measured.error = ran.cause(text, "the test ended in an error")
                if (side.name, measured.error) not in self._logged:
                    self._logged.add((side.name, measured.error))
                    self.sandbox.log(f"For the {side.name}, the suite", ran, text)
            if side.name == "candidate" and found.private_name and found.outcome != "passed":
                text = f"{found.private_name}\n{text}"
                if test not in self.messages:
                    line = without_secrets(f"{test} is {found.private_name}", self._inputs)
                    print(log_safe(f"The test {line}", 1000), file=self._inputs.log)
            if side.name == "candidate" and text:
                self.messages[test] = without_secrets(text, self._inputs)
            if found.outcome == "skipped":
                measured.failure = SKIPPED
            elif ran.outage:
                # A call cannot be traced to its test, so the whole run is missing. Keeping the
                # passes alone would let `max_missing`, or another run, excuse real failures.
                measured.failure, measured.error = ran.outage, None
            elif found.outcome == "error" and not self.sandbox.tells_outages:
                measured.failure, measured.error = f"{CRASHED}: {measured.error}", None
            else:
                score, seconds = (
                    float(found.outcome == "passed"),
                    found.seconds if is_timed else None,
                )
                measured = replace(measured, score=score, seconds=seconds, **usage)
            yield measured

    def _with_crashes(self, ran: Ran, results: Results, tests: Sequence[Measurement]) -> Results:
        """A test that a crash kept from running, as when its module cannot load, has failed."""
        ids = {test.id for test in tests}
        extras = [
            test for test, one in results.items() if test not in ids and one.outcome != "passed"
        ]
        if not (extras or _went_wrong(ran, results)):
            return results
        crashed = {
            test.id: junit.Result(test.label or "", "error", None, ran.error) for test in tests
        }
        return crashed | {test: found for test, found in results.items() if test in ids}

    def _check_ended(self, side: Arm, ran: Ran, results: Results) -> None:
        if what := _went_wrong(ran, results):
            self.sandbox.log(f"For the {side.name}, the suite", ran)
            cause = ran.outage or ran.cause(ran.output, "")
            raise Incomplete(
                f"For the {side.name}, the suite {what}{cause and f' ({cause})'}.",
                "The log has the end of its output. It must write JUnit XML to `$ADOPTGATE_JUNIT`, "
                "or to `report`, within `timeout_seconds`.",
            )

    def _needs_a_model(self, side: Arm) -> bool:
        return bool(side.model.llm) or self.sandbox.saw_calls

    def _ignores_the_model(self) -> Invalid:
        return Invalid(
            "Most of the tests that pass do so with a model that does not exist, so the suite "
            "seems to ignore the model or hide its errors.",
            f"Have the tests call the model, with no cached replies. If the lineup names it, they "
            f"must use {code(VARIABLES['model'])}. If they do, have `run` select only those tests.",
            self._inputs.base.criteria_document.place("model_swap", "suite"),
        )


def plan_suite(inputs: TrialInputs, sections: list[ModelSwap]) -> Workload:
    today, base = sections[0], inputs.base
    check_settings_are_read(inputs, today)
    is_timed, suites = any(map(needs_timing, sections)), dict[str, SuiteRunner]()
    for section in sections:
        if section.suite:
            suite = SuiteRunner(inputs, section, is_timed=is_timed)
            suites.setdefault(suite_instrument(section), suite)
    tests = [*map(base.locate, today.files)]
    brought = [*map(inputs.head.files.version, base.differs_in(inputs.head.files, tests))]
    return SuiteWorkload(
        inputs=inputs,
        suites=suites,
        sides=arms_of(inputs.trial, today, timed=False),
        order=[],
        items=[],
        jobs=[],
        has_rounds=today.repeats is None,
        new_cases=digests.short(brought) if brought else "",
    )


def _went_wrong(ran: Ran, results: Results) -> str | None:
    ended = ran.ended
    if ended.status is None:
        return ended.failure
    if not results:
        return "left no JUnit report with tests in it"
    if ended.status and {found.outcome for found in results.values()} <= {"passed", "skipped"}:
        return f"{ended.failure}, though its report shows no failure"
    return None


def _crashed(ran: Ran, results: Results) -> set[str]:
    """If the code hid a refused request, any of the failures may be due to it."""
    failed = {test for test, found in results.items() if found.outcome == "failure"}
    raised = {test for test in failed if _RAISED.match(results[test].message)}
    errors = {test for test, found in results.items() if found.outcome == "error"}
    return errors | raised or (failed if ran.calls.refusals else set())


def _items(table: Measurements) -> list[StoredItem]:
    concepts = {m.id: m.label or "" for m in table if m.subject != CONTROL}
    return [
        StoredItem(id=test, digest=digests.of(test), slices={"concept": concept})
        for test, concept in sorted(concepts.items())
    ]


def _files(folder: Path, pattern: str) -> list[Path]:
    return sorted(filter(Path.is_file, folder.glob(pattern)))


def _passing(results: Results) -> set[str]:
    return {test for test, found in results.items() if found.outcome == "passed"}


def _mark_absent(table: Measurements, columns: list[Series]) -> None:
    concepts = {test: m.label for column in columns for test, m in table.column(column).items()}
    for column in columns:
        for test in concepts.keys() - table.column(column).keys():
            table.add(column.measurement(test, label=concepts[test], failure=ABSENT))
