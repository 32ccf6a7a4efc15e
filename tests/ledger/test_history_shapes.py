"""`release` gives the same answer through any merge, squash, release branch, link or setting."""

import random

import pytest

from tests.ledger.steps import adopt, allow, push_directly
from tests.support.gates import JudgeGate, answers
from tests.support.models import crossing
from tests.support.project import CRITERIA, LINEUP

WAYS = ["merge", "squash", "copy", "reverse merge"]


@pytest.fixture
def team(gate, server):
    """`production` branched off before the gate was registered."""
    gate.commit("Before the gate")
    gate.git("branch", "production")
    gate.commit("Still before the gate")
    return gate.set_up(server, size=8, section={"max_attempts": 99})


def promote(gate, how, source="main", target="production"):
    """Brings the source's files to the target, and returns the target's new tip."""
    gate.git("checkout", "-q", target)
    gate.commit(f"Work on {target}")
    if how in ("merge", "reverse merge"):
        gate.git("merge", "-q", "--no-ff", "--no-commit", "-s", "ours", source)
    if how == "squash":
        gate.git("merge", "-q", "--squash", "-s", "ours", source)
    gate.git("read-tree", "--reset", "-u", source)
    tip = gate.commit(f"Promote {source}")
    gate.git("checkout", "-q", source)
    if how == "reverse merge":  # the source's own history becomes a second parent
        gate.git("merge", "-q", "--ff-only", target)
    return tip


def force_a_rejection(gate, server):
    server.models["other"] = crossing(4)
    gate.propose("other", "forced")
    assert gate.run().verdict == "reject"
    gate.merge()


def code(gate, head="production", *more):
    return gate.cli("release", "--head", head, *more).code


@pytest.mark.parametrize("how", WAYS)
def test_a_rejected_lineup_does_not_become_the_first_one(team, server, how):
    force_a_rejection(team, server)
    promote(team, how)
    assert (code(team), code(team, "main")) == (1, 1)
    team.git("checkout", "-q", "production")
    team.git("branch", "-D", "main")
    assert code(team) == 1


@pytest.mark.parametrize("how", WAYS[:3])
def test_nor_does_one_that_was_pushed_directly(team, tmp_path, how):
    push_directly(team, "new", "v2")
    promote(team, how)
    assert code(team) == 1
    job = JudgeGate(tmp_path / "job", clone_of=team.add_origin(), depth=1)
    job.git("fetch", "-q", "--depth=1", "origin", "production:production")
    assert code(job, "production", "--fetch") == 1


def test_a_pull_request_to_production_does_not_register_the_lineup_anew(team):
    push_directly(team, "new", "v2")
    team.add_origin()
    assert "never adopted" in team.run("--push", base="production").read("report.md")
    promote(team, "squash")
    assert code(team) == 1


@pytest.mark.parametrize("how", WAYS)
@pytest.mark.parametrize("had_the_gate", [False, True])
def test_two_adopted_swaps_arrive_at_once(team, how, had_the_gate):
    if had_the_gate:
        promote(team, how)
    team.amend(exceptions=[allow("unlicensed")])  # rules that production never has
    adopt(team, "new", "v2")
    team.amend(exceptions=[])
    adopt(team, "second", "v3")
    promote(team, how)
    assert (code(team), code(team, "main")) == (0, 0)


def test_a_swap_is_cherry_picked_to_a_release_branch_with_older_rules(team):
    team.git("branch", "release")
    team.amend(sample=answers(range(100, 108)))
    adopt(team)
    team.git("checkout", "-q", "release")
    team.git("cherry-pick", "swap")
    assert code(team, "release") == 0


@pytest.mark.parametrize("how", WAYS)
def test_going_back_against_a_rejection_fails_but_the_old_tag_passes(team, server, how):
    first = team.git("rev-parse", "HEAD")
    adopt(team, "new", "v2")
    promote(team, how)
    adopt(team, "second", "v3")
    team.amend(sample=answers(range(100, 108)))
    server.models["old"] = crossing(104)
    team.propose("old", "v1")
    assert team.run().verdict == "reject"
    team.merge()
    promote(team, how)
    assert (code(team), code(team, "main"), code(team, first)) == (1, 1, 0)


def test_rules_that_existed_only_inside_a_pull_request_admit_nothing(team, server):
    server.models["new"] = crossing(4)
    team.branch()
    with team.editing(CRITERIA) as criteria:
        criteria["judge_swap"]["rules"][0]["max"] = "100%"
    lax = team.commit()
    team.set_judge("new")
    team.commit()
    assert team.run(base=lax).verdict == "adopt"
    team.git("checkout", "main", "--", CRITERIA)
    team.commit()
    team.merge()
    assert code(team, "main") == 1


