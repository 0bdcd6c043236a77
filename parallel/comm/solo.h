#pragma once

#include <memory>

#include "parallel/comm/communicator.h"

namespace baton::parallel {

/// One rank of a job, as a job of its own. It waits for no other rank, so those can finish.
class Solo {
 public:
  /// `member` must outlive it, and still hears of its progress. `device` may replace its own.
  Solo(Rank& member, std::unique_ptr<Device> device);
  /// A device that is in no job at all.
  explicit Solo(Device& device);

  Rank& rank() { return rank_; }

 private:
  std::unique_ptr<Device> device_;
  std::unique_ptr<Communicator> communicator_;
  std::unique_ptr<Control> control_;
  Rank rank_;
};

}  // namespace baton::parallel
