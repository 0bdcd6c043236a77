#include "parallel/comm/machines.h"

#include <unistd.h>

#include <array>
#include <map>

namespace baton::parallel {

std::string host_name() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "";
}

std::vector<int> find_machines(Control& control) {
  std::map<std::string, int> numbers;
  std::vector<int> machines;
  for (const std::string& host : control.all_gather(host_name())) {
    machines.push_back(numbers.try_emplace(host, std::ssize(numbers)).first->second);
  }
  return machines;
}

}  // namespace baton::parallel
