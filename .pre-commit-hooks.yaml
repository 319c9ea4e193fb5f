- id: slopguard
  name: slopguard
  description: Stops invented and squatted Python packages
  entry: slopguard scan --known-formats
  # So that a file whose name starts with a dash is not taken for an option.
  args: [--]
  language: python
  stages: [pre-commit, pre-merge-commit, pre-push, manual]
  minimum_pre_commit_version: 3.2.0
  # One process asks about each name once, and prints one report.
  require_serial: true
  # pre-commit hides the output of a hook that passes, and with it the warnings.
  verbose: true
