#!/usr/bin/env bash
# Usage: tests/python/wheel.sh [PIP OPTION...]
#
# Builds the wheel, installs it in a fresh environment outside the checkout, trains the quick
# start's model with it, and runs the first Python example of the README and of docs/python.md.
# It is a whole build, so CI leaves it out. To make it shorter:
#
#   tests/python/wheel.sh --config-settings=cmake.define.BATON_CUDA=OFF
set -euo pipefail
# shellcheck source=recipes/common.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/../../recipes/common.sh"
offer_help "$@"
install_packages python3-venv python3-dev

scratch=$(mktemp -d)
trap 'rm -rf -- "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH
python3 -m venv environment
environment/bin/pip wheel --no-deps --wheel-dir . "$@" "$root"
environment/bin/pip install --no-index baton-*.whl

BATON=$scratch/environment/bin/baton BATON_RUNS_DIR=$scratch/runs "$root/recipes/quickstart.sh"
for page in README.md docs/python.md; do
  # shellcheck disable=SC2016
  sed -n '/^```python$/,/^```$/{/^```$/q;/^```/!p}' "$root/$page" >example.py
  [[ -s example.py ]] || die "$page has no Python example"
  say "== The example in $page"
  environment/bin/python example.py
done
say "The wheel works: $(du -h baton-*.whl)"
