# Copy to .github/workflows/slopguard.yml, and replace YOUR-ORG and COMMIT. See docs/reference/ci.md.
name: slopguard

on:
  pull_request:
  push:
    branches: [main]

permissions: {}

jobs:
  scan:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
      # Without code scanning, drop these two, `sarif` and the last step.
      actions: read
      security-events: write
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # For the base commit, and for the dates of lines.
          persist-credentials: false

      - id: slopguard
        uses: YOUR-ORG/slopguard@COMMIT
        with:
          sarif: true

      - if: ${{ !cancelled() && steps.slopguard.outputs.sarif-file != '' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: ${{ steps.slopguard.outputs.sarif-file }}
          category: slopguard
