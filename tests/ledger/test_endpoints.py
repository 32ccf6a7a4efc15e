"""An endpoint that moves: another model may answer at the new address."""

from tests.ledger.steps import adopt, allow
from tests.support.models import ModelServer, crossing
from tests.support.project import CRITERIA


def test_an_endpoint_in_service_moves_only_by_exception_and_only_once(gate, server):
    def change(**settings):
        gate.branch()
        with gate.editing(CRITERIA) as criteria:
            criteria["endpoints"]["lab"] |= settings
        gate.commit()
        return gate.run()

    gate.set_up(server)
    assert change(key_env="OTHER_KEY", concurrency=3).verdict == "no-swap"
    assert change(url=f"{server.url}/second").verdict == "invalid"
    gate.amend(exceptions=[allow("moved")])
    assert "allow: moved" in change(url=f"{server.url}/second").read("report.md")
    gate.merge()
    assert gate.cli("release").code == 0
    assert change(url=f"{server.url}/third").verdict == "invalid"
    assert server.calls() == 0


def test_an_adoption_does_not_follow_its_endpoint_to_another_server(gate, server):
    with ModelServer() as first:
        endpoints = {name: {"api": "openai-chat", "url": first.url} for name in ("lab", "trial")}
        prices = {use: {"input": 0, "output": 0} for use in ("lab/old", "trial/new")}
        gate.set_up(first, endpoints=endpoints, prices=prices)
        gate.propose(use="trial/new")
        assert gate.run().verdict == "adopt"
    gate.amend(endpoints=endpoints | {"trial": {"api": "openai-chat", "url": server.url}})
    gate.propose(use="trial/new")
    assert gate.run().verdict == "invalid"


def test_only_its_own_unspent_exception_lets_an_adoption_follow_its_endpoint(gate, server):
    def at(url):
        return {
            "lab": {"api": "openai-chat", "url": server.url},
            "trial": {"api": "openai-chat", "url": url},
        }

    def propose_after(**amendment):
        gate.amend(**amendment)
        gate.propose(use="trial/new")
        return gate.run()

    prices = {use: {"input": 0, "output": 0} for use in ("lab/old", "trial/new")}
    gate.set_up(server, endpoints=at(server.url), prices=prices)
    gate.propose(use="trial/new")
    assert gate.run().verdict == "adopt"
    gate.amend(endpoints=at(f"{server.url}/second"))
    assert propose_after(exceptions=[allow("moved", endpoint="lab")]).verdict == "invalid"
    followed = propose_after(exceptions=[allow("moved", endpoint="trial")])
    assert followed.verdict == "adopt" and "allow: moved" in followed.read("report.md")
    assert "allow: moved" in gate.run().read("report.md")
    gate.amend(endpoints=at(f"{server.url}/third"))
    assert propose_after(endpoints=at(f"{server.url}/fourth")).verdict == "invalid"


def test_a_judge_whose_endpoint_moved_while_out_of_service_is_measured_again(gate, server):
    def endpoints(lab):
        return {
            name: {"api": "openai-chat", "url": at.url}
            for name, at in [("lab", lab), ("next", server)]
        }

    prices = {use: {"input": 0, "output": 0} for use in ("lab/old", "next/new")}
    gate.set_up(server, endpoints=endpoints(server), prices=prices)
    adopt(gate, use="next/new")
    with ModelServer() as elsewhere:
        elsewhere.models["old"] = crossing(9)
        gate.amend(endpoints=endpoints(elsewhere))
        gate.propose("old", label="v1")
        assert (gate.run().verdict, elsewhere.calls(), server.calls("new")) == ("reject", 40, 40)
    gate.merge()
    assert gate.cli("release").code == 1
