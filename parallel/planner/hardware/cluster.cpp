#include "parallel/planner/hardware/cluster.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <stdexcept>

#include "parallel/planner/hardware/json_reader.h"

namespace baton::parallel {
namespace {

constexpr int kFormatVersion = 1;
/// NCCL's kernels take about a tenth of a card's multiprocessors while they run.
constexpr double kDrag = 0.1;
/// Low enough to refuse 86 for 8.6.
constexpr double kHighestCapability = 30;

/// A link as its benchmarks describe it. Bandwidth is that of the bus: what one direction of one
/// card's link carries during an all-reduce.
struct LinkSpec {
  std::string name;
  double latency_us = 0;
  double gb_per_s = 0;
  Curve gb_per_s_by_mb;  ///< For middling messages, where latency alone does not explain the loss.
  int ports = 1;
};

constexpr std::string_view kInnerLinks[] = {"pcie3", "pcie4", "pcie5", "nopeer", "nvlink"};
constexpr std::string_view kNetworks[] = {"1gbe", "10gbe", "25gbe", "100gbe", "ib"};

/// docs/planner.md has the sources.
std::optional<LinkSpec> inner_link(std::string_view name, const Card& card, int cards) {
  // More cards share PCIe's switches and root ports.
  if (name == "pcie3") return LinkSpec{"PCIe 3", 50, cards <= 2 ? 12.2 : cards <= 4 ? 11.1 : 8.7};
  if (name == "pcie4") return LinkSpec{"PCIe 4", 42, 20};
  if (name == "pcie5") return LinkSpec{"PCIe 5", 42, 40};
  // Every byte goes through the host's memory, which only servers for many cards make quick.
  if (name == "nopeer") return LinkSpec{"PCIe without peer access", 39, cards <= 4 ? 3.8 : 15};
  if (name != "nvlink" || !is_data_centre_class(card.compute_capability)) return std::nullopt;
  if (card.compute_capability == 70) return LinkSpec{"NVLink", 15, 120};
  if (card.compute_capability == 80) return LinkSpec{"NVLink", 44, 235, {{8, 110}, {64, 172}}};
  if (card.compute_capability < 100) return LinkSpec{"NVLink", 40, 367, {{8, 156}, {64, 347}}};
  return LinkSpec{"NVLink", 40, 734, {{8, 198}, {64, 600}}};
}

LinkSpec usual_inner_link(const Card& card, int cards) {
  std::string_view name = card.compute_capability >= 80 ? "pcie4" : "pcie3";
  if (!card.peer_access) name = "nopeer";
  if (is_data_centre_class(card.compute_capability)) name = "nvlink";
  return inner_link(name, card, cards).value();
}

std::optional<LinkSpec> network_link(std::string_view name, const Card& card, int cards) {
  if (name == "1gbe") return LinkSpec{"1 GbE", 100, 0.11};
  if (name == "10gbe") return LinkSpec{"10 GbE", 75, 1.1};
  if (name == "25gbe") return LinkSpec{"25 GbE", 75, 2.7};
  if (name == "100gbe") return LinkSpec{"100 GbE", 75, 5};
  if (name != "ib") return std::nullopt;
  // A port for each card, of the speed of its generation: 100, 200 or 400 Gb/s.
  const double gb_per_s = card.compute_capability >= 90   ? 48
                          : card.compute_capability >= 80 ? 24
                                                          : 12;
  return LinkSpec{"InfiniBand", 60, gb_per_s, {}, cards};
}

Link link_of(const LinkSpec& spec) {
  constexpr double kHuge = 4e9;
  const double latency = spec.latency_us * 1e-6;
  Curve curve{{0, latency}, {kHuge, latency + kHuge / (spec.gb_per_s * 1e9)}};
  for (const auto& [megabytes, gb_per_s] : spec.gb_per_s_by_mb) {
    // Such figures are published for all-reduces among eight cards.
    const double bytes = megabytes * 1e6 * ring_factor(8);
    curve[bytes] = std::max(bytes / (gb_per_s * 1e9), latency);
  }
  // Between two cards, an all-reduce carries as many bytes as a send does.
  return {curve, {{2, curve}}};
}

Cluster assemble(const Card& card, int machines, int cards, const LinkSpec& inner,
                 const LinkSpec& network) {
  Cluster cluster{card,
                  {.machines = {},
                   .inner = link_of(inner),
                   .network = machines > 1 ? link_of(network) : Link{},
                   .ports = network.ports,
                   .drag = kDrag}};
  for (int m = 0; m < machines; ++m) {
    cluster.topology.machines.insert(cluster.topology.machines.end(), cards, m);
  }
  std::vector<std::string> parts;
  if (cards > 1) parts.push_back(inner.name);
  if (machines > 1) parts.push_back(fmt::format("{} machines on {}", machines, network.name));
  cluster.links = fmt::format("{}", fmt::join(parts, ", "));
  return cluster;
}

std::string card_keys() {
  std::string keys;
  for (const KnownCard& known : known_cards())
    keys.append(keys.empty() ? "" : ", ").append(known.key);
  return keys;
}

Card read_card(const JsonReader& value) {
  if (value.is_text()) {
    const Card* card = find_card(value.text());
    if (card == nullptr) value.refuse("an object, or one of " + card_keys());
    return *card;
  }
  value.allow_only({"name", "compute_capability", "multiprocessors", "fp32_tflops", "half_tflops",
                    "memory_gib", "memory_gb_per_s", "cache_mib"});
  const auto positive = [&](const char* key) { return value[key].number(1e-3, 1e6); };
  return {
      value["name"].text(),
      static_cast<int>(std::lround(10 * value["compute_capability"].number(1, kHighestCapability))),
      value["multiprocessors"].count(1, 1 << 20),
      positive("fp32_tflops"),
      positive("half_tflops"),
      positive("memory_gib"),
      positive("memory_gb_per_s"),
      positive("cache_mib")};
}

LinkSpec read_link(const JsonReader& value, const std::function<std::optional<LinkSpec>()>& named,
                   std::span<const std::string_view> names) {
  if (value.is_text()) {
    if (const std::optional<LinkSpec> spec = named()) return *spec;
    value.refuse(fmt::format("an object, or one that this card has of {}", fmt::join(names, ", ")));
  }
  value.allow_only({"latency_us", "gb_per_s", "gb_per_s_by_mb", "ports"});
  LinkSpec spec{.latency_us = value["latency_us"].number(0, 1e7),
                .gb_per_s = value["gb_per_s"].number(1e-6, 1e6),
                .ports = value.has("ports") ? value["ports"].count(1, kMaxRanks) : 1};
  spec.name = fmt::format("{:g} GB/s", spec.gb_per_s);
  if (!value.has("gb_per_s_by_mb")) return spec;
  for (const JsonReader& point : value["gb_per_s_by_mb"].items()) {
    spec.gb_per_s_by_mb[point.items(2)[0].number(1e-6, 1024)] = point.items(2)[1].number(1e-6, 1e6);
  }
  return spec;
}

/// Takes "8x" off the front. Zero if that is not there.
int take_count(std::string_view& name) {
  int count = 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), count);
  const std::string_view rest = name.substr(end - name.data());
  if (error != std::errc() || count < 1 || count > kMaxRanks || !rest.starts_with('x')) return 0;
  name = rest.substr(1);
  return count;
}

}  // namespace

