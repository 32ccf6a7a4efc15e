"""The environment of the team's own code: one side's settings in, the runner's powers out."""

import json
import os
import re

from adoptgate.errors import Invalid
from adoptgate.snapshot.resolved import Model
from adoptgate.spec.programs import ModelSetting, Program
from adoptgate.swaps.kind import Setting
from adoptgate.text import code, codes

NO_SUCH_MODEL = "adoptgate-no-such-model"
MOST_BYTES = 120_000  # Linux allows one variable 128 KiB

VARIABLES: dict[ModelSetting, str] = {
    "model": "ADOPTGATE_MODEL",
    "endpoint": "ADOPTGATE_ENDPOINT",
    "system_prompt": "ADOPTGATE_SYSTEM_PROMPT",
    "params": "ADOPTGATE_PARAMS",
    "max_output_tokens": "ADOPTGATE_MAX_OUTPUT_TOKENS",
    "tools": "ADOPTGATE_TOOLS",
}
_TOKENS = ("GITHUB_TOKEN", "GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITEA_TOKEN", "INPUT_TOKEN")
# With these, a process could set this step's outputs, or act on the repository.
_WITHHELD = re.compile(r"GITHUB_(ENV|OUTPUT|PATH|STATE|STEP_SUMMARY)|(INPUT|ACTIONS|GIT)_.*")
_SECRET = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
_SHORTEST_SECRET = 8


def settings(model: Model) -> dict[ModelSetting, str]:
    assert model.callee
    return {
        "model": model.callee.model,
        "endpoint": model.callee.endpoint,
        "system_prompt": model.system_prompt or "",
        "params": json.dumps(model.callee.params, sort_keys=True),
        "max_output_tokens": str(model.callee.max_output_tokens or ""),
        "tools": json.dumps([tool.model_dump() for tool in model.tools], sort_keys=True),
    }


def check_change(setting: Setting, program: Program) -> None:
    """Code that ignores what a swap changes would be measured against itself, and pass."""
    old, new = (side.model for side in (setting.trial.incumbent, setting.trial.candidate))
    assert old and new
    before, after, place = settings(old), settings(new), setting.head.lineup_document.place("model")
    if unread := [
        name for name in after if before[name] != after[name] and name not in program.reads
    ]:
        raise Invalid(
            f"This swap changes {codes(unread)}, which the registered command is not said to read.",
            f"Have it read {codes(VARIABLES[name] for name in unread)}, and add {codes(unread)} "
            "to its `reads`, in a pull request of its own.",
            place,
        )
    for name in program.reads:
        for value in (before[name], after[name]):
            if "\0" in value or len(value.encode(errors="replace")) > MOST_BYTES:
                raise Invalid(
                    f"{code(name)} cannot go in an environment variable.",
                    f"Keep it under {MOST_BYTES:,} bytes, with no null character.",
                    place,
                )


def inherited(setting: Setting, folder: str) -> dict[str, str]:
    tokens = [token for name in _TOKENS if (token := setting.env.get(name, "").strip())]
    env = {
        name: value
        for name, value in setting.env.items()
        if not (
            _WITHHELD.fullmatch(name)
            or name in VARIABLES.values()
            or any(token in value for token in tokens)
        )
    }
    # These would lead back to the checkout, which holds the pull request's code.
    root = str(setting.repository.root)
    for name in env.keys() & {"PYTHONPATH", "GITHUB_WORKSPACE", "PWD"}:
        env[name] = os.pathsep.join(
            folder + entry.removeprefix(root) if f"{entry}/".startswith(f"{root}/") else entry
            for entry in env[name].split(os.pathsep)
        )
    return env


def for_model(setting: Setting, program: Program, model: Model) -> dict[str, str]:
    assert model.callee
    endpoint, values = setting.base.criteria.endpoints[model.callee.endpoint], settings(model)
    return {VARIABLES[name]: values[name] for name in ("model", "endpoint", *program.reads)} | {
        "ADOPTGATE_URL": endpoint.url,
        "ADOPTGATE_API": endpoint.api,
        "ADOPTGATE_KEY": setting.env.get(endpoint.key_env or "", "").strip(),
    }


def without_secrets(text: str, setting: Setting) -> str:
    """A test runner's traceback prints whatever was in scope."""
    keys = {endpoint.key_env for endpoint in setting.base.criteria.endpoints.values()}
    for name, value in setting.env.items():
        if (name in keys or _SECRET.search(name)) and len(value.strip()) >= _SHORTEST_SECRET:
            text = text.replace(value.strip(), "***")
    return text
