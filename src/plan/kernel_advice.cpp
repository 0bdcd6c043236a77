#include "src/plan/kernel_advice.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <optional>
#include <stdexcept>
#include <vector>

#include "layers/backend/gpu/kernel_choice.h"
#include "parallel/planner/hardware/card.h"
#include "parallel/planner/profiling/stage_benchmark.h"
#include "src/settings/machine.h"
#include "src/settings/request.h"

namespace baton::plan {
namespace {

using gpu::Kernel;
using settings::flag_text;
using settings::Settings;

/// The parts of a model that a kernel can fuse, as bits.
enum Part : std::uint8_t { kLayers = 1, kLoop = 2, kSoftmax = 4 };

/// A near setting changes this many flags at most, and the width by no more than a quarter.
constexpr std::size_t kMostChanges = 3;
constexpr int kWidthDivisor = 4;

struct Change {
  std::string_view flag;
  std::string value;
};
using Changes = std::vector<Change>;

struct Variant {
  Changes changes;
  unsigned fused = 0;
};

/// An update's passes on a modelled card.
struct Survey {
  unsigned fused = 0;
  double seconds = 0;
};

std::string name_parts(unsigned parts) {
  std::vector<std::string_view> names;
  if ((parts & kLayers) != 0) names.emplace_back("the recurrent layers");
  if ((parts & kLoop) != 0) names.emplace_back("the attention loop");
  if ((parts & kSoftmax) != 0) names.emplace_back("the softmax");
  const std::string_view last = names.back();
  names.pop_back();
  return fmt::format("{}{}{}", fmt::join(names, ", "), names.empty() ? "" : " and ", last);
}

/// The present width first, and then round ones by their distance from it.
std::vector<int> near_widths(int units) {
  std::vector<int> widths{units};
  for (int distance = 1; distance <= units / kWidthDivisor; ++distance) {
    for (const int width : {units + distance, units - distance}) {
      if (width % (distance < 8 ? 8 : 64) == 0) widths.push_back(width);
    }
  }
  return widths;
}

class Adviser {
 public:
  Adviser(Settings settings, const parallel::Workload& workload, const DeviceInfo& device,
          const parallel::Plan& plan)
      : settings_(std::move(settings)),
        workload_(workload),
        device_(device),
        plan_(plan),
        card_(parallel::card_like(device)) {
    settings_.micro_batches = plan.micro_batches;
    settings_.lstm_kernels = "baton";
    settings_.cuda_graphs = false;
    settings_.precision = workload.options.precision_name();
  }

  std::string advise() const {
    const Survey now = survey(card_, {});
    const unsigned missed = (attends() ? kLayers | kLoop : kLayers) & ~now.fused;
    // Only narrow models have a fused softmax, so it is not missed unless it is within reach, and
    // no width is given up for it alone.
    const int units = settings_.num_units;
    const auto [changes, fused] =
        find_near_setting(now, missed != 0 ? near_widths(units) : std::vector{units});
    const unsigned gained = fused & ~now.fused;
    if ((missed | gained) == 0) return "";

    std::string text = "this run misses the fused kernels for " + name_parts(missed | gained) + ".";
    const auto some_of = [&](unsigned parts) {
      return parts == (missed | gained) ? "them" : "those for " + name_parts(parts);
    };
    if (gained != 0) {
      text += " With";
      for (const Change& change : changes)
        text += fmt::format(" --{}={}", change.flag, change.value);
      return fmt::format("{} it would have {}.", text, some_of(gained));
    }
    text += " No near setting has them on this card.";
    const Changes unlimited{
        {"gpu_limits", ""}, {"nccl_multiprocessors", "0"}, {"precision", "bf16"}};
    const unsigned on_hopper = missed & survey(*parallel::find_card("h100"), unlimited).fused;
    if (on_hopper != 0) text += fmt::format(" A whole H100 has {}.", some_of(on_hopper));
    return text;
  }

 private:
  bool attends() const { return workload_.model.config().attention != AttentionType::kNone; }

  /// Nothing is fused in a model that the changes make impossible.
  Survey survey(const parallel::Card& card, const Changes& changes) const {
    try {
      Settings changed = settings_;
      for (const auto& [flag, value] : changes) {
        settings::option_named(flag).assign(changed, value, flag);
      }
      return run_passes(card, changed);
    } catch (const std::invalid_argument&) {
      return {};
    }
  }

