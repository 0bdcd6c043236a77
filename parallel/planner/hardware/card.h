#pragma once

#include <memory>
#include <span>
#include <string>

#include "layers/backend/device.h"

namespace baton::parallel {

/// What its maker publishes about a processor.
struct Card {
  std::string name;
  int compute_capability = 0;  ///< Zero for a CPU.
  int multiprocessors = 0;     ///< Or cores.
  double fp32_tflops = 0;
  double half_tflops = 0;  ///< Dense, with sums in fp32: on tensor cores, if there are any.
  double memory_gib = 0;
  double memory_gb_per_s = 0;
  double cache_mib = 0;  ///< Of the last level.
};

struct KnownCard {
  std::string_view key;  ///< Such as "a100".
  Card card;
};
std::span<const KnownCard> known_cards();

/// The known card of a real device's generation, scaled to its size.
Card card_like(const DeviceInfo& device);

/// A device that computes nothing and has no memory, but whose events tell how long the card would
/// take. It cannot capture graphs, and its times are those of work that is replayed from one.
std::unique_ptr<Device> make_modelled_device(const Card& card);

}  // namespace baton::parallel
