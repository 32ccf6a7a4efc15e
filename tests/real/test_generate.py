"""`generate` with a real, tiny model as the teacher. What it writes is poor; the road is real."""

import json

from tests.support.project import CRITERIA, LINEUP

BLUEPRINT = ".adoptgate/blueprint.yaml"


def test_a_real_model_writes_a_sample_that_freezes(project, llama):
    served = llama("360M")
    use, project.env["LLAMA_KEY"] = f"llama/{served.model}", served.key
    endpoint = {"api": "openai-chat", "url": served.url, "key_env": "LLAMA_KEY", "concurrency": 1}
    project.write(
        CRITERIA,
        {
            "version": 1,
            "endpoints": {"llama": endpoint | {"timeout_seconds": 600}},
            "prices": {use: {"input": 0, "output": 0}},
            "model_swap": {
                "sample": {"path": "cases.jsonl"},
                "checks": [{"name": "answers", "matches": r"\w"}],
                "rules": [{"metric": "pass_rate", "min": "90%", "each": "topic"}],
            },
        },
    )
    task = "Answer customers' questions for a bicycle shop"
    # At a temperature of 0, this model lists attributes until it is cut off, hence the seed.
    settings = ["--max-output-tokens", 500, "--param", "repeat_penalty=1.1", "--param", "seed=1"]
    proposed = project.cli("generate", "attributes", task, "--teacher", use, *settings)
    assert proposed.code == 0, proposed.output

    with project.editing(BLUEPRINT) as blueprint:
        assert blueprint["attributes"]
        blueprint["teachers"][0]["max_output_tokens"] = 120
        blueprint |= {
            "attributes": {"topic": ["repairs", "opening hours"]},
            "size": 2,
            "references": False,
        }
    written = project.cli("generate", "cases")
    assert written.code == 0, written.output
    cases = [*map(json.loads, (project.root / ".adoptgate/cases.jsonl").read_text().splitlines())]
    assert cases and all(case["input"] and case["teacher"] == use for case in cases)

    project.write(LINEUP, {"version": 1, "model": {"use": use}})
    frozen = project.cli("freeze")
    assert frozen.code == 0, frozen.output
