"""A stand-in for GitHub's REST API, held to GitHub's own description of it."""

import itertools
import json
import re
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from openapi_schema_validator import OAS30Validator

from tests.support.server import Response, Server

API = json.loads((Path(__file__).parents[1] / "action/github-api/subset.json").read_text())
TOKEN = "the-job-token"
ACTIONS = "github-actions[bot]"
REPOSITORY = "team/app"
MOST_CHARACTERS = 65_536


def resolved(node):
    while "$ref" in node:
        kind, name = node["$ref"].split("/")[2:]
        node = API["components"][kind][name]
    return node


def least(schema):
    """The smallest value that a schema allows."""
    schema = resolved(schema)
    if "enum" in schema:
        return schema["enum"][0]
    if schema["type"] == "object":
        return {name: least(schema["properties"][name]) for name in schema.get("required", ())}
    return {"string": "", "integer": 0, "boolean": False, "array": []}[schema["type"]]


def instance(name, **fields):
    return least(API["components"]["schemas"][name]) | fields


def refusal(status, message, headers=None):
    return Response({"message": message, "documentation_url": ""}, status, headers or {})


class GitHub(Server):
    """Serves under `/api/v3`, as Enterprise Server does. Leaving it fails on any breach.

    `trouble(received, answer)` may replace an answer; calling `answer()` lets the request act.
    """

    def __init__(self):
        super().__init__()
        self.url = f"{self.origin}/api/v3"
        self.login, self.read_only = ACTIONS, False
        self.comments, self.heads, self.breaches = [], {}, []
        self.trouble = lambda received, answer: answer()
        self._ids = itertools.count(1)

    def __exit__(self, *_):
        super().__exit__()
        assert not self.breaches

    def add_comment(self, body, login="colleague", number=1):
        user = instance("simple-user", login=login, type="Bot" if "[bot]" in login else "User")
        comment = instance("issue-comment", id=next(self._ids), body=body, user=user)
        self.comments.append(comment | {"issue_url": f"{self.url}/issues/{number}"})
        return self.comments[-1]

    @property
    def ours(self):
        return [c["body"] for c in self.comments if c["user"]["login"] == self.login]

    @property
    def methods(self):
        return [received.method for received in self.received]

    def respond(self, received):
        return self.trouble(received, lambda: self._answer(received))

    def _answer(self, received):
        if received.headers.get("authorization") != f"Bearer {TOKEN}":
            return refusal(401, "Bad credentials")
        if received.path == "/api/graphql":
            return Response({"data": {"viewer": {"login": self.login}}})
        url = urlsplit(received.path)
        for template, operations in API["paths"].items():
            pattern = "/api/v3" + re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", template)
            if (match := re.fullmatch(pattern, url.path)) and received.method.lower() in operations:
                operation = operations[received.method.lower()]
                return self._operate(operation, received, match.groupdict(), url)
        self.breaches.append(f"no such operation: {received.method} {received.path}")
        return refusal(404, "Not Found")

    def _operate(self, operation, received, given, url):
        given |= dict(parse_qsl(url.query))
        known = {resolved(parameter)["name"] for parameter in operation["parameters"]}
        self.breaches += [f"unknown parameter {name}" for name in given.keys() - known]
        self.breaches += [f"no {h}" for h in ("accept", "user-agent") if h not in received.headers]
        self._check(operation.get("requestBody", {}), received.body)
        if "repo" in given and f"{given['owner']}/{given['repo']}" != REPOSITORY:
            return refusal(404, "Not Found")
        if self.read_only and received.method != "GET":
            return refusal(403, "Resource not accessible by integration")
        body = (received.body or {}).get("body", "")
        if len(body) > MOST_CHARACTERS:
            return refusal(422, "Validation Failed")
        name = operation["operationId"].replace("/", "_").replace("-", "_")
        response = getattr(self, f"_{name}")(given, body)
        self._check(resolved(operation["responses"][str(response.status)]), response.body)
        return response

    def _check(self, part, value):
        if content := part.get("content"):
            schema = content["application/json"]["schema"] | {"components": API["components"]}
            self.breaches += [error.message for error in OAS30Validator(schema).iter_errors(value)]

    def _issues_list_comments(self, given, _):
        number, page = given["issue_number"], int(given.get("page", 1))
        size = min(int(given.get("per_page", 30)), 100)
        listed = [c for c in self.comments if c["issue_url"].endswith(f"/{number}")]
        more = f"{self.url}/repos/{REPOSITORY}/issues/{number}/comments?per_page={size}"
        link = {"Link": f'<{more}&page={page + 1}>; rel="next"'} if listed[page * size :] else {}
        return Response(listed[(page - 1) * size : page * size], headers=link)

    def _issues_create_comment(self, given, body):
        return Response(self.add_comment(body, self.login, given["issue_number"]), 201)

    def _issues_update_comment(self, given, body):
        comment = self._comment(given)
        comment["body"] = body
        return Response(comment)

    def _issues_delete_comment(self, given, _):
        self.comments.remove(self._comment(given))
        return Response(b"", 204)

    def _pulls_get(self, given, _):
        pull = instance("pull-request")
        pull["head"]["sha"] = self.heads[int(given["pull_number"])]
        return Response(pull)

    def _users_get_authenticated(self, *_):
        if "[bot]" in self.login:
            return refusal(403, "Resource not accessible by integration")
        return Response(instance("public-user", login=self.login, user_view_type="public"))

    def _comment(self, given):
        return next(c for c in self.comments if c["id"] == int(given["comment_id"]))
