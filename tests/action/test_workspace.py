import os
import signal

import pytest

from tests.support.jobs import RUNNER
from tests.support.models import usual
from tests.support.project import CRITERIA
from tests.support.waiting import PATIENCE, Hold


def test_the_inputs_name_a_checkout_in_a_subfolder_and_any_report_folder(gate, forge):
    gate.propose()
    job = forge.pull_request()
    job.act(
        GITHUB_WORKSPACE=str(job.root.parent),
        INPUT_CRITERIA=f"workspace/{CRITERIA}",
        INPUT_OUT=str(job.root.parent / "deep/reports"),
    )
    outputs = job.result(0, "").outputs
    assert (outputs["verdict"], outputs["report"]) == ("adopt", "deep/reports/report.json")
    assert (job.root.parent / outputs["report"]).is_file()


@pytest.mark.parametrize(
    ("criteria", "said"), [("../criteria.yaml", "not a file in the"), ("typo.yaml", "typo.yaml")]
)
def test_a_wrong_criteria_input_is_not_green(forge, unrelated, criteria, said):
    unrelated()
    result = forge.pull_request().act(INPUT_CRITERIA=criteria)
    assert result.code == 2
    assert said in result.summary


def test_a_job_without_a_checkout_is_told_to_add_one(forge):
    job = forge.on("push")
    result = job.act(GITHUB_WORKSPACE=str(job.files))
    assert result.code == 2
    assert "actions/checkout" in result.summary


@pytest.mark.parametrize("link", ["out", "out/reports", "out/reports/sub/more"])
def test_a_planted_link_stops_the_job_before_it_spends(gate, forge, server, tmp_path, link):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "report.json").write_text("Someone else's")
    gate.propose()
    (gate.root / link).parent.mkdir(parents=True, exist_ok=True)
    (gate.root / link).symlink_to(outside)
    gate.commit()

    result = forge.pull_request().act(INPUT_OUT="out/reports")

    assert (result.code, result.outputs, server.calls()) == (2, {"verdict": "invalid"}, 0)
    assert [file.read_text() for file in outside.iterdir()] == ["Someone else's"]


def test_planted_reports_are_replaced_and_not_written_through(gate, forge, tmp_path):
    outside = tmp_path / "outside.txt"
    outside.write_text("Someone else's")
    gate.propose("other")
    gate.write("adoptgate-report/report.json", '{"verdict": "adopt"}')
    (gate.root / "adoptgate-report/report.md").symlink_to(outside)
    gate.commit()
    assert forge.pull_request().act().verdict == "reject"
    assert outside.read_text() == "Someone else's"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as the container does")
def test_root_leaves_everything_to_the_runners_user(gate, forge, tmp_path):
    outside = tmp_path / "outside.txt"
    outside.touch()
    gate.propose()
    job = forge.pull_request()
    (job.root / ".git/link").symlink_to(outside)
    job.hand_to_runner()

    assert job.act(INPUT_OUT="deep/reports").verdict == "adopt"

    assert job.owners == {RUNNER}
    assert outside.stat().st_uid == 0


def test_a_cancelled_job_says_so_and_another_runner_finishes_it(gate, forge, server, github):
    server.models["new"] = hold = Hold(usual)
    gate.propose()
    job = forge.pull_request()
    process = job.spawn("action")
    hold.wait()
    process.send_signal(signal.SIGTERM)
    output = process.communicate(timeout=PATIENCE)[0]
    hold.release()

    assert (process.returncode, job.result(3, output).verdict) == (3, "incomplete")
    assert "Incomplete" in github.ours[0]
    assert forge.pull_request().act().verdict == "adopt"
