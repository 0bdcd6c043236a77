#include "parallel/planner/hardware/card.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace baton::parallel {
namespace {

const Card& nearest_known(const DeviceInfo& device) {
  const auto distance = [&](const KnownCard& known) {
    const Card& card = known.card;
    return std::tuple(
        is_data_centre_class(card.compute_capability) !=
            is_data_centre_class(device.compute_capability),
        std::abs(card.compute_capability - device.compute_capability),
        std::abs(card.multiprocessors - device.cores),
        std::abs(card.memory_gib * 0x1p30 - static_cast<double>(device.memory_bytes)));
  };
  return std::ranges::min_element(known_cards(), {}, distance)->card;
}

}  // namespace

std::span<const KnownCard> known_cards() {
  // By compute capability.
  static const KnownCard cards[] = {
      {"1080ti", {"GeForce GTX 1080 Ti", 61, 28, 11.3, 11.3, 11, 484, 2.75}},
      {"v100", {"Tesla V100 SXM2 16GB", 70, 80, 15.7, 125, 16, 900, 6}},
      {"t4", {"Tesla T4", 75, 40, 8.1, 65, 14.6, 320, 4}},
      {"a100", {"A100 SXM4 80GB", 80, 108, 19.5, 312, 80, 2039, 40}},
      {"3060", {"GeForce RTX 3060", 86, 28, 12.7, 25.5, 12, 360, 2.25, false}},
      {"a10", {"A10", 86, 72, 31.2, 125, 22, 600, 6}},
      {"3090", {"GeForce RTX 3090", 86, 82, 35.6, 71, 24, 936, 6, false}},
      {"l4", {"L4", 89, 58, 30.3, 121, 22.5, 300, 48}},
      {"4090", {"GeForce RTX 4090", 89, 128, 82.6, 165, 24, 1008, 72, false}},
      {"h100", {"H100 SXM5 80GB", 90, 132, 67, 989, 80, 3350, 50}},
      {"h200", {"H200 SXM 141GB", 90, 132, 67, 989, 140, 4800, 50}},
      {"b200", {"B200 SXM 180GB", 100, 148, 75, 2250, 179, 7700, 126}},
      {"5090", {"GeForce RTX 5090", 120, 170, 104.8, 209.5, 32, 1792, 96, false}},
  };
  return cards;
}

const Card* find_card(std::string_view key) {
  const auto found = std::ranges::find(known_cards(), key, &KnownCard::key);
  return found != known_cards().end() ? &found->card : nullptr;
}

bool is_data_centre_class(int compute_capability) {
  // Later numbers, such as 12.0, are desktop cards again.
  return compute_capability == 70 || compute_capability == 80 ||
         (compute_capability >= 90 && compute_capability < 110);
}

Card card_like(const DeviceInfo& device) {
  // One core with two 256-bit multiply-adds a cycle at 3 GHz, and its share of memory and cache.
  Card card{.multiprocessors = 1,
            .fp32_tflops = 0.096,
            .half_tflops = 0.096,
            .memory_gb_per_s = 10,
            .cache_mib = 2};
  if (device.kind != DeviceKind::kCpu) card = nearest_known(device);
  const double scale = 1.0 * device.cores / card.multiprocessors;
  return {device.name,
          device.compute_capability,
          device.cores,
          card.fp32_tflops * scale,
          card.half_tflops * scale,
          static_cast<double>(device.memory_bytes) / 0x1p30,
          card.memory_gb_per_s * scale,
          card.cache_mib * scale,
          card.peer_access};
}

}  // namespace baton::parallel
