#pragma once

#include <algorithm>
#include <cstdlib>
#include <new>
#include <span>
#include <utility>

namespace baton::data {

/// Numbers that are only appended to. It grows by `realloc`, which moves a large block's pages
/// without copying them, so a corpus never takes twice its room as it would in a `std::vector`.
template <typename T>
class GrowingArray {
 public:
  GrowingArray() = default;
  GrowingArray(const GrowingArray& other) { append(other.view()); }
  GrowingArray(GrowingArray&& other) noexcept { swap(other); }
  GrowingArray& operator=(GrowingArray other) noexcept {
    swap(other);
    return *this;
  }
  ~GrowingArray() { std::free(values_); }

  std::span<const T> view() const { return {values_, size_}; }

  void append(std::span<const T> more) {
    if (size_ + more.size() > capacity_) {
      const std::size_t capacity = 2 * (size_ + more.size());
      void* const grown = std::realloc(values_, capacity * sizeof(T));
      if (grown == nullptr) throw std::bad_alloc();
      values_ = static_cast<T*>(grown);
      capacity_ = capacity;
    }
    std::ranges::copy(more, values_ + size_);
    size_ += more.size();
  }

  bool operator==(const GrowingArray& other) const {
    return std::ranges::equal(view(), other.view());
  }

 private:
  void swap(GrowingArray& other) noexcept {
    std::swap(values_, other.values_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  T* values_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace baton::data
