#pragma once

#include <cstdint>
#include <filesystem>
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

/// Where NCCL looks for settings: NCCL_CONF_FILE or else ~/.nccl.conf, and /etc/nccl.conf.
std::vector<std::filesystem::path> nccl_configuration_files();

/// The variables for a rank that the others reach at `ip`.
std::vector<Variable> nccl_variables(int rank, const std::string& ip, bool cards_are_shared);

/// The same by the name of that address's interface, which is empty if unknown. To NCCL a variable
/// beats its files, so what one of `files` sets is left out, unless it has to override the user.
std::vector<Variable> nccl_variables_for(int rank, const std::string& interface,
                                         bool cards_are_shared,
                                         const std::vector<std::filesystem::path>& files);

/// Whether NCCL's description of an error blames shared memory.
bool blames_shared_memory(const std::string& detail);

/// A sentence to add to a system error of NCCL. Empty if shared memory is not a likely cause.
std::string shared_memory_remedy(const std::string& detail, std::uintmax_t free_bytes);

}  // namespace baton::parallel
