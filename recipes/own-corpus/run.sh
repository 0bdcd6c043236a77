#!/usr/bin/env bash
# Usage: recipes/own-corpus/run.sh --src LANGUAGE --tgt LANGUAGE --corpus PREFIX [OPTION...] [FLAG...]
#
# Trains a translator on ordinary text, with no tokenising. It learns subwords, leaves out pairs
# that are repeated or badly matched, and stops when the dev set no longer improves. Running it
# again resumes. Its settings are in hparams.json beside this script, and other flags go to
# `baton train`. Swap --src and --tgt for the other direction.
#
#   --src, --tgt       the languages, such as vi and en
#   --corpus PREFIX    the files PREFIX.SRC and PREFIX.TGT, or one file with a tab between source and
#                      target (--tsv_columns=2,1 turns that round). They may be gzipped
#   --dev PREFIX       the same for a dev set (default: 1,000 pairs of the corpus; see --dev_pairs)
#   --test PREFIX      the same for a test set (default: none)
#   --out_dir FOLDER   the model folder (default: runs/own-corpus/SRC-TGT)
#
#   BATON            a baton program to use instead of building one
#   BATON_RUNS_DIR   the folder to use instead of runs
set -euo pipefail
# shellcheck source=recipes/common.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/../common.sh"
offer_help "$@"

take_options src tgt corpus dev dev_prefix test out_dir -- "$@"
for name in src tgt corpus; do
  [[ -n ${options[$name]:-} ]] || refuse_usage "--$name is required"
done
model=${options[out_dir]:-$runs/own-corpus/${options[src]}-${options[tgt]}}
dev=${options[dev_prefix]:-${options[dev]:-}}
data=(--src="${options[src]}" --tgt="${options[tgt]}" --train_prefix="${options[corpus]}"
  --dev_prefix="$dev" --test_prefix="${options[test]:-}" --dev_pairs=0)
[[ -n $dev ]] || data+=(--dev_pairs=1000)

find_baton
"$baton" train --hparams_path="$root/recipes/own-corpus/hparams.json" "${data[@]}" \
  --out_dir="$model" "${rest[@]}"

cat <<TEXT

"sacrebleu" above is sacreBLEU's BLEU, which compares between systems on the same test set. "bleu"
splits the text at spaces only. To translate, a sentence on each line:
  ${baton@Q} translate --model ${model@Q}
TEXT
