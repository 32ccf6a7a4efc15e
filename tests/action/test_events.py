import pytest


def test_the_merge_queue_replays_the_pull_request(gate, forge, server, github):
    gate.propose()
    forge.pull_request().act()
    calls, requests = server.calls(), len(github.received)
    result = forge.merge_group().act()
    assert (result.code, result.verdict) == (0, "adopt")
    assert (server.calls(), len(github.received)) == (calls, requests)


def test_a_queue_that_rebases_is_judged_on_all_of_its_commits(gate, forge):
    gate.propose("other")
    gate.commit("The last commit changes nothing")
    assert forge.merge_group(rebased=True).act().verdict == "reject"


def test_a_swap_may_queue_behind_anything_but_a_change_to_the_gate(gate, forge, server, unrelated):
    gate.propose("other")
    gate.branch("looser")
    with gate.editing(".adoptgate/criteria.yaml") as criteria:
        criteria["judge_swap"]["rules"][0]["max"] = "50%"
    gate.commit()
    result = forge.merge_group(behind="looser").act()
    assert (result.verdict, server.calls()) == ("incomplete", 0)
    assert "ahead of this one" in result.report["reason"]

    unrelated("side")
    assert forge.merge_group(behind="side").act().verdict == "reject"


def test_a_push_and_a_tag_of_an_adopted_lineup_may_be_released(gate, forge, github):
    assert forge.on("push").act().code == 0
    gate.propose()
    forge.pull_request().act()
    gate.git("checkout", "-q", "main")
    gate.git("merge", "-q", "--squash", "swap")
    gate.commit("Squashed")
    gate.git("tag", "-a", "-m", "Second release", "v2")
    requests = len(github.received)

    assert forge.on("push").act().verdict == "adopt"
    assert forge.on("release", "refs/tags/v2").act().verdict == "adopt"
    tagged = forge.on("push", "refs/tags/v2", after=gate.git("rev-parse", "v2"))
    assert tagged.act(GITHUB_SHA=None).verdict == "adopt"
    assert len(github.received) == requests


def test_a_push_tries_what_nobody_measured(gate, forge, server):
    gate.set_judge("new")
    gate.commit("Pushed straight to main")
    assert (forge.on("release").act().verdict, server.calls()) == ("reject", 0)
    assert (forge.on("push").act().verdict, server.calls()) == ("adopt", 16)
    assert forge.on("release").act().code == 0


def test_a_push_that_cannot_be_tried_says_how_to_get_to_green(gate, forge, server):
    gate.set_judge("new")
    gate.amend(budget_usd=20)
    result = forge.on("push").act()
    assert (result.reason, server.calls()) == (("reject", "never_adopted"), 0)
    assert "criteria.yaml" in result.report["warnings"][-1]
    assert "adoptgate run" not in result.report["fix"]  # that would be invalid too

    gate.propose("old", "v1")
    assert forge.pull_request().act().verdict == "waived"
    gate.merge()
    assert forge.on("push").act().code == 0


def test_a_lineup_pushed_past_the_gate_fails_until_it_is_put_back(gate, forge, server):
    gate.set_judge("other")
    gate.commit("Pushed straight to main")
    gate.commit("Later work")
    assert (forge.on("push").act().verdict, server.calls()) == ("reject", 16)
    result = forge.on("push").act()
    assert (result.code, result.outputs["verdict"], server.calls()) == (1, "reject", 16)
    assert "never adopted" in result.summary
    assert result.annotations[0].startswith("::error ")

    gate.propose("old", "v1")
    assert forge.pull_request().act().verdict == "waived"
    gate.merge()
    assert forge.on("push").act().code == 0


@pytest.mark.parametrize("name", ["schedule", "workflow_dispatch"])
def test_a_check_of_what_is_in_service_cannot_turn_a_swap_green(gate, forge, server, name):
    gate.propose("other")
    result = forge.on(name, "refs/heads/swap").act()
    assert (result.code, result.verdict, server.calls()) == (2, "invalid", 0)
    assert "`main`" in result.report["reason"]


@pytest.mark.parametrize("name", ["schedule", "workflow_dispatch"])
def test_what_is_in_service_is_checked_on_the_default_branch(gate, forge, github, name):
    result = forge.on(name).act()
    assert (result.code, result.report["headline"]) == (0, "Nothing to check")
    assert (result.report["head"], github.received) == (gate.git("rev-parse", "main"), [])


def test_the_default_branch_is_asked_for_when_the_event_lacks_it(gate, forge):
    gate.propose()
    result = forge.on("schedule", "refs/heads/swap", repository=None).act()
    assert "`main`" in result.report["reason"]


@pytest.mark.parametrize("name", ["pull_request_target", "issue_comment", "workflow_run"])
def test_other_events_are_refused_before_any_call(gate, forge, server, github, name):
    gate.propose()
    result = forge.pull_request().act(GITHUB_EVENT_NAME=name)
    assert (result.code, result.verdict) == (2, "invalid")
    assert name in result.report["reason"]
    assert (server.calls(), github.received) == (0, [])


@pytest.mark.parametrize(
    ("payload", "named"),
    [
        ("{", "JSON"),
        ("{}", "pull_request.number"),
        ('{"pull_request": {"number": 1, "head": {"sha": "--all"}}}', "pull_request.head.sha"),
    ],
)
def test_a_broken_event_is_named(forge, payload, named):
    job = forge.on("pull_request")
    (job.files / "event.json").write_text(payload)
    result = job.act()
    assert result.code == 2
    assert named in result.output


def test_outside_a_job_it_points_to_the_other_command(project):
    result = project.cli("action")
    assert result.code == 2
    assert "adoptgate run" in result.output


@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.parametrize("model", ["new", "other"])
def test_an_event_on_a_closed_pull_request_changes_nothing_and_passes_only_if_merged(
    gate, forge, server, github, model, merged
):
    gate.propose(model)
    forge.pull_request().act()
    before = (github.ours, forge.ledger, server.calls(), len(github.received))
    if merged:
        gate.merge()
    edit = {"title": {"from": "Swap"}}
    result = forge.pull_request(state="closed", merged=merged, changes=edit).act()
    assert (result.code, result.outputs["verdict"]) == (
        (0, "no-swap") if merged else (3, "incomplete")
    )
    assert (github.ours, forge.ledger, server.calls(), len(github.received)) == before


def test_a_swap_that_was_closed_untried_is_tried_only_once_it_is_reopened(
    gate, forge, server, github
):
    gate.propose("other")
    assert forge.pull_request(state="closed").act().code == 3
    assert (server.calls(), forge.ledger, github.ours) == (0, [], [])
    assert forge.pull_request(state="open").act().verdict == "reject"


def test_running_an_old_job_again_after_the_merge_leaves_the_comment(gate, forge, github):
    def closed(received, answer):
        response = answer()
        if "/pulls/" in received.path:
            response.body["state"] = "closed"
        return response

    gate.propose()
    first, again = forge.pull_request(state="open"), forge.pull_request(state="open")
    assert first.act().verdict == "adopt"
    comments = github.ours
    gate.merge()
    forge.sync()
    github.trouble = closed
    again.act()
    assert github.ours == comments
