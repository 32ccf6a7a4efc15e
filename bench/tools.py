"""Each tool, set up for the same job. Calling what a set-up returns runs the job once."""

import json
import socket
from collections import Counter
from pathlib import Path

from bench import timing, workload
from bench.workload import INSTRUCTIONS, JUDGES
from tests.real.rig import RIG

PEERS = RIG / "peers"
QUIET = {
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "PROMPTFOO_DISABLE_REMOTE_GENERATION": "1",
    "PROMPTFOO_DISABLE_SHARING": "1",
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0",
}


def adoptgate(server, items, concurrency):
    """A second run replays the first one's verdict."""
    gate = workload.judge_gate(server, items, concurrency)
    gate.propose()
    return lambda: timing.gate_run(gate, verdict="adopt")


def promptfoo(server, items, concurrency, *, cached=False):
    """With no database, table or progress bar. The stored answers go through its echo provider."""
    folder, api = timing.scratch(), {"apiBaseUrl": server.url, "apiKey": "unused"}
    graders = [{"id": f"openai:chat:{judge}", "config": api} for judge in JUDGES]
    assertions = [{"type": "llm-rubric", "value": INSTRUCTIONS, "provider": g} for g in graders]
    config = {
        "prompts": ["{{output}}"],
        "providers": ["echo"],
        "defaultTest": {"assert": assertions},
        "tests": [{"vars": {"input": item["input"], "output": item["output"]}} for item in items],
    }
    (folder / "job.json").write_text(json.dumps(config))
    command = [
        *(PEERS / "node/bin/node", PEERS / "npm/node_modules/.bin/promptfoo", "eval"),
        *("--config", "job.json", "--output", "results.jsonl"),
        *("--max-concurrency", concurrency),
        *("--no-write", "--no-table", "--no-progress-bar", *([] if cached else ["--no-cache"])),
    ]
    return lambda: _peer(command, folder)


def deepeval(server, items, concurrency):
    folder = timing.scratch()
    job = {"url": server.url, "judges": JUDGES, "instructions": INSTRUCTIONS, "items": items}
    job["items_at_once"] = concurrency // len(JUDGES)  # an item's judges are asked together
    (folder / "job.json").write_text(json.dumps(job))
    command = [PEERS / "venv/bin/python", "-I", Path(__file__).with_name("deepeval_job.py")]
    return lambda: _peer(command, folder)


TOOLS = {"adoptgate": adoptgate, "promptfoo": promptfoo, "DeepEval": deepeval}


def checked(run, server, size):
    """Times a run in which each judge must be asked about each of `size` items, exactly once."""
    server.reset()
    took = run()
    made, due = server.calls, Counter((judge, n) for judge in JUDGES for n in range(size))
    assert made == due, f"{made.total():,} calls were made where {due.total():,} were due."
    return took


def _peer(command, folder):
    # promptfoo posts an event even with its telemetry off.
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run peers through `make bench`."
    return timing.timed(command, folder, QUIET)
