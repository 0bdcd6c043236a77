# shellcheck shell=bash
# Sourced by the other scripts: folders, messages, packages, and the program itself.

root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)
build=${BATON_BUILD_DIR:-build}
[[ $build == /* ]] || build=$root/$build
runs=$root/runs
# Installed recipes lie in PREFIX/share/baton. They have nothing to build, and may not write there.
if [[ ! -f $root/CMakeLists.txt ]]; then
  runs=$PWD/runs
  : "${BATON:=$(command -v "$(realpath -m -- "$root/../../bin/baton")" || echo baton)}"
fi
runs=${BATON_RUNS_DIR:-$runs}
# shellcheck disable=SC2034
jobs=${BATON_JOBS:-$(nproc)}

say() {
  printf '%s\n' "$*" >&2
}

die() {
  say "${0##*/}: error: $*"
  exit 1
}

refuse_usage() {
  say "${0##*/}: $*; see --help"
  exit 2
}

# If the arguments ask for help, prints the comment at the top of the running script and exits.
offer_help() {
  local argument
  for argument in "$@"; do
    if [[ $argument == -h || $argument == --help ]]; then
      sed -n '2,${/^#/!q; s/^# \?//p}' "$0"
      exit 0
    fi
  done
}

# Splits the flags in the arguments after `--`, each written as `--name=value` or `--name value`.
# Those named before `--` go into the map `options`, and the others, in order, into `rest`.
# shellcheck disable=SC2034
take_options() {
  local known=' ' flag name
  while [[ $1 != -- ]]; do
    known+="--$1 "
    shift
  done
  shift
  declare -gA options=()
  rest=()
  while (($#)); do
    flag=$1
    shift
    name=${flag%%=*}
    name=${name#--}
    name=${name//-/_}
    if [[ $flag != --* || $known != *" --$name "* ]]; then
      rest+=("$flag")
    elif [[ $flag == *=?* ]]; then
      options[$name]=${flag#*=}
    elif [[ $flag != *= && ${1:---} != --* ]]; then
      options[$name]=$1
      shift
    else
      refuse_usage "${flag%=} needs a value"
    fi
  done
  # As in Baton itself, --out_dir=~/model is in the home folder, unless a folder is really named ~.
  for name in "${!options[@]}"; do
    if [[ ${options[$name]} == \~/* && ! -e \~ ]]; then options[$name]=$HOME${options[$name]:1}; fi
  done
}

count_gpus() {
  local line count=0
  while read -r line; do
    [[ $line != GPU\ [0-9]* ]] || count=$((count + 1))
  done < <(nvidia-smi --list-gpus 2>/dev/null)
  echo "$count"
}

as_root() {
  if [[ $(id -u) == 0 ]]; then
    "$@"
  else
    command -v sudo >/dev/null && sudo "$@"
  fi
}

# Installs the Debian packages that are missing. With PACKAGE:COMMAND, a command on the PATH will
# do instead of the package.
install_packages() {
  local entry package missing=() installed
  if ! command -v dpkg-query >/dev/null; then
    say "This is not Debian or Ubuntu, so nothing is installed. Baton needs: ${*%%:*}"
    return
  fi
  installed=$(dpkg-query --show --showformat='[${Package} ${db:Status-Status}]')
  for entry in "$@"; do
    package=${entry%%:*}
    if [[ $entry == *:* ]] && command -v "${entry#*:}" >/dev/null; then continue; fi
    [[ $installed == *"[$package installed]"* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  say "Installing ${missing[*]}"
  # One unreachable repository fails the update, but need not fail the installation.
  as_root apt-get update -qq >&2 || true
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    -o DPkg::Lock::Timeout=120 "${missing[@]}" >&2 ||
    die "packages are missing and could not be installed. As root, run:
  apt-get update && apt-get install ${missing[*]}"
}

# Sets `baton` to the program that BATON names, or else builds it.
find_baton() {
  if [[ -n ${BATON:-} ]]; then
    baton=$BATON
    command -v "$baton" >/dev/null || die "BATON=$baton is not a program"
  else
    "$root/recipes/setup.sh" baton
    baton=$build/baton
  fi
}

# translate MODEL SOURCE OUTPUT [TRAINING FLAG...]: translates on the device that the flags chose,
# from and to text as the corpus has it.
translate() {
  local model=$1 source=$2 output=$3 name flags=()
  shift 3
  take_options device precision threads num_gpus lstm_kernels memory_limit_mb -- "$@"
  for name in "${!options[@]}"; do flags+=("--$name=${options[$name]}"); done
  "$baton" translate --model "$model" --tokenized "${flags[@]}" <"$source" >"$output"
}

# tokenised_bleu HYPOTHESES REFERENCES: BLEU as tensorflow/nmt computes it, with its signature.
tokenised_bleu() {
  "$baton" score --ref "$2" --metrics bleu --tokenize none --smooth_method none <"$1"
}
