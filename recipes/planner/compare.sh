#!/usr/bin/env bash
# Usage: recipes/planner/compare.sh [FLAG...]
#
# Runs single, data, pipeline and hybrid plans on the same batches of the sample in recipes/sample,
# and prints measured beside predicted. The table is also left in runs/compare/comparison.json.
#
# It uses all of this machine's GPUs if there are several, four partitions of the GPU if there is
# one, and otherwise up to four one-thread CPU ranks. Flags go to `baton compare`, and override
# that: try --preset=gnmt, or --link_gb_per_s=1 for a slow link.
#
#   BATON            a baton program to use instead of building one
#   BATON_RUNS_DIR   the folder to use instead of runs
set -euo pipefail
# shellcheck source=recipes/common.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/../common.sh"
offer_help "$@"

take_options device ranks num_gpus gpu_partitions train_prefix -- "$@"
gpus=$(nvidia-smi --list-gpus 2>/dev/null | grep -c '^GPU' || true)
[[ ${options[device]:-} != cpu && ${options[num_gpus]:-} != 0 ]] || gpus=0
if ((gpus == 0)); then
  cores=$(nproc)
  defaults=(--device=cpu --threads=1 --num_units=64 --ranks=$((cores < 2 ? 2 : cores > 4 ? 4 : cores)))
elif [[ -n ${options[ranks]:-}${options[num_gpus]:-}${options[gpu_partitions]:-} ]]; then
  defaults=()
elif ((gpus == 1)); then
  defaults=(--gpu_partitions=4)
else
  defaults=(--num_gpus="$gpus")
fi

sample=$root/recipes/sample
[[ -n ${options[train_prefix]:-} ]] || defaults+=(--train_prefix="$sample/train")
find_baton
mkdir -p -- "$runs/compare"
"$baton" compare --preset=iwslt15 --src=vi --tgt=en --vocab_prefix="$sample/vocab" \
  --out_dir="$runs/compare" "${defaults[@]}" "$@"
