"""Cuts GitHub's API description down to the operations that the action uses.

Usage: extract.py PATH/TO/@octokit/openapi/generated/api.github.com.json
"""

import json
import sys
from pathlib import Path

OPERATIONS = {
    "/repos/{owner}/{repo}/issues/{issue_number}/comments": ("get", "post"),
    "/repos/{owner}/{repo}/issues/comments/{comment_id}": ("patch", "delete"),
    "/repos/{owner}/{repo}/pulls/{pull_number}": ("get",),
    "/user": ("get",),
}
PROSE = ("description", "title", "summary", "example", "examples", "externalDocs", "x-github")


def trimmed(node, whole, components, *, names=False):
    """Without prose, and with everything it refers to added to `components`."""
    if isinstance(node, list):
        return [trimmed(each, whole, components) for each in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        kind, name = node["$ref"].split("/")[2:]
        if name not in components.setdefault(kind, {}):
            components[kind][name] = None  # a schema can refer to itself
            components[kind][name] = trimmed(whole["components"][kind][name], whole, components)
    return {
        key: trimmed(value, whole, components, names=key == "properties" and not names)
        for key, value in node.items()
        if names or key not in PROSE
    }


if __name__ == "__main__":
    whole, components = json.loads(Path(sys.argv[1]).read_bytes()), {}
    paths = {
        path: {verb: trimmed(whole["paths"][path][verb], whole, components) for verb in verbs}
        for path, verbs in OPERATIONS.items()
    }
    subset = {"info": whole["info"], "paths": paths, "components": components}
    Path(__file__).with_name("subset.json").write_text(json.dumps(subset) + "\n")
