#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "layers/backend/devices.h"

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
  double cache_mib = 0;     ///< Of the last level.
  bool peer_access = true;  ///< Over PCIe. The stock driver refuses it on recent GeForce cards.
};

struct KnownCard {
  std::string_view key;  ///< Such as "a100".
  Card card;
};
std::span<const KnownCard> known_cards();
/// Null if there is none with this key.
const Card* find_card(std::string_view key);

/// Whether cards of this compute capability are the large ones, with HBM and NVLink.
bool is_data_centre_class(int compute_capability);

/// The known card that is nearest to a real device in class, generation and size, scaled to it.
Card card_like(const DeviceInfo& device);

/// A device that computes nothing and has no memory, but whose events tell how long the card would
/// take. It cannot capture graphs, and its times are those of work that is replayed from one.
/// It chooses kernels as the real card would under `options`, and keeps a record of them.
std::unique_ptr<Device> make_modelled_device(const Card& card, const GpuOptions& options = {});

}  // namespace baton::parallel
