# This commit's action, on the gate in examples/judge-swap. Its README says how to propose a swap.
name: Example gate

on:
  pull_request:
    types: [opened, synchronize, reopened, ready_for_review, edited]
  merge_group:
  push:
    branches: [main]

permissions: {}

concurrency:
  group: example-${{ github.ref }}

jobs:
  adoptgate:
    name: adoptgate
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: write # the ledger branch
      pull-requests: write # the comment
    steps:
      - uses: actions/checkout@9c091bb21b7c1c1d1991bb908d89e4e9dddfe3e0 # v7.0.0
        with:
          persist-credentials: false
      - id: gate
        uses: ./ # zizmor: ignore[self-repository] actionlint does not know the `$/` form yet
        with:
          criteria: examples/judge-swap/criteria.yaml
      - if: always() && steps.gate.outputs.folder && steps.gate.outputs.verdict != 'no-swap'
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: adoptgate-report
          path: ${{ steps.gate.outputs.folder }}
