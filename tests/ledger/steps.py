"""What a team does to its gate, a step at a time."""


def allow(what, **more):
    return {"allow": what, "reason": "Agreed in the incident review.", **more}


def adopt(gate, model="new", label="v2", **settings):
    gate.propose(model, label, **settings)
    assert gate.run().verdict == "adopt"
    gate.merge()


def push_directly(gate, model, label):
    gate.git("checkout", "-q", "main")
    gate.set_judge(model, label)
    return gate.commit("Straight to main")
