"""A stand-in teacher for `generate`."""

import json
import random
import re

PROPOSAL = {
    "attributes": [
        {"name": "Topic", "values": ["refunds", "shipping", "accounts"]},
        {"name": "tone", "values": ["calm", "angry"]},
    ],
    "questions": [{"id": "solves", "question": "Does the answer solve the problem?"}],
}


def wanted(ask):
    """How many cases the prompt asks for. None where it asks for attributes."""
    found = re.search(r"Write (\d+) (different )?inputs? ", ask.prompt)
    return found and int(found[1])


def fresh_input(ask, position):
    """The same for the same prompt. Other stand-ins read its number as `ask.item`."""
    dice = random.Random(f"{ask.model} {ask.prompt} {position}")
    words = (f"word{dice.randrange(10**6)}" for _ in range(15))
    return f"question {dice.randrange(10**6)}: {' '.join(words)}"


def teacher(write=fresh_input, proposal=PROPOSAL):
    def reply(ask):
        if not wanted(ask):
            return json.dumps(proposal)
        inputs = [write(ask, position) for position in range(wanted(ask))]
        return json.dumps({"cases": [{"input": text, "reference": "POL-1"} for text in inputs]})

    return reply
