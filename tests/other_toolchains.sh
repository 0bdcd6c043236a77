#!/usr/bin/env bash
# Builds Baton with other versions of CUDA and fmt, which micromamba takes from conda-forge.
#
# Usage: tests/other_toolchains.sh [CASE...]
#
#   cuda12   CUDA 12.9, for compute capabilities 6.1 and 7.0
#   cuda13   the newest CUDA 13, for 7.5 to 12.0
#   ptx75    the system's CUDA, as PTX for 7.5 alone; likewise ptx80
#   fmt11    fmt 11, for the CPU; likewise fmt12
#   gloo     the Gloo that is installed under the prefix $GLOO_ROOT, for the CPU
#
# With no case it does all of them, and gloo only if GLOO_ROOT is set. Run recipes/setup.sh first for
# the other libraries. A PTX build makes any newer card run the older card's code, so those cases also
# run the GPU tests. Everything goes under build/toolchains.

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
work=$root/build/toolchains

# Usage: fetch PREFIX PACKAGE...
fetch() {
  local prefix=$1
  shift
  [[ -d $prefix/conda-meta ]] ||
    micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@"
}

# Usage: build CASE TARGET CMAKE_OPTION...
build() {
  local folder=$work/$1/build target=$2
  shift 2
  cmake -S "$root" -B "$folder" "$@" &&
    cmake --build "$folder" --parallel "${BATON_JOBS:-$(nproc)}" --target "$target"
}

# Usage: build_with_cuda CASE VERSION ARCHITECTURES
build_with_cuda() {
  local prefix=$work/$1/prefix
  fetch "$prefix" "cuda-version=$2" cuda-nvcc-impl cuda-cudart-dev cuda-cudart-static cuda-driver-dev \
    libcublas-dev cudnn nccl &&
    build "$1" baton -DBATON_TESTS=OFF -DBATON_REQUIRE_CUDA=ON -DCMAKE_CUDA_ARCHITECTURES="$3" \
      -DCMAKE_CUDA_COMPILER="$prefix/bin/nvcc" -DCUDAToolkit_ROOT="$prefix" \
      -DCUDNN_ROOT="$prefix" -DNCCL_ROOT="$prefix"
}

try() {
  local prefix=$work/$1/prefix
  case $1 in
    cuda12) build_with_cuda "$1" 12.9 '61-real;70-real' ;;
    cuda13) build_with_cuda "$1" 13 '75-real;80-real;86-real;89-real;90-real;100-real;120-real' ;;
    ptx75 | ptx80)
      build "$1" layers_tests -DBATON_REQUIRE_CUDA=ON -DCMAKE_CUDA_ARCHITECTURES="${1#ptx}-virtual" &&
        "$work/$1/build/layers_tests" --gtest_filter='*cuda*' --gtest_brief=1
      ;;
    fmt11 | fmt12)
      fetch "$prefix" "fmt=${1#fmt}" &&
        build "$1" baton -DBATON_TESTS=OFF -DBATON_CUDA=OFF -Dfmt_DIR="$prefix/lib/cmake/fmt"
      ;;
    gloo)
      build "$1" baton -DBATON_TESTS=OFF -DBATON_CUDA=OFF \
        -DCMAKE_PREFIX_PATH="${GLOO_ROOT:?must name the prefix of an installed Gloo}"
      ;;
  esac
}

cases=("$@")
((${#cases[@]})) || cases=(cuda12 cuda13 ptx75 ptx80 fmt11 fmt12 ${GLOO_ROOT:+gloo})
for name in "${cases[@]}"; do
  if [[ ! $name =~ ^(cuda1[23]|ptx75|ptx80|fmt1[12]|gloo)$ ]]; then
    sed -n '2,/^$/s/^# \?//p' "${BASH_SOURCE[0]}" >&2
    exit 2
  fi
done

mkdir -p "$work"
status=0
for name in "${cases[@]}"; do
  if (try "$name") >"$work/$name.log" 2>&1; then
    echo "$name: passed"
  else
    echo "$name: FAILED; see $work/$name.log"
    status=1
  fi
done
exit "$status"
