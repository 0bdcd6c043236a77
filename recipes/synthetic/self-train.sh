#!/usr/bin/env bash
# Usage: recipes/synthetic/self-train.sh --src LANGUAGE --tgt LANGUAGE --corpus PREFIX
#          [OPTION...] [FLAG...]
#
# Gets more out of one corpus. It trains models in both directions, lets each translate its side of
# the corpus, and trains the final model on the corpus and on all those translations. Running it
# again resumes. Other flags go to every run of `baton train`.
#
#   --src, --tgt            the languages, such as vi and en
#   --corpus PREFIX         the two files PREFIX.SRC and PREFIX.TGT
#   --models N              models in each direction, with the seeds 1 to N (default: 1)
#   --corpus_weights A,...  how often the corpus is drawn, and then the translations of forward-1,
#                           backward-1, forward-2 and so on (default: all alike)
#   --dev PREFIX            a dev set (default: 1,000 pairs of the corpus; see --dev_pairs)
#   --test PREFIX           a test set for the final model (default: none)
#   --settings FILE         the settings of all models (default: recipes/own-corpus/hparams.json)
#   --out_dir FOLDER        holds forward-N/, backward-N/ and model/
#                           (default: runs/self-training/SRC-TGT)
#
#   BATON            a baton program to use instead of building one
#   BATON_RUNS_DIR   the folder to use instead of runs
set -euo pipefail
# shellcheck source=recipes/synthetic/common.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/common.sh"
offer_help "$@"

take_options models -- "$@"
models=${options[models]:-1}
take_common_options self-training "${rest[@]}"
[[ $models =~ ^[1-9][0-9]?$ ]] || refuse_usage "--models must be a number from 1 to 99"
for file in "$corpus.$src" "$corpus.$tgt"; do
  [[ -f $file ]] || die "--corpus: there is no $file; this recipe needs a file for each language"
done

find_baton
synthetic=()
for ((seed = 1; seed <= models; ++seed)); do
  train "forward-$seed" --random_seed="$seed"
  translate_corpus "forward-$seed" "$corpus.$src" "$src" "$tgt"
  train "backward-$seed" --random_seed="$seed" --corpus_directions=reversed
  translate_corpus "backward-$seed" "$corpus.$tgt" "$tgt" "$src"
  synthetic+=(--train_prefix="$folder"/{forward,backward}-"$seed"/synthetic)
done
train model "${synthetic[@]}" "${final_flags[@]}"
say_how_to_translate
