- id: pushback
  name: pushback
  description: Review the commits that are being pushed. Needs pushback on PATH.
  entry: pushback hook
  language: system
  stages: [pre-push]
  pass_filenames: false
  always_run: true
  verbose: true
  minimum_pre_commit_version: "3.2.0"
