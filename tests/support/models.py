"""A stand-in for an OpenAI-style chat API."""

import json
import re
from dataclasses import dataclass

from tests.support.server import Response, Server


@dataclass
class Ask:
    model: str
    prompt: str
    body: dict

    @property
    def item(self):
        """The number in `answer 12` or `question 12`, as the sample builders write them."""
        return int(re.search(r"(?:answer|question) (\d+)", self.prompt)[1])


def completion(text, model="", finish="stop", usage=None, **message):
    usage = {"prompt_tokens": 100, "completion_tokens": 20} if usage is None else usage
    message = {"role": "assistant", "content": text, **message}
    choice = {"index": 0, "message": message, "finish_reason": finish}
    body = {
        "id": "c",
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [choice],
    }
    return Response(body | ({"usage": usage} if usage else {}))


def usual_score(item):
    """From 2 to 9, so that items fall on both sides of a line at 0.6."""
    return 2 + item * 5 % 8


def usual(ask):
    return usual_score(ask.item)


class ModelServer(Server):
    """`models[name](ask)` returns a score, the reply's text, or a whole Response."""

    def __init__(self):
        super().__init__()
        self.url = f"{self.origin}/v1"
        self.models = {}

    def respond(self, received):
        body = received.body
        prompt = "\n".join(message["content"] or "" for message in body["messages"])
        behaviour = self.models.get(body["model"], usual)
        reply = behaviour(Ask(body["model"], prompt, body))
        if isinstance(reply, int | float):
            reply = json.dumps({"reason": f"{body['model']} thinks so", "score": reply})
        return completion(reply, body["model"]) if isinstance(reply, str) else reply

    def calls(self, model=None):
        return sum(model in (None, received.body["model"]) for received in self.received)


def no_such_model(ask):
    return Response({"error": {"message": "No such model.", "code": "model_not_found"}}, 404)


def crossing(count):
    """A judge that puts the first `count` items on the other side of a line at 0.6."""

    def judge(ask):
        score = usual_score(ask.item)
        return score if ask.item >= count else 5 if score >= 6 else 6

    return judge
