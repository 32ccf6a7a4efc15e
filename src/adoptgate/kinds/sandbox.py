"""Runs the team's own code: each side in a copy of its tree, with its calls metered."""

import asyncio
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar

from adoptgate.config.criteria import ModelSwap
from adoptgate.config.datasets import Item
from adoptgate.errors import Incomplete, Invalid
from adoptgate.git import LINK_MODE, is_under
from adoptgate.kinds.base import TrialInputs
from adoptgate.kinds.environment import (
    NO_SUCH_MODEL,
    VARIABLES,
    inherited_environment,
    metered_environment,
    model_environment,
    python_projects,
    without_secrets,
)
from adoptgate.kinds.model_series import Arm
from adoptgate.providers.client import key_for
from adoptgate.runner.budget import Account
from adoptgate.runner.execution import Execution
from adoptgate.runner.executor import Executor, RunContext
from adoptgate.runner.jobs import Answers, Computation, JobResult
from adoptgate.runner.runner import Runner
from adoptgate.text import log_safe
from adoptgate.trees import Committed
from adoptgate.trial.measurements import Measurements, Series

if TYPE_CHECKING:
    from adoptgate.runner.meter import Meter

MOST_BYTES = 10_000_000


@dataclass(frozen=True)
class Ended:
    status: int | None
    """None if it ran out of time."""
    stdout: bytes
    stderr: bytes
    seconds: float

    @property
    def failure(self) -> str | None:
        if self.status is None:
            return "ran out of time"
        return f"exited with status {self.status}" if self.status else None


