"""The application: it routes a support ticket to a team. The gate's settings win over its own."""

import json
import os
from pathlib import Path
from urllib.request import Request, urlopen

URL = os.environ.get("ADOPTGATE_URL", "http://127.0.0.1:11434/v1")
MODEL = os.environ.get("ADOPTGATE_MODEL", "llama3.1:8b")
KEY = os.environ.get("ADOPTGATE_KEY", "")
PROMPT = os.environ.get(
    "ADOPTGATE_SYSTEM_PROMPT", Path(__file__).with_name("prompt.md").read_text()
)


def team_for(ticket: str) -> str:
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": ticket}]
    request = Request(
        f"{URL}/chat/completions",
        json.dumps({"model": MODEL, "messages": messages}).encode(),
        {"Content-Type": "application/json", "Authorization": f"Bearer {KEY}"},
    )
    with urlopen(request, timeout=60) as response:
        reply = json.load(response)["choices"][0]["message"]["content"]
    return reply.strip(" .\n").lower()
