#!/usr/bin/env bash
# Usage: tests/fuzz/run.sh [SECONDS [READER...]]
#
# Fuzzes each reader, or those named, with libFuzzer for that long (default: 60). Run
# `.ci/sanitize address` first, which builds the fuzzer. Inputs are kept for the next run in fuzz/ in
# that build folder. So is one that finds a fault; to repeat it:
#
#   BATON_FUZZ_READER=READER build-address/fuzzer FILE
set -euo pipefail
# shellcheck source=recipes/common.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/../../recipes/common.sh"
offer_help "$@"

fuzzer=$build-address/fuzzer
[[ -x $fuzzer ]] || die "there is no $fuzzer: run .ci/sanitize address"
seconds=${1:-60}
[[ $seconds =~ ^[1-9][0-9]*$ ]] || refuse_usage "$seconds is not a number of seconds"
readers=("${@:2}")
((${#readers[@]})) || mapfile -t readers < <("$fuzzer")

failed=()
for reader in "${readers[@]}"; do
  corpus=$build-address/fuzz/$reader
  mkdir -p -- "$corpus"
  if BATON_FUZZ_READER=$reader BATON_FUZZ_CORPUS=$corpus "$fuzzer" -max_total_time="$seconds" \
    -timeout=30 -malloc_limit_mb=512 -artifact_prefix="$corpus-" "$corpus" >"$corpus.log" 2>&1; then
    say "$reader: $(tail -n 1 "$corpus.log")"
  else
    say "$reader: failed; see $corpus.log"
    failed+=("$reader")
  fi
done
((${#failed[@]} == 0)) || die "faults in ${failed[*]}"
