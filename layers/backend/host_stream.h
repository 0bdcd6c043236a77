#pragma once

#include <memory>

#include "layers/backend/device.h"

namespace baton {

/// The part of a stream that is the same for every back end that works at once, in host memory.
class HostStream : public Stream {
 public:
  void copy_bytes(const void* from, void* to, std::size_t bytes) override;
  void record(Event& event) override;
  void wait(const Event& /*event*/) override {}
  void synchronize() override {}
};

/// An event for a HostStream: a reading of the clock.
std::unique_ptr<Event> make_host_event();

/// Checks operations and does nothing else. With a measuring Arena it finds what memory a pass
/// needs.
class DryStream final : public Stream {
 public:
  void copy_bytes(const void* /*from*/, void* /*to*/, std::size_t /*bytes*/) override {}
  void record(Event& /*event*/) override {}
  void wait(const Event& /*event*/) override {}
  void synchronize() override {}

 private:
  void execute(const op::Any& /*operation*/) override {}
};

}  // namespace baton
