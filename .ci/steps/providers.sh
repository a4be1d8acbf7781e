#!/usr/bin/env bash
# Installs openssl, which serves TLS from a private certificate authority for one test.
set -euo pipefail

command -v openssl >/dev/null || { apt-get update -q && apt-get install -y -q openssl; }
