"""The action from start to finish: what each event asks for, and how the result is shown."""

import posixpath
import time
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import click

from adoptgate.config.limits import OUT_OF_MEMORY
from adoptgate.config.snapshot import Snapshot
from adoptgate.errors import Incomplete, Invalid, Outcome, Problem, log_traceback
from adoptgate.git import Repository
from adoptgate.github import checkout
from adoptgate.github.api import ApiFailed, Commenter
from adoptgate.github.checkout import Checkout, ReportFolder, hand_back, locate_gate
from adoptgate.github.job import (
    Event,
    Job,
    Level,
    MergeGroup,
    PullRequest,
    Release,
    annotate,
    read_event,
)
from adoptgate.host import Host
from adoptgate.pipeline.changes import Proposal, RunResult, run_gate
from adoptgate.reasons import because
from adoptgate.report import folder, markdown, terminal
from adoptgate.report.model import GateReport
from adoptgate.text import code, codes
from adoptgate.trees import Committed


def find_hold(
    checkout: Checkout, event: PullRequest | MergeGroup, base: Snapshot
) -> Incomplete | None:
    if isinstance(event, PullRequest) and event.draft:
        return Incomplete(
            "This swap is a draft, so nothing was called.",
            "Mark the pull request as ready for review to start the trial.",
        )
    if not _takes_swaps(checkout, event.target, base.path):
        default = code(checkout.default_branch)
        return Incomplete(
            f"This swap targets {code(event.target)}, whose rules may not be the registered ones.",
            f"Target {default}, or first list the branch under `branches` in the criteria there.",
        )
    changed = base.differs_in(Committed(checkout.repository, checkout.tip(event.target)))
    if not changed:
        return None
    if isinstance(event, MergeGroup):
        return Incomplete(
            f"A pull request ahead of this one in the queue changes {codes(changed)}.",
            "Queue this swap again once that one has merged.",
        )
    return Incomplete(
        f"{codes(changed)} changed on {code(event.target)} after this job's merge commit was made.",
        "Update the branch. Running this job again would use the same old merge.",
    )


def _takes_swaps(checkout: Checkout, branch: str, gate: str) -> bool:
    """Whether swaps may target this branch. Only the default branch's criteria can allow it."""
    if branch == checkout.default_branch:
        return True
    files = Committed(checkout.repository, checkout.tip(checkout.default_branch))
    try:
        patterns = Snapshot(files, gate).criteria.branches
    except Invalid:
        return False
    return any(fnmatchcase(branch, pattern) for pattern in patterns)


def handle_event(host: Host, job: Job, event: Event, gate: str) -> RunResult[GateReport]:
    checkout = Checkout(host.repository, job, event)
    if isinstance(event, PullRequest) and event.state == "closed":
        return RunResult(_closed(event, gate))
    if isinstance(event, PullRequest | MergeGroup):
        base, head = checkout.sides(event)
        hold = partial(find_hold, checkout, event)
        untrusted = is_from_outside(job, event)
        proposal = Proposal(gate, base, head, sync=True, from_fork=untrusted, hold=hold)
        if isinstance(event, PullRequest):
            proposal = replace(proposal, pull_request=event.number, author=event.author)
        return run_gate(host, proposal)
    if isinstance(event, Release):
        return _release(
            host, job, checkout, gate, checkout.obtain(job.commit or event.after or "HEAD")
        )
    return _scheduled_check(host, job, checkout, gate)


def _release(
    host: Host, job: Job, checkout: Checkout, gate: str, commit: str
) -> RunResult[GateReport]:
    """Two green pull requests can merge into something that nobody measured. A push tries it."""
    from adoptgate.pipeline.release import last_admitted, release

    report, ref = release(host, gate, commit, sync=True), job.env.get("GITHUB_REF", "")
    is_push = job.env.get("GITHUB_EVENT_NAME") == "push" and ref.startswith("refs/heads/")
    if not (is_push and report.cause_code == "not_tried"):
        return RunResult(report)
    base = last_admitted(host, gate, commit)
    if not (base and _takes_swaps(checkout, ref.removeprefix("refs/heads/"), gate)):
        return RunResult(report)
    note = (
        f"Nobody had measured this commit, so it was tried against {code(base[:7])}. If that "
        "fails, merge a revert or a fix."
    )
    tried = run_gate(host, Proposal(gate, base, commit, sync=True, notes=[note]))
    if tried.report.verdict == "invalid":  # its advice is for a pull request, and this has merged
        why = f"It could not be tried against {code(base[:7])}. {tried.report.reason}"
        fix = (
            f"Open a pull request that restores the lineup and application of {code(base[:7])}, "
            "which needs no trial. Then propose the change again."
        )
        return RunResult(
            report.model_copy(update={"warnings": [*report.warnings, why], "fix": fix})
        )
    if tried.report.fails or not (report := release(host, gate, commit, sync=True)).fails:
        return tried
    return RunResult(report)


