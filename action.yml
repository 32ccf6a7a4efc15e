name: adoptgate
description: Hold a swap of an LLM judge or model to pass marks that were committed first.
branding:
  icon: check-square
  color: green

inputs:
  token:
    description: Comments on the pull request, and lets git fetch and push the ledger.
    default: ${{ github.token }}
  criteria:
    description: The gate's criteria file, from the workspace.
    default: .adoptgate/criteria.yaml
  out:
    description: A folder for the reports, from the workspace.
    default: adoptgate-report

outputs:
  verdict:
    description: One of adopt, no-swap, waived, reject, invalid and incomplete.
  report:
    description: The path of report.json.
  folder:
    description: The folder that holds all the reports, for an upload step.

runs:
  using: docker
  image: Dockerfile
  args: [action]
