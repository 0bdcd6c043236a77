#!/usr/bin/env bash
# Builds Baton with other versions of CUDA, cuDNN, NCCL and fmt, which micromamba takes from
# conda-forge, and runs `baton doctor` on the CPU with each build.
#
# Usage: tests/other_toolchains.sh [CASE...]
#
#   older    CUDA 12.9 for compute capabilities 6.1 and 7.0, and fmt 11
#   newer    the newest CUDA 13 for 7.5 to 12.0, and fmt 12
#   gloo     the Gloo that is installed under the prefix $GLOO_ROOT, for the CPU
#   ptx75    the system's CUDA, as PTX for 7.5 alone; likewise ptx80
#
# With no case it does all of them, and gloo only if GLOO_ROOT is set. Run recipes/setup.sh first for
# the other libraries. A PTX build makes any newer card run the older card's code, so those cases run
# the GPU tests instead. Everything goes under build/toolchains, which grows to about 7 GB.

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
work=$root/build/toolchains

# Usage: build CASE TARGET CMAKE_OPTION...
build() {
  local folder=$work/$1/build target=$2
  shift 2
  cmake -S "$root" -B "$folder" -DBATON_WERROR=ON "$@" &&
    cmake --build "$folder" --parallel "${BATON_JOBS:-$(nproc)}" --target "$target"
}

# Usage: build_and_check CASE CMAKE_OPTION...
# Host code is not optimised, which halves the time. Kernels always are.
build_and_check() {
  build "$1" baton -DCMAKE_BUILD_TYPE=None -DBATON_TESTS=OFF "${@:2}" &&
    "$work/$1/build/baton" doctor --device=cpu
}

# Usage: with_conda_forge CASE CUDA_VERSION FMT_VERSION ARCHITECTURES
with_conda_forge() {
  local prefix=$work/$1/prefix
  [[ -x $prefix/bin/nvcc ]] ||
    micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
      "cuda-version=$2" cuda-nvcc-impl cuda-cudart-dev cuda-cudart-static cuda-driver-dev \
      libcublas-dev cudnn nccl "fmt=$3" || return
  # Its NCCL needs its own libstdc++, which may be newer than the system's. CMake takes a folder
  # that is named with -L for a system one, and would leave it out of the run path.
  build_and_check "$1" -DBATON_REQUIRE_CUDA=ON -DCMAKE_CUDA_ARCHITECTURES="$4" \
    -DCMAKE_EXE_LINKER_FLAGS="-L$prefix/lib -Wl,-rpath,$prefix/lib" \
    -DCMAKE_CUDA_COMPILER="$prefix/bin/nvcc" -DCUDAToolkit_ROOT="$prefix" \
    -DCUDNN_ROOT="$prefix" -DNCCL_ROOT="$prefix" -Dfmt_DIR="$prefix/lib/cmake/fmt"
}

try() {
  case $1 in
    older) with_conda_forge "$1" 12.9 11 '61-real;70-real' ;;
    newer) with_conda_forge "$1" 13 12 '75-real;80-real;86-real;89-real;90-real;100-real;120-real' ;;
    gloo)
      build_and_check "$1" -DBATON_CUDA=OFF \
        -DCMAKE_PREFIX_PATH="${GLOO_ROOT:?must name the prefix of an installed Gloo}"
      ;;
    ptx75 | ptx80)
      build "$1" layers_tests -DCMAKE_BUILD_TYPE=Quick -DBATON_REQUIRE_CUDA=ON \
        -DCMAKE_CUDA_ARCHITECTURES="${1#ptx}-virtual" &&
        "$work/$1/build/layers_tests" --gtest_filter='*cuda*' --gtest_brief=1
      ;;
  esac
}

cases=("$@")
((${#cases[@]})) || cases=(older newer ${GLOO_ROOT:+gloo} ptx75 ptx80)
for name in "${cases[@]}"; do
  if [[ ! $name =~ ^(older|newer|gloo|ptx75|ptx80)$ ]]; then
    sed -n '2,/^$/s/^# \?//p' "${BASH_SOURCE[0]}" >&2
    exit 2
  fi
done

mkdir -p "$work"
status=0
for name in "${cases[@]}"; do
  if ! (try "$name") >"$work/$name.log" 2>&1; then
    echo "$name: FAILED; see $work/$name.log"
    status=1
  elif grep -q '^\[  PASSED  \] 0 tests' "$work/$name.log"; then
    echo "$name: built, but there is no GPU to test it on"
  else
    echo "$name: passed"
  fi
done
exit "$status"