std::optional<Cluster> cluster_preset(std::string_view name) {
  const int first = take_count(name);
  const int second = take_count(name);
  const int machines = second > 0 ? first : 1;
  const int cards = second > 0 ? second : first;
  const std::size_t dash = name.find('-');
  const Card* card = find_card(name.substr(0, dash));
  if (first == 0 || card == nullptr || machines * cards > kMaxRanks) return std::nullopt;
  const LinkSpec usual = usual_inner_link(*card, cards);
  if (dash == std::string_view::npos) {
    return machines == 1 ? std::optional(assemble(*card, 1, cards, usual, {})) : std::nullopt;
  }
  const std::string_view link = name.substr(dash + 1);
  if (second > 0) {
    const std::optional<LinkSpec> network = network_link(link, *card, cards);
    return network ? std::optional(assemble(*card, machines, cards, usual, *network))
                   : std::nullopt;
  }
  const std::optional<LinkSpec> inner = inner_link(link, *card, cards);
  return inner ? std::optional(assemble(*card, 1, cards, *inner, {})) : std::nullopt;
}

std::string describe_cluster_presets() {
  return fmt::format(
      "CARDSxCARD-LINK, such as 8xa100-nvlink, or MACHINESxCARDSxCARD-NETWORK, such as "
      "4x1xv100-10gbe. CARD is one of {}; LINK of {}, if the card has it; NETWORK of {}",
      card_keys(), fmt::join(kInnerLinks, ", "), fmt::join(kNetworks, ", "));
}

Cluster cluster_from_json(std::string_view text) {
  const nlohmann::json parsed = JsonReader::parse(text);
  const JsonReader file(parsed);
  file.require_version(kFormatVersion);
  file.allow_only({"format_version", "card", "cards_per_machine", "machines", "link", "network"});
  const Card card = read_card(file["card"]);
  const int cards = file["cards_per_machine"].count(1, kMaxRanks);
  const int machines = file.has("machines") ? file["machines"].count(1, kMaxRanks / cards) : 1;
  LinkSpec inner = usual_inner_link(card, cards);
  if (file.has("link")) {
    inner = read_link(
        file["link"], [&] { return inner_link(file["link"].text(), card, cards); }, kInnerLinks);
  }
  LinkSpec network;
  if (machines > 1 || file.has("network")) {
    network = read_link(
        file["network"], [&] { return network_link(file["network"].text(), card, cards); },
        kNetworks);
  }
  return assemble(card, machines, cards, inner, network);
}

}  // namespace baton::parallel
