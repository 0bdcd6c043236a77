# shellcheck shell=bash
# Sourced by the scripts beside it: their common options, training, and making a corpus by
# translating.

# shellcheck source=recipes/common.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/../common.sh"

# take_common_options RECIPE ARGUMENT...: sets `src`, `tgt`, `corpus` and `folder`. `flags` are for
# every model, and `final_flags` for the last one alone.
# shellcheck disable=SC2034
take_common_options() {
  local recipe=$1 name dev
  shift
  take_options src tgt corpus dev dev_prefix test settings out_dir corpus_weights train_prefix -- "$@"
  for name in src tgt corpus; do
    [[ -n ${options[$name]:-} ]] || refuse_usage "--$name is required"
  done
  [[ -z ${options[train_prefix]:-} ]] || refuse_usage "use --corpus instead of --train_prefix"
  src=${options[src]}
  tgt=${options[tgt]}
  corpus=${options[corpus]}
  folder=${options[out_dir]:-$runs/$recipe/$src-$tgt}
  dev=${options[dev_prefix]:-${options[dev]:-}}
  flags=(--hparams_path="${options[settings]:-$root/recipes/own-corpus/hparams.json}"
    --src="$src" --tgt="$tgt" --dev_prefix="$dev" --dev_pairs=0)
  [[ -n $dev ]] || flags+=(--dev_pairs=1000)
  flags+=("${rest[@]}")
  final_flags=(--test_prefix="${options[test]:-}" --corpus_weights="${options[corpus_weights]:-}")
}

# train NAME [FLAG...]: trains the model in $folder/NAME on the corpus, and on any that flags add.
train() {
  local name=$1
  shift
  say "Training $folder/$name"
  "$baton" train "${flags[@]}" --out_dir="$folder/$name" --train_prefix="$corpus" "$@"
}

# translate_corpus NAME TEXT FROM TO: that model translates the file TEXT from the language FROM,
# which gives the corpus $folder/NAME/synthetic. That is kept until the text or the model changes.
translate_corpus() {
  local model=$folder/$1 text=$2 input=$folder/$1/synthetic.$3 output=$folder/$1/synthetic.$4
  local stamp=$model/made-from.sha256 hash
  hash=$(cat -- "$model"/best_bleu/*.safetensors "$text" | sha256sum)
  if [[ -f $output && -f $stamp && $(<"$stamp") == "$hash" ]]; then return; fi
  rm -f -- "$stamp"
  cat -- "$text" >"$input"
  translate "$model" "$input" "$output" "${flags[@]}"
  printf '%s\n' "$hash" >"$stamp"
}

say_how_to_translate() {
  local model=$folder/model
  printf '\nTo translate, a sentence on each line:\n  %s translate --model %s\n' \
    "${baton@Q}" "${model@Q}"
}
