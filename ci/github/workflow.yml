# Save as .github/workflows/pushback.yml
name: pushback

on:
  pull_request:
    types: [opened, synchronize, reopened, edited] # an edit can change the base branch
  merge_group:

permissions: {}

concurrency:
  group: pushback-${{ github.event.pull_request.number || github.ref }}
  cancel-in-progress: true

jobs:
  review:
    name: pushback
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      pull-requests: write # comments
      security-events: write # code scanning
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: OWNER/pushback/ci@v0.1.0 # zizmor: ignore[unpinned-uses] safer still is the commit that the tag names
        with:
          model: ${{ vars.PUSHBACK_MODEL }}
          api-key: ${{ secrets.PUSHBACK_API_KEY }}
