#!/usr/bin/env bash
# Usage: recipes/setup.sh [-DNAME=VALUE...] [TARGET...]
#
# Installs the missing packages on Debian or Ubuntu, configures, and builds the targets: by default
# baton. The target `all` adds the tests. -D options go to CMake, which remembers them.
#
#   -DBATON_CUDA=OFF                build for the CPU alone
#   -DCMAKE_BUILD_TYPE=Quick        optimise only the back ends, for work on the code
#   -DCMAKE_CUDA_ARCHITECTURES=90   build for these GPUs; by default, for those that are present
#   -DCUDAToolkit_ROOT=DIR          the toolkit, if it is not on the PATH or in /usr/local/cuda
#   -DCUDNN_ROOT=DIR, -DNCCL_ROOT=DIR
#
#   BATON_BUILD_DIR   the build folder, absolute or within the project (default: build)
#   BATON_JOBS        compilers at a time (default: one for each core)
set -euo pipefail
# shellcheck source=recipes/common.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/common.sh"
offer_help "$@"

definitions=()
targets=()
for argument in "$@"; do
  case $argument in
    -D?*=*) definitions+=("$argument") ;;
    -*) refuse_usage "unknown option $argument" ;;
    *) targets+=("$argument") ;;
  esac
done
((${#targets[@]})) || targets=(baton)

# Prints an entry of CMake's cache.
cached() {
  sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt" 2>/dev/null || true
}

# Whether the build has no CUDA although it was not switched off, and there is a GPU to use.
gpu_is_unused() {
  [[ -n $(cached BATON_WHY_NO_CUDA) ]] && (($(count_gpus) > 0))
}

configure() {
  local generator=()
  [[ -f $build/CMakeCache.txt ]] || generator=(-G Ninja)
  cmake -S "$root" -B "$build" "${generator[@]}" "${definitions[@]}" >&2 ||
    die "CMake could not configure $build. If the project has moved, delete that folder"
}

install_packages g++:g++ cmake:cmake ninja-build:ninja ccache:ccache pkg-config:pkg-config \
  libarchive-dev libboost-program-options-dev libcpp-httplib-dev libcsv-dev libdnnl-dev \
  libexpat1-dev libfmt-dev libgloo-dev libicu-dev libleveldb-dev libprotozero-dev \
  libsentencepiece-dev libxxhash-dev nlohmann-json3-dev zlib1g-dev libgtest-dev libgmock-dev

# The build configures itself again when a file changes, but does not notice a new CUDA toolkit.
if [[ ! -f $build/build.ninja ]] || ((${#definitions[@]})) || gpu_is_unused; then configure; fi
cmake --build "$build" --parallel "$jobs" --target "${targets[@]}" >&2

if gpu_is_unused; then
  say "
WARNING: this machine has a GPU, but Baton was built for the CPU alone, because
$(cached BATON_WHY_NO_CUDA).
Install NVIDIA's CUDA Toolkit, cuDNN and NCCL, with their headers, and run this again.
"
fi
