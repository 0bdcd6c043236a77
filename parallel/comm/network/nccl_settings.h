#pragma once

#include <cstdint>
#include <string>
#include <vector>

/// What NCCL is told, and what its user is. None of it needs NCCL, so every build can test it.
namespace baton::parallel {

struct Variable {
  std::string name;
  std::string value;
  bool overrides_user = false;
};

/// Whether two ranks name the same card.
bool any_card_is_shared(std::vector<std::string> cards);

/// The variables for a rank that the others reach at `ip`.
std::vector<Variable> nccl_variables(int rank, const std::string& ip, bool cards_are_shared);

/// Whether NCCL's description of an error blames shared memory.
bool blames_shared_memory(const std::string& detail);

/// A sentence to add to a system error of NCCL. Empty if shared memory is not a likely cause.
std::string shared_memory_remedy(const std::string& detail, std::uintmax_t free_bytes);

}  // namespace baton::parallel
