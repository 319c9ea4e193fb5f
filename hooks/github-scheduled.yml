# Copy to .github/workflows/slopguard-watch.yml, and replace YOUR-ORG and COMMIT.
# List the repositories in targets.txt, one a line. See docs/reference/ci.md.
name: slopguard watch

on:
  schedule:
    - cron: "17 */6 * * *"
  workflow_dispatch:

permissions:
  contents: read

# Two passes at once would each start from the same history.
concurrency: slopguard-watch

jobs:
  watch:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"

      - name: Install slopguard
        run: |
          pip install "git+https://github.com/YOUR-ORG/slopguard@COMMIT"
          echo "SLOPGUARD_HOME=$RUNNER_TEMP/slopguard" >>"$GITHUB_ENV"

      # Not the clones: a pull request's workflow can read this branch's caches.
      - id: history
        name: Restore the history
        uses: actions/cache/restore@v4
        with:
          path: ${{ runner.temp }}/slopguard/history.db*
          key: slopguard-history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: slopguard-history-

      - name: Update the data
        run: slopguard data update || echo "::warning::The data could not be updated."

      - name: Watch
        env:
          SLOPGUARD_WEBHOOK_URL: ${{ secrets.SLOPGUARD_WEBHOOK_URL }}
        run: slopguard watch targets.txt --format markdown >>"$GITHUB_STEP_SUMMARY"

      # A pass that finds something fails, and is the one to remember.
      - name: Save the history
        if: ${{ always() && steps.history.outcome == 'success' }}
        uses: actions/cache/save@v4
        with:
          path: ${{ runner.temp }}/slopguard/history.db*
          key: ${{ steps.history.outputs.cache-primary-key }}
