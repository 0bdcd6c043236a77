#!/usr/bin/env bash
# Usage: tests/fuzz/run.sh [SECONDS [READER...]]
#
# Fuzzes each reader, or those named, with libFuzzer for that long (default: 60). The fuzzer is
# built in BATON_BUILD_DIR (default: build) with -fuzz after it. Inputs are kept for the next run in
# fuzz/ there. So is one that finds a fault; to repeat it:
#
#   BATON_FUZZ_READER=READER build-fuzz/fuzzer FILE
set -euo pipefail
# shellcheck source=recipes/common.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/../../recipes/common.sh"
offer_help "$@"

seconds=${1:-60}
[[ $seconds =~ ^[1-9][0-9]*$ ]] || refuse_usage "$seconds is not a number of seconds"

build=$build-fuzz
fuzzer=$build/fuzzer
install_packages clang:clang++ libclang-rt-dev libomp-dev llvm:llvm-symbolizer
BATON_BUILD_DIR=$build "$root/recipes/setup.sh" -DBATON_SANITIZE=address -DBATON_FUZZER=ON \
  -DBATON_CUDA=OFF -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++ fuzzer
readers=("${@:2}")
((${#readers[@]})) || mapfile -t readers < <("$fuzzer")

failed=()
for reader in "${readers[@]}"; do
  corpus=$build/fuzz/$reader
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
