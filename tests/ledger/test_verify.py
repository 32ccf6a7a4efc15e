"""`verify` agrees with untouched evidence, and with nothing else."""

import hashlib
import json
import shutil

import pytest

from tests.support.gates import JudgeGate
from tests.support.models import ModelServer, crossing
from tests.support.programs import output_of
from tests.support.project import Project

RULES = [
    {"metric": "crossing_rate", "max": "5%"},
    {"metric": "correlation", "min": 0.5},
    {"metric": "cost_change", "max": "10%"},
]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    gate = JudgeGate(tmp_path_factory.mktemp("verify") / "repo")
    with ModelServer() as server:
        gate.set_up(server, section={"rules": RULES, "retest": 5})
        server.models["new"] = crossing(4)
        gate.propose()
        gate.result = gate.run()
    return gate


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished.result.out, tmp_path / "copy")


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


def forge_digests(folder):
    report = json.loads((folder / "report.json").read_text())
    for name in report["evidence"]:
        report["evidence"][name] = hashlib.sha256((folder / name).read_bytes()).hexdigest()
    (folder / "report.json").write_text(json.dumps(report))
    forge_sums(folder)


def forge_sums(folder):
    files = [file for file in folder.iterdir() if file.name != "SHA256SUMS"]
    lines = [f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in files]
    (folder / "SHA256SUMS").write_text("".join(lines))


def test_a_folder_a_trial_and_a_replay_all_verify(finished, folder):
    for target in (folder, finished.result.report["trial"][:7], finished.run().out):
        result = finished.cli("verify", target)
        assert result.code == 0, result.output
        assert "Not checked" not in result.output
        assert "the verdict is reject" in result.output


def test_a_fresh_clone_verifies_from_git_alone(finished, tmp_path):
    auditor = Project(tmp_path / "auditor", clone_of=finished.root)
    assert auditor.cli("verify", finished.result.report["trial"]).code == 0


def test_outside_a_repository_it_says_what_it_could_not_check(folder, tmp_path):
    nowhere = Project(tmp_path / "nowhere")
    shutil.rmtree(nowhere.root / ".git")
    result = nowhere.cli("verify", folder)
    assert (result.code, result.output.count("Not checked")) == (0, 2)


TAMPERINGS = [
    ("measurements.jsonl", '"score":0.2', '"score":0.3'),
    ("measurements.jsonl", '"cost_usd":0.0', '"cost_usd":0.1'),
    ("criteria.yaml", "5%", "15%"),
    ("criteria.yaml", "min: 0.5", "min: 0.4"),
    ("criteria.lock", "size: 40", "size: 41"),
    ("items.jsonl", '"system":"s0"', '"system":"s1"'),
    ("trial.json", '"model": "new"', '"model": "cheap"'),
    ("report.json", '"verdict": "reject"', '"verdict": "adopt"'),
    ("report.json", '"status": "fail"', '"status": "pass"'),
    ("report.json", '"value": 0.1,', '"value": 0.01,'),
    ("report.json", '"max": 0.05', '"max": 0.5'),
    ("report.md", "10.0%", "1.0%"),
    ("report.json", "{", "["),
    ("report.html", "10.0%", "1.0%"),
    ("junit.xml", "<failure", "<skipped"),
    ("verdict.json", '"outcome": "reject"', '"outcome": "adopt"'),
    ("verdict.json", '"code": "rule_missed"', '"code": "rules_met"'),
]


@pytest.mark.parametrize(("name", "old", "new"), TAMPERINGS)
def test_any_change_fails_even_with_the_digests_forged(finished, folder, name, old, new):
    edit(folder / name, old, new)
    assert finished.cli("verify", folder).code == 1
    forge_sums(folder) if name == "report.json" else forge_digests(folder)
    assert finished.cli("verify", folder).code == 1


@pytest.mark.parametrize("name", ["report.md", "report.html", "junit.xml", "report.json"])
def test_an_edited_report_fails_outside_a_clone_in_any_release(folder, tmp_path, monkeypatch, name):
    monkeypatch.setattr("adoptgate.__version__", "9.0.0")
    nowhere = Project(tmp_path / "nowhere")
    shutil.rmtree(nowhere.root / ".git")
    edit(folder / name, "Not adopted", "Adopted")
    assert nowhere.cli("verify", folder).code == 1


def test_the_digests_are_in_the_format_of_sha256sum(folder):
    if not shutil.which("sha256sum"):
        pytest.skip("sha256sum is not installed")
    checked = output_of("sha256sum", "--check", "SHA256SUMS", cwd=folder).splitlines()
    assert len(checked) == len([*folder.iterdir()]) - 1


def test_it_names_what_differs(finished, folder):
    edit(folder / "report.json", '"value": 0.1,', '"value": 0.01,')
    assert "`crossing_rate.value` is `0.01`" in finished.cli("verify", folder).output


def test_a_missing_file_fails(finished, folder):
    (folder / "measurements.jsonl").unlink()
    assert finished.cli("verify", folder).code == 1


@pytest.mark.parametrize("name", ["report.json", "measurements.jsonl"])
def test_a_file_that_is_nested_too_deeply_fails(finished, folder, name):
    (folder / name).write_text("[" * 100_000)
    assert finished.cli("verify", folder).code == 1


def test_an_edit_to_the_ledger_fails(finished, tmp_path):
    forger = Project(tmp_path / "forger", clone_of=finished.root)
    forger.git("checkout", "-q", "adoptgate-ledger")
    edit(forger.root / "index.jsonl", '"state":"reject"', '"state":"adopt"')
    forger.commit()
    forger.git("update-ref", "refs/remotes/origin/adoptgate-ledger", "HEAD")
    assert forger.cli("verify", finished.result.report["trial"]).code == 1


def test_an_unknown_trial_is_a_usage_error(finished):
    assert finished.cli("verify", "0000000").code == 2