async def run_command(
    script: str, folder: Path, env: Mapping[str, str], seconds: float, stdin: bytes = b""
) -> Ended:
    """Runs a shell command. Output goes to files: a surviving child would hold a pipe open."""
    with (
        tempfile.TemporaryFile() as given,
        tempfile.TemporaryFile() as stdout,
        tempfile.TemporaryFile() as stderr,
    ):
        given.write(stdin)
        given.seek(0)
        began, status = time.monotonic(), None
        # Not asyncio's subprocess: if cancelled while starting, it kills the shell but not its
        # children.
        process = subprocess.Popen(
            script,
            shell=True,
            cwd=folder,
            env=env,
            stdin=given,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        with process, ThreadPoolExecutor(1) as waiter:
            try:
                ending = asyncio.wrap_future(waiter.submit(process.wait))
                with suppress(TimeoutError):
                    status = await asyncio.wait_for(ending, seconds)
                took = time.monotonic() - began
            finally:
                end_group(process.pid)
        return Ended(status, _end_of(stdout), _end_of(stderr), took)


def end_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def _end_of(file: IO[bytes]) -> bytes:
    file.seek(max(0, file.seek(0, os.SEEK_END) - MOST_BYTES))
    return file.read(MOST_BYTES)


IF_BASE_IS_BROKEN = (
    "If the base is really broken, revert to the last adopted state, or merge `allow: unmeasured`."
)
SETUP_SECONDS = 1800
_LINES_SHOWN = 20
_SUBMODULE, _EXECUTABLE = "160000", "100755"
_ERROR_NAME = re.compile(r"\b[A-Z][A-Za-z]{1,40}(?:Error|Exception)\b")
_MISSING_MODULE = re.compile(
    r"(?:No module named|Cannot find (?:module|package)) '([\w.@/-]{1,60})'"
)
_ONE_STEP = Item("run", 0, {}, "")

Result = TypeVar("Result")


@dataclass(frozen=True)
class Ran:
    """One execution of the team's code."""

    ended: Ended
    calls: Execution

    @property
    def outage(self) -> str | None:
        cause = self.calls.outage(timed_out=self.ended.status is None)
        return cause and f"a model call failed: {cause}"

    @property
    def output(self) -> str:
        """The end of what it printed, with the provider's words on any request it refused."""
        printed = (self.ended.stdout + b"\n" + self.ended.stderr)[-20_000:].decode(errors="replace")
        refused = [f"The API: {fault.reason}" for fault in self.calls.refusals[-1:]]
        return "\n".join([*printed.strip().splitlines()[-_LINES_SHOWN:], *refused])

    @property
    def error(self) -> str:
        """The last line that names an error, and then the output, which may be cut for length."""
        named = [line.strip() for line in self.output.splitlines() if _ERROR_NAME.search(line)]
        return "\n".join([*named[-1:], self.output])

    def cause(self, text: str, otherwise: str) -> str:
        """What went wrong, in words that may be published: no part of a case is among them."""
        if module := _MISSING_MODULE.findall(text):
            return f"the module {module[-1]} is missing"
        if self.calls.refusals:
            return f"a request was {self.calls.refusals[-1].cause}"
        return next(reversed(_ERROR_NAME.findall(text)), otherwise)

    def usage(self, parts: int = 1) -> dict[str, Any]:
        """The fields of a measurement that the meter knows, shared evenly among `parts`."""
        cost, calls = self.calls.cost, len(self.calls.costs)
        models = tuple(sorted(self.calls.models))
        return {"cost_usd": cost and cost / parts, "calls": calls / parts, "models": models}


class Sandbox:
    def __init__(self, inputs: TrialInputs, section: ModelSwap, *, is_timed: bool) -> None:
        program = section.command or section.suite
        assert program
        self._inputs, self._section, self._program = inputs, section, program
        self._is_timed = is_timed
        self._meter: Meter | None = None
        self._account: Account | None = None
        self._root: tempfile.TemporaryDirectory[str] | None = None
        self._prepared: dict[str, Path] = {}
        self.variables: dict[str, str] = {}
        """More for the code's environment."""
        self.saw_calls = False
        """Whether the code is known to call through the meter."""

    @property
    def tells_outages(self) -> bool:
        """If not, an error in the team's code may have been the provider's."""
        return self.saw_calls or (self._section.meter and bool(self._section.paths))

    @cached_property
    def _projects(self) -> list[str]:
        return python_projects(self._inputs)

    def attach(self, context: RunContext, executor: Executor) -> None:
        from adoptgate.runner.meter import Meter  # slow, and only running the code needs it

        self._account = context.account
        self._meter = Meter(context, executor) if self._section.meter else None

    def perform(self, runner: Runner, step: Callable[[], Awaitable[Result]]) -> Result:
        """Runs one step under the runner's budget and signals. Raises what halts it."""
        results: list[Result] = []

        async def compute(item: Item, _: Answers) -> JobResult:
            results.append(await step())
            return JobResult(Series("").measurement(item.id))

        job = Computation(series=Series(""), compute=compute)
        if halt := runner.measure([_ONE_STEP], [job], Measurements(), on_start=self.attach):
            raise halt
        return results[0]

    def copy(self, runner: Runner, side: Arm, tests: Committed | None = None) -> Path:
        """A fresh copy of that side's code after `setup`, with the base's tests or else these."""
        self._root = self._root or tempfile.TemporaryDirectory(
            prefix="adoptgate-", ignore_cleanup_errors=True
        )
        name = f"{side.name}-{tests.tree if tests else ''}"
        if name not in self._prepared:
            self._prepared[name] = self._set_up(runner, side, Path(self._root.name, name), tests)
        folder = Path(tempfile.mkdtemp(dir=self._root.name))
        shutil.copytree(self._prepared[name], folder, symlinks=True, dirs_exist_ok=True)
        return folder

    async def run(
        self, folder: Path, side: Arm, repeat: int | None, case: str = "", stdin: bytes = b""
    ) -> Ran:
        """With no `repeat` this is the control, in which the model does not exist."""
        inputs, program, llm = self._inputs, self._program, side.model.llm
        env = inherited_environment(inputs, str(folder), self._projects)
        env |= model_environment(inputs, program, side.model) | self.variables
        env["ADOPTGATE_JUNIT"] = str(folder.with_suffix(".xml"))
        if repeat is None and llm:
            env[VARIABLES["model"]] = NO_SUCH_MODEL
        calls = Execution(llm, self._shares(side, repeat or 0), case, is_control=repeat is None)
        seconds = program.timeout_seconds
        try:
            return Ran(await self._metered(calls, program.run, folder, env, seconds, stdin), calls)
        finally:  # also when the run halts, or its spend would be reported as unknown
            self.saw_calls |= bool(calls.requests)

    def log(self, what: str, ran: Ran, error: str = "") -> None:
        """Logs the end of its output, and a test's error. No line can pass for a CI command."""
        texts = (without_secrets(text, self._inputs) for text in dict.fromkeys([ran.output, error]))
        lines = [f"  | {line}" for text in texts for line in text.splitlines()[-_LINES_SHOWN - 1 :]]
        for line in [f"{what} {ran.ended.failure or 'ended'}:", *lines]:
            print(log_safe(line, 300), file=self._inputs.log)

    def close(self) -> None:
        if self._account and not self.saw_calls:  # it may have spent where no meter could see
            self._account.is_known = False
        if self._root:
            self._root.cleanup()
        self._root, self._prepared = None, {}

    def _shares(self, side: Arm, repeat: int) -> Series:
        """Replies are shared among all the trials against one incumbent, round by round."""
        trial = self._inputs.trial
        own = f"{trial.id} {side.name}" if self._is_timed else ""
        return Series(f"meter {trial.gate} {trial.incumbent.identity}", own, repeat)

    async def _metered(
        self,
        calls: Execution,
        script: str,
        folder: Path,
        env: Mapping[str, str],
        seconds: float,
        stdin: bytes = b"",
    ) -> Ended:
        if self._meter is None:
            return await run_command(script, folder, env, seconds, stdin)
        async with self._meter.serving(calls) as variables:
            env = metered_environment(env, variables, self._inputs)
            return await run_command(script, folder, env, seconds, stdin)

    def _set_up(self, runner: Runner, side: Arm, folder: Path, tests: Committed | None) -> Path:
        inputs, section, setup = self._inputs, self._section, self._program.setup
        code_files = (inputs.base if side.name == "incumbent" else inputs.head).files
        assert isinstance(code_files, Committed)
        rules = [*map(inputs.base.locate, section.files)]
        export(code_files, folder, lambda path: not is_under(path, rules))
        tests = tests or Committed(inputs.repository, section.commit or inputs.base_commit)
        export(tests, folder, lambda path: is_under(path, rules))
        if setup:
            calls = Execution(side.model.llm, self._shares(side, 0), "setup")
            env = inherited_environment(inputs, str(folder), self._projects)
            step = partial(self._metered, calls, setup, folder, env, SETUP_SECONDS)
            ran = Ran(self.perform(runner, step), calls)
            if failure := ran.ended.failure or ran.outage:
                self.log(f"For the {side.name}, the setup", ran)
                raise Incomplete(
                    f"For the {side.name}, `setup` {failure}.", "The log has the end of its output."
                )
        return folder


def check_may_run(inputs: TrialInputs, section: ModelSwap) -> None:
    """Refuses to run the team's code for a fork, with a conflict, or when its key is missing."""
    if inputs.from_fork:
        raise Incomplete(
            "The team's own command is never run for a fork's pull request.",
            "Have a maintainer run the trial.",
        )
    assert isinstance(inputs.head.files, Committed) and section.program
    for path in sorted(inputs.head.files.conflicts):
        inputs.head.files.read(path)  # raises, with the way to resolve it
    for lineup in inputs.trial.arms.values() if "endpoint" in section.program.reads else ():
        if lineup.model and lineup.model.llm:
            key_for(inputs.base.criteria.endpoints[lineup.model.llm.endpoint], inputs.env)


def export(files: Committed, folder: Path, is_wanted: Callable[[str], bool]) -> None:
    """Unlike `git archive`, this keeps files marked `export-ignore`, as tests often are."""
    repository, links = files.repository, {}
    folder.mkdir(exist_ok=True)
    for mode, blob, path in repository.list_tree(files.tree, "-r"):
        file = folder / path
        if not is_wanted(path) or not file.resolve().is_relative_to(folder.resolve()):
            continue
        file.parent.mkdir(parents=True, exist_ok=True)
        if mode == _SUBMODULE:
            file.mkdir(exist_ok=True)
        elif mode == LINK_MODE:
            links[file] = (repository.read(blob) or b"").decode(errors="surrogateescape")
        else:
            content = None
            with suppress(Invalid):  # a file that Git LFS has not fetched stays a pointer
                content = files.read(path)
            file.write_bytes(content or repository.read(blob) or b"")
            file.chmod(0o755 if mode == _EXECUTABLE else 0o644)
    for file, target in links.items():  # last, so that nothing is written through one
        file.symlink_to(target)
