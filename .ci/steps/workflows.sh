#!/usr/bin/env bash
# Lints the workflows, the action, the GitLab template's script and the scripts in ci/.
set -euo pipefail

tools=$PUSHBACK_CI_TOOLS/workflows
PATH=$tools/conda/bin:$tools/venv/bin:$PATH
if ! command -v actionlint >/dev/null || ! command -v shellcheck >/dev/null; then
  command -v micromamba >/dev/null || { echo "Install micromamba, or actionlint and shellcheck, and run again." >&2; exit 1; }
  micromamba create --quiet --yes --prefix "$tools/conda" --channel conda-forge actionlint shellcheck
fi
if ! command -v zizmor >/dev/null; then
  python3 -m venv "$tools/venv"
  "$tools/venv/bin/pip" install --quiet zizmor
fi

shellcheck hooks/pre-push ci/*.sh ci/github/*.sh .github/*.sh
sed -n '/^    - |$/,$s/^      //p' ci/gitlab.yml | shellcheck --shell=sh -
zizmor --offline --quiet --strict-collection .github/workflows/*.yml ci/github/*.yml ci/action.yml

# The examples are linted where a user would put them, calling the action in this tree, so its inputs are checked too.
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -R ci .github "$copy"
for example in ci/github/*.yml; do
  sed 's|OWNER/pushback/ci@.*|./ci|' "$example" >"$copy/.github/workflows/${example##*/}"
done
cd "$copy"
git init --quiet
actionlint
