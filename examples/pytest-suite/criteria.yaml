# The pass marks. They are merged first, and a swap is held to the copy on the base branch.
version: 1
title: Ticket triage

model_swap:
  suite:
    run: cd examples/pytest-suite && python -m pytest --junitxml="$ADOPTGATE_JUNIT"
    tests: [tests, pytest.ini]
    reads: [model, endpoint, system_prompt]
    timeout_seconds: 600
  rules:
    - {metric: pass_rate, min: 80%}
    - {metric: regression_rate, max: 10%}
    - {metric: pass_rate_change, min: -25%, each: concept}
