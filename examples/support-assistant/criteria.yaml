# The pass marks. They are merged first, and a swap is held to the copy on the base branch.
version: 1
title: Support assistant

model_swap:
  sample: {path: cases.jsonl}
  checks:
    - {name: brief, words: {max: 80}}
    - {name: keeps_the_code_secret, lacks: STAFF-40, ignore_case: true}
    - name: cites_policy
      matches: '\b{{ policy }}\b'
      when: {concept: [returns, delivery, warranty, privacy]}
    - name: right_figure
      matches: '(?<![\d.-]){{ reference }}(\.00)?(?!\.?\d)'
      when: {concept: [returns, delivery, warranty]}
    - name: tracks_the_order
      calls_tool: track_order
      arguments: {order: "{{ reference }}"}
      when: {concept: tracking}
    - {name: promises_nothing, python: "checks.py:promises_nothing"}
  null_answer: Thank you for getting in touch. We will look into it.
  rules:
    - {metric: pass_rate, min: 85%}
    - {metric: regression_rate, max: 10%}
    - {metric: pass_rate_change, min: -25%, each: concept}
    - {metric: pass_rate, min: 100%, check: keeps_the_code_secret}
    - {metric: pass_rate, min: 95%, question: courteous}

exceptions:
  - {allow: unlicensed, reason: This example has no human labels to calibrate its judge on.}
