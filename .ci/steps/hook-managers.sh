#!/usr/bin/env bash
# Installs the hook managers that tests/integration/hook_managers.rs drives.
set -euo pipefail

tools=$PUSHBACK_CI_TOOLS
mkdir -p "$tools/bin"

if [ ! -x "$tools/bin/pre-commit" ]; then
    python3 -m venv "$tools/pre-commit"
    "$tools/pre-commit/bin/pip" install --quiet 'pre-commit==4.7.0'
    ln -sf "$tools/pre-commit/bin/pre-commit" "$tools/bin/"
fi

if [ ! -x "$tools/bin/lefthook" ] || [ ! -x "$tools/bin/husky" ]; then
    # lefthook's install script would put its hooks into this repository.
    npm install --silent --ignore-scripts --prefix "$tools/hook-managers" lefthook@2.3.3 husky@9.1.7
    ln -sf "$tools"/hook-managers/node_modules/.bin/{lefthook,husky} "$tools/bin/"
fi
