#pragma once

#include <functional>
#include <string>

#include "parallel/comm/transfer.h"

namespace baton::parallel {

/// The part of a communicator that differs between transports. One rank's thread uses it.
class Transport {
 public:
  /// Makes later work on the stream follow a transfer. Throws LinkError if the job fails first.
  using Completion = std::function<void(Stream&)>;

  virtual ~Transport() = default;

  virtual std::string name() const = 0;
  /// The least time that opening a link should be given, however short the stall time-out is.
  virtual double seconds_to_open() const { return 0; }

  /// Every rank calls these, in the same order, before the first transfer that needs them.
  virtual void open_group(const Group& group) = 0;
  virtual void open_pairs() = 0;
  /// Every rank calls it, after `drain`. Links may then be opened again.
  virtual void close_links() {}

  virtual Completion start(const Transfer& transfer, Stream& after) = 0;

  /// Waits until the device has finished the transfers that were waited for.
  virtual void drain() {}
  /// Breaks off every transfer for good. Their tensors are left alone once it has returned and
  /// their completions have been dropped.
  virtual void halt() noexcept = 0;
};

}  // namespace baton::parallel
