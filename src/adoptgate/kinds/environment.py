"""The environment variables that the team's own code gets, and those that it must not."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from adoptgate.config.checks import ModelSetting, Program
from adoptgate.config.criteria import ModelSwap
from adoptgate.errors import Invalid
from adoptgate.git import is_under
from adoptgate.kinds.base import TrialInputs
from adoptgate.providers.proxied import VENDORS
from adoptgate.runner.execution import ADDRESS_VARIABLES
from adoptgate.text import code, codes
from adoptgate.trees import Committed
from adoptgate.trial.lineups import Model

NO_SUCH_MODEL = "adoptgate-no-such-model"
MOST_VARIABLE_BYTES = 120_000  # Linux allows one variable 128 KiB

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


def model_settings(model: Model) -> dict[ModelSetting, str]:
    assert model.llm
    return {
        "model": model.llm.model,
        "endpoint": model.llm.endpoint,
        "system_prompt": model.system_prompt or "",
        "params": json.dumps(model.llm.params, sort_keys=True),
        "max_output_tokens": str(model.llm.max_output_tokens or ""),
        "tools": json.dumps([tool.model_dump() for tool in model.tools], sort_keys=True),
    }


def check_settings_are_read(inputs: TrialInputs, section: ModelSwap) -> None:
    """Refuses a swap of a setting that the team's code does not read: it would always pass."""
    old, new = (side.model for side in (inputs.trial.incumbent, inputs.trial.candidate))
    program, head, place = section.program, inputs.head, inputs.head.lineup_document.place("model")
    assert old and new and program
    if not (old.llm and new.llm):
        return
    before, after = model_settings(old), model_settings(new)
    obeyed = [*program.reads, *(["endpoint"] if section.meter else [])]
    unread = [name for name in after if before[name] != after[name] and name not in obeyed]
    # A setting that the lineup includes from the application reaches the code in its own file.
    included = [path for path in head.lineup_paths[1:] if is_under(path, inputs.base.application)]
    if unread and not head.differs_in(inputs.base.files, included):
        raise Invalid(
            f"This swap changes {codes(unread)}, which the registered command is not said to read.",
            f"Have it read {codes(VARIABLES[name] for name in unread)}, and add {codes(unread)} "
            "to its `reads`, in a pull request of its own.",
            place,
        )
    for name in program.reads:
        for value in (before[name], after[name]):
            if "\0" in value or len(value.encode(errors="replace")) > MOST_VARIABLE_BYTES:
                raise Invalid(
                    f"{code(name)} cannot go in an environment variable.",
                    f"Keep it under {MOST_VARIABLE_BYTES:,} bytes, with no null character.",
                    place,
                )


def python_projects(inputs: TrialInputs) -> list[str]:
    """The root, and each Python project in a monorepo that has a part in the application."""
    assert isinstance(inputs.head.files, Committed)
    application = inputs.base.application
    found = {
        project
        for tree in (inputs.base_commit, inputs.head.files.tree)
        for *_, path in inputs.repository.list_tree(tree, "-r")
        for project, _, name in [path.rpartition("/")]
        if project and name in ("pyproject.toml", "setup.py", "setup.cfg")
        if is_under(project, application) or any(is_under(at, [project]) for at in application)
    }
    return [".", *sorted(found)]


def inherited_environment(
    inputs: TrialInputs, folder: str, projects: Sequence[str]
) -> dict[str, str]:
    tokens = [token for name in _TOKENS if (token := inputs.env.get(name, "").strip())]
    env = {
        name: value
        for name, value in inputs.env.items()
        if not (
            _WITHHELD.fullmatch(name)
            or name in VARIABLES.values()
            or any(token in value for token in tokens)
        )
    }
    # Point these at the copy, since the checkout holds one side's code.
    root = str(inputs.repository.root)
    for name in env.keys() & {"PYTHONPATH", "GITHUB_WORKSPACE", "PWD"}:
        env[name] = os.pathsep.join(
            folder + entry.removeprefix(root) if f"{entry}/".startswith(f"{root}/") else entry
            for entry in env[name].split(os.pathsep)
        )
    # The copy's own packages must win over an installed copy of the checkout.
    roots = [Path(folder, project) for project in projects]
    own = [str(source) for root in roots for source in (root, *root.glob("src"))]
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), *own]))
    return env


def model_environment(inputs: TrialInputs, program: Program, model: Model) -> dict[str, str]:
    if model.llm is None:
        return {}
    endpoint, values = inputs.base.criteria.endpoints[model.llm.endpoint], model_settings(model)
    return {VARIABLES[name]: values[name] for name in ("model", "endpoint", *program.reads)} | {
        "ADOPTGATE_URL": endpoint.url,
        "ADOPTGATE_API": endpoint.api,
        "ADOPTGATE_KEY": inputs.env.get(endpoint.key_env or "", "").strip(),
    }


def without_secrets(text: str, inputs: TrialInputs) -> str:
    """Masks keys and tokens, which a test runner's traceback may print."""
    keys = {name for at in inputs.base.criteria.endpoints.values() for name in at.variables}
    for name, value in inputs.env.items():
        if (name in keys or _SECRET.search(name)) and len(value.strip()) >= _SHORTEST_SECRET:
            text = text.replace(value.strip(), "***")
    return text


def metered_environment(
    env: Mapping[str, str], meters: Mapping[str, str], inputs: TrialInputs
) -> dict[str, str]:
    """With the meter's variables, and without the real key of any endpoint behind the meter."""
    endpoints, sides = inputs.base.criteria.endpoints, inputs.trial.arms.values()
    used = [side.model.llm.endpoint for side in sides if side.model and side.model.llm]
    own = (name for at in (*used, *VENDORS.values()) for name in endpoints[at].variables)
    names = {*meters, *own, "ANTHROPIC_AUTH_TOKEN"}
    real = [inputs.env.get(name, "").strip() for name in names if name not in ADDRESS_VARIABLES]
    keys = [key for key in real if len(key) >= _SHORTEST_SECRET]
    kept = {
        name: value
        for name, value in env.items()
        if name not in names and not any(key in value for key in keys)
    }
    exempt = env.get("no_proxy") or env.get("NO_PROXY", "")
    if exempt != "*":  # which means every host only when it stands alone
        exempt = f"{exempt},127.0.0.1".lstrip(",")
    return {**kept, **meters, "no_proxy": exempt, "NO_PROXY": exempt}
