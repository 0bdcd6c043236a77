#pragma once

// In every recurrent kernel, a thread has a pair of neighbouring units of one sentence.

#include "layers/backend/cuda/kernels/cell.cuh"
#include "layers/backend/cuda/kernels/tile.cuh"
#include "layers/backend/cuda/recurrent/arguments.h"

namespace baton::cuda::recurrent {

using Pair = Floats<2>;

BATON_DEVICE Pair operator+(Pair a, const Pair& b) {
  return a += b;
}

BATON_DEVICE Pair operator*(const Pair& a, const Pair& b) {
  return {{a[0] * b[0], a[1] * b[1]}};
}

BATON_DEVICE Pair both(float value) {
  return {{value, value}};
}

template <typename T>
BATON_DEVICE T* at(const View& view, int row, int col) {
  return static_cast<T*>(view.data) + (row * view.stride + col);
}

/// A pair of 16-bit elements in global memory, as a word.
BATON_DEVICE unsigned& word_at(const View& view, int row, int col) {
  return *reinterpret_cast<unsigned*>(at<std::uint16_t>(view, row, col));
}

// An absent tensor reads as zeros, and is not written.

BATON_DEVICE unsigned read_word(const View& view, int row, int col) {
  return view.data != nullptr ? word_at(view, row, col) : 0;
}

BATON_DEVICE void write_word(const View& view, int row, int col, unsigned word) {
  if (view.data != nullptr) word_at(view, row, col) = word;
}

BATON_DEVICE Pair read_fp32(const View& view, int row, int col) {
  return view.data != nullptr ? load<2>(at<float>(view, row, col)) : Pair();
}

BATON_DEVICE void write_fp32(const View& view, int row, int col, const Pair& pair) {
  if (view.data != nullptr) store(at<float>(view, row, col), pair);
}

/// The pair in each of N parts that lie side by side, such as the gates.
template <int N>
struct Words {
  unsigned words[N] = {};

  BATON_DEVICE unsigned& operator[](int part) { return words[part]; }
  BATON_DEVICE unsigned operator[](int part) const { return words[part]; }

  BATON_DEVICE void read(const View& view, int row, int unit, int units) {
    const unsigned* const first = &word_at(view, row, unit);
#pragma unroll
    for (int part = 0; part < N; ++part) words[part] = first[part * (units >> 1)];
  }

  BATON_DEVICE void write(void* first, int units) const {
#pragma unroll
    for (int part = 0; part < N; ++part)
      static_cast<unsigned*>(first)[part * (units >> 1)] = words[part];
  }

  BATON_DEVICE void write(const View& view, int row, int unit, int units) const {
    write(&word_at(view, row, unit), units);
  }
};

using GateWords = Words<kGates>;
using GatePairs = Pair[kGates];

template <typename T>
BATON_DEVICE void unpack(const GateWords& from, GatePairs& to) {
#pragma unroll
  for (int gate = 0; gate < kGates; ++gate) to[gate] = cuda::unpack<T>(from[gate]);
}

template <typename T>
BATON_DEVICE GateWords pack(const GatePairs& from) {
  GateWords to;
#pragma unroll
  for (int gate = 0; gate < kGates; ++gate) to[gate] = cuda::pack<T>(from[gate]);
  return to;
}

using cuda::at;
using cuda::pack;
using cuda::unpack;

}  // namespace baton::cuda::recurrent