def _closed(pull: PullRequest, gate: str) -> GateReport:
    """Nothing is called, recorded or posted.

    A check belongs to the commit. If the head is still unmerged, passing here could replace a
    failure on another pull request with the same head.
    """
    if pull.merged:
        return GateReport.of("no-swap", because("already_merged"), gate)
    return GateReport.of("incomplete", because("closed_unmerged"), gate)


def is_from_outside(job: Job, event: Event) -> bool:
    """Whether this is from a fork or Dependabot, which get no secrets and a read-only token."""
    if not isinstance(event, PullRequest):
        return False
    return event.source != job.repository or job.env.get("GITHUB_ACTOR") == "dependabot[bot]"


def _scheduled_check(host: Host, job: Job, checkout: Checkout, gate: str) -> RunResult[GateReport]:
    # On another branch it would spend under unmerged rules, and could turn a swap's check green.
    default = checkout.default_branch
    if job.env.get("GITHUB_REF") not in (None, f"refs/heads/{default}"):
        raise Invalid(
            f"A check of what is in service runs only on {code(default)}.",
            "Run the workflow from that branch. To try a swap, open a pull request.",
        )
    from adoptgate.pipeline.monitor import monitor

    return RunResult(monitor(host, gate, checkout.tip(default), sync=True))


class Step:
    def __init__(self, job: Job, criteria: str, out: str) -> None:
        self._job, self._criteria, self._out = job, criteria, out
        self._started = time.time()
        # Filled in as the step goes. A failure is reported with whichever are known by then.
        self._gate = posixpath.normpath(criteria)
        self._event: Event | None = None
        self._reports: ReportFolder | None = None
        self._git_dir: Path | None = None

    def run(self) -> Outcome:
        try:
            outcome = self._judge()
            return self._publish(outcome, self._write_reports(outcome))
        except Problem as problem:
            return self._fail(problem)
        except KeyboardInterrupt:
            return self._fail(Incomplete("The job was cancelled.", "Run it again to resume."))
        except MemoryError:
            return self._fail(OUT_OF_MEMORY)
        except Exception as error:
            return self._fail(self._crash(error))
        finally:
            written = [*(self._reports.written if self._reports else ()), self._git_dir]
            hand_back(self._job.workspace, filter(None, written))

    def _judge(self) -> RunResult[GateReport]:
        job = self._job
        self._event = read_event(job.env)
        root, self._gate = locate_gate(job.workspace, self._criteria)
        self._report_folder()
        # The token is kept out of the environment that the team's own checks and commands get.
        env = {name: value for name, value in job.env.items() if name != "INPUT_TOKEN"}
        with Repository(root, checkout.git_environment(job), trusted=True) as repository:
            self._git_dir = repository.git_dir
            return handle_event(Host(repository, env, job.log), job, self._event, self._gate)

    def _report_folder(self) -> ReportFolder:
        self._reports = self._reports or ReportFolder(self._job.workspace, self._out)
        return self._reports

    def _write_reports(self, outcome: RunResult[GateReport]) -> dict[str, str]:
        """Returns the outputs that say where they are."""
        reports = self._report_folder()
        reports.write(outcome.report, outcome.files)
        return {"report": f"{reports.name}/{folder.JSON}", "folder": reports.name}

    def _publish(self, outcome: RunResult[GateReport], paths: dict[str, str]) -> Outcome:
        job, report = self._job, outcome.report
        page, for_log = markdown.render(report), terminal.render(report)
        job.summarise(page)
        job.set_outputs({"verdict": report.verdict, **paths})
        click.echo(for_log, job.log)
        annotate(job, report)
        if isinstance(self._event, PullRequest) and self._event.state != "closed":
            self._comment(self._event, page, only_update=not outcome.touches_gate)
        return report.verdict

    def _comment(self, pull: PullRequest, page: str, *, only_update: bool) -> None:
        try:
            Commenter(self._job, pull, self._gate, self._started).post(
                page, only_update=only_update
            )
        except ApiFailed as failure:
            level: Level = "warning"
            advice = "The verdict stands, and is in the job summary."
            if failure.status in (403, 404) and failure.wait is None:
                if is_from_outside(self._job, pull):
                    level = "notice"
                else:
                    advice += " Give the job `permissions: pull-requests: write`."
            self._job.annotate(level, "No comment was posted", f"{failure} {advice}")

    def _fail(self, problem: Problem) -> Outcome:
        outcome = RunResult(GateReport.of_problem(problem, self._gate))
        paths = {}
        with suppress(Exception):  # writing them may be what failed
            paths = self._write_reports(outcome)
        return self._publish(outcome, paths)

    def _crash(self, error: Exception) -> Incomplete:
        """The error's text may quote a secret, so it goes only to the log, which masks them."""
        log_traceback(error, self._job.log)
        return Incomplete(
            f"adoptgate stopped on an unexpected {code(type(error).__name__)}.",
            "Run the job again. If it recurs, report it with the traceback from the job's log.",
        )
