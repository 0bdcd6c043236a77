#!/usr/bin/env bash
# Usage: recipes/synthetic/back-translate.sh --src LANGUAGE --tgt LANGUAGE --corpus PREFIX
#          --monolingual FILE [OPTION...] [FLAG...]
#
# Learns from text that exists only in the target language. It trains a model from target to source,
# translates the text with it, and trains the final model on the corpus and on those pairs, whose
# sources get the tag <bt>. Running it again resumes. Other flags go to both runs of `baton train`.
#
#   --src, --tgt          the languages, such as vi and en
#   --corpus PREFIX       the parallel corpus, in any form that --train_prefix takes
#   --monolingual FILE    a sentence of the target language on each line, tokenised if the corpus is
#   --corpus_weights A,B  how often the corpus and the new pairs are drawn (default: by their sizes)
#   --dev PREFIX          a dev set (default: 1,000 pairs of the corpus; see --dev_pairs)
#   --test PREFIX         a test set for the final model (default: none)
#   --settings FILE       the settings of both models (default: recipes/own-corpus/hparams.json)
#   --out_dir FOLDER      holds backward/ and model/ (default: runs/back-translation/SRC-TGT)
#
#   BATON            a baton program to use instead of building one
#   BATON_RUNS_DIR   the folder to use instead of runs
set -euo pipefail
# shellcheck source=recipes/synthetic/common.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/common.sh"
offer_help "$@"

take_options monolingual -- "$@"
monolingual=${options[monolingual]:-}
take_common_options back-translation "${rest[@]}"
[[ -n $monolingual ]] || refuse_usage "--monolingual is required"
[[ -f $monolingual && -s $monolingual ]] || die "--monolingual: $monolingual is not a file with text"

find_baton
train backward --corpus_directions=reversed
translate_corpus backward "$monolingual" "$tgt" "$src"
train model --train_prefix="$folder/backward/synthetic" --corpus_tags=none,bt "${final_flags[@]}"
say_how_to_translate
