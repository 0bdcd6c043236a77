#!/usr/bin/env bash
# Usage: recipes/quickstart.sh [FLAG...]
#
# Builds Baton, trains a small attention model on the Vietnamese-English sample in recipes/sample,
# and translates sentences that the model has not seen. Each run starts afresh in runs/quickstart.
# Flags go to `baton train`.
#
#   BATON            a baton program to use instead of building one
#   BATON_RUNS_DIR   the folder to use instead of runs
set -euo pipefail
# shellcheck source=recipes/common.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/common.sh"
offer_help "$@"

take_options out_dir -- "$@"
((${#options[@]} == 0)) || refuse_usage "set BATON_RUNS_DIR instead of --out_dir"
sample=$root/recipes/sample
model=$runs/quickstart/model
output=$runs/quickstart/test.en
shown=10
# The model is small, and threads that wait for each other are slow on a busy machine.
set -- --threads=1 "$@"

find_baton
rm -rf -- "$model" "$output"
"$baton" train --hparams_path="$sample/hparams.json" --src=vi --tgt=en \
  --vocab_prefix="$sample/vocab" --train_prefix="$sample/train" --dev_prefix="$sample/dev" \
  --out_dir="$model" "$@"
translate "$model" "$sample/test.vi" "$output" "$@"
bleu=$(tokenised_bleu "$output" "$sample/test.en")

printf '\n%s of the %s test sentences, none of which the model has seen:\n\n' \
  "$shown" "$(wc -l <"$output")"
paste "$sample/test.vi" "$output" "$sample/test.en" | awk -F '\t' -v shown="$shown" \
  'NR <= shown { printf "  Vietnamese  %s\n  Baton       %s\n  Reference   %s\n\n", $1, $2, $3 }'
cat <<TEXT
$bleu

The sample is model-written and comes from a small grammar, so this score shows only that the tool
works. recipes/iwslt15/run.sh trains on real text.

All the translations are in $output. To try the model:
  echo 'Tôi đã mua hai quyển sách mới .' | ${baton@Q} translate --model ${model@Q}
TEXT
