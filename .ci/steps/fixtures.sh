#!/usr/bin/env bash
# Lints the Python in fixtures/, and type-checks all of it but the tests.
set -euo pipefail

venv=$PUSHBACK_CI_TOOLS/python-lint
if [[ ! -x $venv/bin/mypy ]]; then
  python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet ruff mypy
fi
"$venv/bin/ruff" check --no-cache --select E,F,W,B fixtures
for side in fixtures/*/before fixtures/*/after; do
  "$venv/bin/mypy" --strict --cache-dir "$venv/cache" --exclude '/test_' "$side"
done
