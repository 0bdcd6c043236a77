#!/usr/bin/env bash
# Usage: tests/run.sh [-DNAME=VALUE...] [CTEST OPTION...]
#
# Sets up, builds and runs the tests. -D options go to recipes/setup.sh, and the others to ctest:
# `tests/run.sh -R Bleu` runs the tests whose names match. Tests that need a GPU, mpirun or network
# namespaces skip without them, and are listed by name at the end.
#
#   BATON_TEST_DATA   a folder with iwslt15/, scoring/ and tensorflow-nmt/; the tests that read it
#                     skip without it
#   BATON_BUILD_DIR, BATON_JOBS   as in recipes/setup.sh
set -euo pipefail
# shellcheck source=recipes/common.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/../recipes/common.sh"
offer_help "$@"

definitions=(-DBATON_TESTS=ON)
ctest_options=()
for argument in "$@"; do
  case $argument in
    -D?*=*) definitions+=("$argument") ;;
    *) ctest_options+=("$argument") ;;
  esac
done

# The tests do not run in the caller's folder.
if [[ -n ${BATON_TEST_DATA:-} ]]; then
  [[ -d $BATON_TEST_DATA ]] || die "BATON_TEST_DATA=$BATON_TEST_DATA is not a folder"
  BATON_TEST_DATA=$(realpath -- "$BATON_TEST_DATA")
  export BATON_TEST_DATA
fi

install_packages python3:python3 curl:curl xz-utils:xz
"$root/recipes/setup.sh" "${definitions[@]}" all
# Some tests start several ranks, so more jobs than this would only make them wait for each other.
test_jobs=$((jobs < 2 ? 2 : jobs > 8 ? 8 : jobs))
exec ctest --test-dir "$build" --parallel "$test_jobs" --output-on-failure --no-tests=error \
  "${ctest_options[@]}"
