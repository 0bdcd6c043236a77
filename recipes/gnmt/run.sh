#!/usr/bin/env bash
# Usage: recipes/gnmt/run.sh [OPTION...] [FLAG...]
#
# Trains a GNMT model of 4 + 4 layers and 1,024 units on IWSLT'15, and scores it on tst2013. Every
# GPU of this machine is on offer, and Baton uses as many as make training faster. Its settings are
# in hparams.json beside this script. Other flags, such as --strategy=pipeline, go to `baton train`.
#
#   --direction vi-en|en-vi   (default: vi-en)
#   --num_gpus N              the GPUs on offer (default: all)
#   --data FOLDER             a folder that has the corpus, which is only read (default: download)
#   --out_dir FOLDER          the model folder (default: runs/iwslt15/DIRECTION-gnmt)
#
# The model suits a larger corpus better. For one of your own:
#   recipes/own-corpus/run.sh --hparams_path=recipes/gnmt/hparams.json --num_gpus=4 ...
set -euo pipefail
# shellcheck source=recipes/common.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/../common.sh"
offer_help "$@"

take_options num_gpus ranks device -- "$@"
gpus=$(count_gpus)
if ((${#options[@]} == 0 && gpus > 1)); then set -- --num_gpus="$gpus" "$@"; fi
exec "$root/recipes/iwslt15/run.sh" --settings="$root/recipes/gnmt/hparams.json" --name=gnmt "$@"
