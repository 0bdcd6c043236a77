#include "parallel/planner/hardware/card.h"

namespace baton::parallel {

std::span<const KnownCard> known_cards() {
  // By compute capability.
  static const KnownCard cards[] = {
      {"1080ti", {"GeForce GTX 1080 Ti", 61, 28, 11.3, 11.3, 11, 484, 2.75}},
      {"v100", {"Tesla V100 SXM2 16GB", 70, 80, 15.7, 125, 16, 900, 6}},
      {"t4", {"Tesla T4", 75, 40, 8.1, 65, 15, 320, 4}},
      {"a100", {"A100 SXM4 80GB", 80, 108, 19.5, 312, 80, 2039, 40}},
      {"3090", {"GeForce RTX 3090", 86, 82, 35.6, 71, 24, 936, 6}},
      {"4090", {"GeForce RTX 4090", 89, 128, 82.6, 165, 24, 1008, 72}},
      {"h100", {"H100 SXM5 80GB", 90, 132, 67, 989, 80, 3350, 50}},
  };
  return cards;
}

Card card_like(const DeviceInfo& device) {
  // One core with two 256-bit multiply-adds a cycle at 3 GHz, and its share of memory and cache.
  Card card{.multiprocessors = 1,
            .fp32_tflops = 0.096,
            .half_tflops = 0.096,
            .memory_gb_per_s = 10,
            .cache_mib = 2};
  if (device.kind != DeviceKind::kCpu) {
    card = known_cards().front().card;
    for (const KnownCard& known : known_cards()) {
      if (known.card.compute_capability <= device.compute_capability) card = known.card;
    }
  }
  const double scale = 1.0 * device.cores / card.multiprocessors;
  return {device.name,
          device.compute_capability,
          device.cores,
          card.fp32_tflops * scale,
          card.half_tflops * scale,
          static_cast<double>(device.memory_bytes) / 0x1p30,
          card.memory_gb_per_s * scale,
          card.cache_mib * scale};
}

}  // namespace baton::parallel
