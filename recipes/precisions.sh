#!/usr/bin/env bash
# Usage: recipes/precisions.sh --model FOLDER --source FILE --ref FILE [OPTION...] [FLAG...]
#
# Exports a model in fp32, bf16 and int8, and prints the size, speed and BLEU of each. Speed is
# output words for a second of user CPU time on one thread, less the time that loading takes. Other
# flags go to `baton translate`. BATON_CPU_KERNELS picks the instructions.
#
#   --model FOLDER   a model folder or a checkpoint
#   --source FILE    the text to translate. With less than 0.2 s of work, the speed is left out
#   --ref FILE       its reference translation
#   --beams LIST     the beam widths to try (default: 1,5)
#
#   BATON   a baton program to use instead of building one
set -euo pipefail
# shellcheck source=recipes/common.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/common.sh"
offer_help "$@"

take_options model source ref beams -- "$@"
for name in model source ref; do
  [[ -n ${options[$name]:-} ]] || refuse_usage "--$name is required"
done
for name in source ref; do
  [[ -f ${options[$name]} ]] || die "--$name: there is no file ${options[$name]}"
done
IFS=, read -ra beams <<<"${options[beams]:-1,5}"

find_baton
scratch=$(mktemp -d)
trap 'rm -rf -- "$scratch"' EXIT
export LC_ALL=C TIMEFORMAT=%3U

# Runs Baton, and shows its messages only if it fails.
quietly() {
  "$baton" "$@" 2>"$scratch/messages" || die "$(sed 's/^error: //' "$scratch/messages")"
}

# time_translating PRECISION BEAM INPUT: writes the user CPU time to $scratch/seconds.
time_translating() {
  { time quietly translate --model "$scratch/$1" --device=cpu --threads=1 --beam_width="$2" \
    "${rest[@]}" <"$3" >"$scratch/output" 2>&3; } 3>&2 2>"$scratch/seconds"
}

for precision in fp32 bf16 int8; do
  quietly export --model "${options[model]}" --precision "$precision" --output "$scratch/$precision"
done
printf '%-9s %4s %8s %9s %9s %6s\n' precision beam MB words/s speed-up BLEU
for beam in "${beams[@]}"; do
  baseline=
  for precision in fp32 bf16 int8; do
    time_translating "$precision" "$beam" /dev/null
    loading=$(<"$scratch/seconds")
    time_translating "$precision" "$beam" "${options[source]}"
    speed=$(awk -v all="$(<"$scratch/seconds")" -v loading="$loading" \
      '{ words += NF } END { print (all - loading >= 0.2 ? words / (all - loading) : 0) }' "$scratch/output")
    : "${baseline:=$speed}"
    read -r _ _ bleu _ < <(quietly score --ref "${options[ref]}" --metrics bleu <"$scratch/output")
    awk -v name="$precision" -v beam="$beam" -v speed="$speed" -v baseline="$baseline" \
      -v bytes="$(stat -c %s "$scratch/$precision"/*.safetensors)" -v bleu="$bleu" 'BEGIN {
        words = speed > 0 ? sprintf("%.0f", speed) : "-"
        ratio = speed > 0 && baseline > 0 ? sprintf("%.2f", speed / baseline) : "-"
        printf "%-9s %4d %8.2f %9s %9s %6.2f\n", name, beam, bytes / 1e6, words, ratio, bleu
      }'
  done
done