  Survey run_passes(const parallel::Card& card, const Settings& settings) const {
    const std::unique_ptr<Device> device =
        parallel::make_modelled_device(card, settings::gpu_options(settings));
    const ModelConfig& own = workload_.model.config();
    const Model model(
        settings::model_config(settings, own.source_vocabulary, own.target_vocabulary));
    const parallel::Workload workload{
        model, settings::training_options(settings, device->info(), workload_.options.limits),
        workload_.batches};

    const std::unique_ptr<Stream> stream = device->make_stream(Priority::kHigh);
    const BlockRange blocks = workload.model.all_blocks();
    parallel::StageBenchmark stage(workload, *device, *stream, blocks, settings.micro_batches);
    stage.feed(workload.batches[workload.batches.size() / 2]);
    using Kind = parallel::Action::Kind;
    const std::vector<double> seconds =
        stage.learn({{Kind::kForward, blocks}, {Kind::kBackward, blocks}});

    const std::vector<Kernel> kernels = device->kernel_record()->take();
    const auto ran = [&](Kernel kernel) { return std::ranges::count(kernels, kernel) > 0; };
    Survey found{.seconds = settings.micro_batches * (seconds[0] + seconds[1])};
    // Only the plain LSTM records that it ran stepwise, so a fused kernel must have run too.
    if ((ran(Kernel::kResidentLstm) || ran(Kernel::kPersistentLstm)) &&
        !ran(Kernel::kStepwiseLstm)) {
      found.fused |= kLayers;
    }
    if (ran(Kernel::kFusedLoop)) found.fused |= kLoop;
    // The passes ran whole, and so say nothing of a softmax in slices or shards.
    if (ran(Kernel::kFusedSoftmax) && plan_.time_slices == 1 && plan_.softmax_shards == 1) {
      found.fused |= kSoftmax;
    }
    return found;
  }

  /// Each way in which the settings differ from the iwslt15 preset, whose form the kernels were
  /// written for. They come from the option table, so a new option of the network is tried too.
  Changes departures() const {
    const Settings usual =
        settings::Request(settings::kTrain,
                          {{&settings::option_named("preset"), "iwslt15", "--preset"}})
            .resolve();
    Changes changes;
    const auto add = [&](std::string_view flag, std::string value) {
      if (value != flag_text(settings_, flag)) changes.push_back({flag, std::move(value)});
    };
    for (const settings::Option& option : settings::all_options()) {
      const std::string_view name = option.name;
      // Another encoder is another model, and so is one that gains attention.
      const bool stays =
          name == "num_units" || name == "num_layers" || name == "encoder_type" ||
          name == "num_encoder_layers" ||
          (!attends() && (name.starts_with("attention") || name == "num_decoder_layers"));
      if (option.group == "Network" && !stays) add(name, flag_text(usual, name));
    }
    add("label_smoothing", "0");
    add("consistency_weight", "0");
    add("nccl_multiprocessors", "0");
    if (size_of(workload_.options.precision) > 2)
      add("precision", name_of(device_.working_types[0]));
    if (plan_.ranks() == 1 && settings_.plan.empty()) {
      add("micro_batches", std::to_string(2 * plan_.micro_batches));
    }
    return changes;
  }

  /// Leaves out the changes without which as much is fused.
  Changes needed(Changes changes, unsigned fused) const {
    for (std::size_t place = changes.size(); place-- > 0;) {
      Changes fewer = changes;
      fewer.erase(fewer.begin() + static_cast<std::ptrdiff_t>(place));
      if ((survey(card_, fewer).fused & fused) == fused) changes = std::move(fewer);
    }
    return changes;
  }

  bool is_worth_naming(const Changes& changes, const Survey& now) const {
    if (changes.size() > kMostChanges) return false;
    // Two fused halves of a batch may take longer than the whole batch step by step.
    return std::ranges::count(changes, "micro_batches", &Change::flag) == 0 ||
           survey(card_, changes).seconds < now.seconds;
  }

  /// Of the settings at these widths, the first that fuses the most.
  Variant find_near_setting(const Survey& now, const std::vector<int>& widths) const {
    Variant best{{}, now.fused};
    Changes all = departures();
    all.insert(all.begin(), {"num_units", ""});
    for (const int width : widths) {
      all.front().value = std::to_string(width);
      const unsigned most = survey(card_, all).fused;
      if ((most & now.fused) != now.fused) continue;
      // The layers alone may be within reach when the loop is not.
      for (const unsigned fused : {most, now.fused | (most & kLayers)}) {
        if (std::popcount(fused) <= std::popcount(best.fused)) continue;
        Changes changes = needed(all, fused);
        if (is_worth_naming(changes, now)) best = {std::move(changes), fused};
      }
    }
    return best;
  }

  Settings settings_;
  const parallel::Workload& workload_;
  const DeviceInfo& device_;
  const parallel::Plan& plan_;
  parallel::Card card_;
};

}  // namespace

std::string advise_on_kernels(const Settings& settings, const parallel::Workload& workload,
                              const DeviceInfo& device, const parallel::Plan& plan) {
  if (device.compute_capability == 0 || settings.lstm_kernels == "cudnn") return "";
  return Adviser(settings, workload, device, plan).advise();
}

}  // namespace baton::plan
