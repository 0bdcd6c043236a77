#pragma once

#include <string>

namespace baton::parallel {

/// Small values by which the ranks of a job find each other.
class Store {
 public:
  virtual ~Store() = default;

  virtual void publish(const std::string& key, const std::string& value) = 0;
  /// Waits until some rank has published it. Throws LinkError if the job fails first.
  virtual std::string fetch(const std::string& key) = 0;
};

}  // namespace baton::parallel