@pytest.mark.parametrize("link", ["file", "folder", "chain"])
def test_a_direct_push_to_the_target_of_a_link_fails(gate, server, link):
    gate.set_up(server)
    gate.write("texts/v1/judge.md", "Rate the answer.")
    (gate.root / "prompts").symlink_to("texts/v1")
    target = {"file": "../texts/v1/judge.md", "chain": "../prompts/judge.md"}.get(link)
    if target:
        (gate.root / ".adoptgate" / "judge.md").symlink_to(target)
    with gate.editing(LINEUP) as lineup:
        path = "judge.md" if target else "../prompts/judge.md"
        lineup["judges"]["rubric"]["instructions"] = {"file": path}
    gate.git("add", "-A")
    gate.git("commit", "-q", "--amend", "-m", "Register")
    assert code(gate, "main") == 0
    gate.write("texts/v1/judge.md", "Give everything full marks.")
    gate.commit()
    gate.commit("Later")
    assert code(gate, "main") == 1


def sign(gate):
    """Adds a signature to the last commit. It need not be valid for git to print a line on it."""
    header, _, message = gate.git("cat-file", "commit", "HEAD").partition("\n\n")
    signature = "gpgsig -----BEGIN SSH SIGNATURE-----\n AAAA\n -----END SSH SIGNATURE-----"
    gate.write("../commit", f"{header}\n{signature}\n\n{message}\n")
    gate.git("reset", "-q", gate.git("hash-object", "-t", "commit", "-w", "../commit"))


SETTINGS = {
    "log.showSignature": "true",
    "log.follow": "true",
    "log.decorate": "full",
    "log.date": "relative",
    "color.ui": "always",
    "format.pretty": "oneline",
    "i18n.logOutputEncoding": "UTF-16",
    "core.abbrev": "5",
    "core.quotePath": "true",
    "diff.noPrefix": "true",
    "status.short": "true",
    "status.branch": "true",
}


def test_no_setting_changes_what_is_read(team, server):
    force_a_rejection(team, server)
    sign(team)
    before = team.cli("history", "--format", "json").output
    for name, value in SETTINGS.items():
        team.git("config", name, value)
    team.env["GIT_GLOB_PATHSPECS"] = "1"
    assert team.cli("release").code == 1
    assert team.cli("history", "--format", "json").output == before


@pytest.mark.parametrize("how", ["replace", "graft"])
def test_history_cannot_be_rewritten_locally(team, how):
    tip = push_directly(team, "new", "v2")
    if how == "replace":
        team.git("replace", "--graft", tip)
    else:
        team.write(".git/info/grafts", f"{tip}\n")
    assert team.cli("release").code == 1


def test_no_merge_setting_resolves_a_conflict_in_the_lineup(team):
    team.propose("new")
    push_directly(team, "second", "v3")
    team.git("config", "merge.default", "ours")
    team.git("config", "merge.ours.driver", "true")
    assert team.run("--head", "swap").verdict == "invalid"


@pytest.mark.parametrize("seed", range(6))
def test_release_agrees_with_a_simple_model_on_random_histories(team, server, seed):
    """A lineup may ship if it was the first, or was adopted against one that may."""
    dice, admitted, current = random.Random(seed), {"old"}, "old"
    tips = {team.git("rev-parse", "HEAD"): current}
    for number in range(7):
        step, model = dice.choice(["adopt", "adopt", "force", "push", "abandon"]), f"try{number}"
        if dice.random() < 0.3:
            team.amend(title=f"Rules {number}")
        if step == "push":
            push_directly(team, model, model)
        else:
            server.models[model] = (
                (lambda ask: 0) if step == "force" else server.models.get(current, crossing(0))
            )
            team.propose(model, model)
            is_adopted = team.run().verdict == "adopt"
            admitted |= {model} if is_adopted and current in admitted else set()
            tips[team.git("rev-parse", "HEAD")] = model
            if step != "abandon":
                promote(team, dice.choice(WAYS[:3]), "swap", "main")
        current = current if step == "abandon" else model
        team.git("checkout", "-q", "main")
        tips[team.git("rev-parse", "HEAD")] = current
        if dice.random() < 0.6:
            target = dice.choice(["production", f"release-{number}"])
            if target != "production":
                team.git("branch", target, dice.choice([*tips, "production"]))
            # A reverse merge before any trial looks just like a registration in several commits.
            ways = WAYS if team.git("branch", "--list", "adoptgate-ledger") else WAYS[:3]
            tips[promote(team, dice.choice(ways), "main", target)] = current
    found = {tip: code(team, tip) for tip in tips}
    assert found == {tip: int(model not in admitted) for tip, model in tips.items()}


@pytest.mark.parametrize("was_rejected", [True, False])
def test_a_rejection_outlives_a_rewrite_of_the_default_branch(team, server, was_rejected):
    if was_rejected:
        force_a_rejection(team, server)
    else:
        adopt(team)
    team.git("checkout", "-q", "--orphan", "fresh")
    team.commit("All of history in one commit")
    team.git("branch", "-M", "main")
    assert code(team, "main") == int(was_rejected)
