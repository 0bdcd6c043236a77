#include "tests/layers/harness/model_run.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <numeric>

#include "layers/backend/host_stream.h"
#include "tests/layers/harness/op_case.h"

namespace baton::testing {
namespace {

using reference::Matrix;

std::vector<int> all_of(int count) {
  std::vector<int> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

double norm_of(const Matrix& matrix) {
  const std::vector<double>& values = matrix.values;
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

}  // namespace

Parameters random_parameters(const Model& model, DType type) {
  Parameters parameters;
  for (const ParameterSpec& spec : model.parameters()) {
    const auto cols = static_cast<double>(spec.cols);
    const double scale = spec.table || spec.rows == 1 ? 0.6 : 2.5 / std::sqrt(cols);
    const double centre = spec.name == "attention/gain"  ? 1.5
                          : spec.name.ends_with("/gain") ? 1
                                                         : 0;
    Matrix& values = parameters.emplace_back(spec.rows, spec.cols);
    for (std::int64_t r = 0; r < spec.rows; ++r) {
      for (std::int64_t c = 0; c < spec.cols; ++c) {
        values(r, c) = reference::rounded(centre + scale * noise_at(parameters.size(), r, c), type);
      }
    }
  }
  return parameters;
}

Sentences::Sentences(const ModelConfig& config, const std::vector<Lengths>& lengths, int seed) {
  const auto add = [&](int length, int vocabulary) {
    std::vector<std::int32_t>& words = words_.emplace_back(length);
    for (int i = 0; i < length; ++i) {
      words[i] = below(vocabulary, noise_at(seed, std::ssize(words_), i));
    }
    return std::span<const std::int32_t>(words);
  };
  for (const Lengths& pair : lengths) {
    pairs_.push_back(
        {add(pair.source, config.source_vocabulary), add(pair.target, config.target_vocabulary)});
  }
}

std::string describe(const ModelConfig& config) {
  constexpr std::array kEncoders{"uni", "bi", "gnmt"};
  constexpr std::array kAttentions{"none", "luong", "scaled_luong", "bahdanau", "normed_bahdanau"};
  constexpr std::array kArchitectures{"standard", "gnmt", "gnmt_v2"};
  constexpr std::array kCells{"lstm", "gru", "layer_norm_lstm"};
  const auto flag = [](bool on, const char* name) { return on ? fmt::format(" {}", name) : ""; };
  return fmt::format("encoder={} attention={} architecture={} layers={}+{} units={} dropout={}",
                     kEncoders.at(static_cast<int>(config.encoder)),
                     kAttentions.at(static_cast<int>(config.attention)),
                     kArchitectures.at(static_cast<int>(config.architecture)),
                     config.encoder_layers, config.decoder_layers, config.units, config.dropout) +
         fmt::format(" {} heads={} recurrent_dropout={} consistency_weight={}",
                     kCells.at(static_cast<int>(config.unit_type)), config.attention_heads,
                     config.recurrent_dropout, config.consistency_weight) +
         flag(config.join_directions, "join_directions") + flag(config.residual, "residual") +
         flag(config.share_vocabulary, "share_vocabulary") +
         flag(config.pretrained_source, "pretrained_source") +
         flag(config.pretrained_target, "pretrained_target") +
         flag(!config.output_attention, "no_output_attention") +
         flag(!config.pass_hidden_state, "no_pass_hidden_state");
}

ModelRun::ModelRun(const Model& model, const Parameters& parameters, Station& station, DType work,
                   const RunOptions& options)
    : model_(model),
      station_(station),
      work_(work),
      options_(options),
      packer_(model, options.micro_batches, all_of(options.micro_batches), options.few_shapes),
      runner_(model, *station.device, *station.stream, work, true),
      views_(model.make_views()),
      scattered_(station),
      memory_(station.memory.get(), Station::kMemoryBytes),
      state_(static_cast<TrainState*>(chosen(memory_).take_bytes(sizeof(TrainState)))) {
  for (ParameterId id = 0; id < std::ssize(parameters); ++id) {
    const ParameterSpec& spec = model.parameters()[id];
    views_.weights[id] = chosen(memory_).take(work, spec.padded_rows, spec.cols);
    set_parameter(id, parameters[id]);
  }
  batch_mark_ = memory_.used();
}

void ModelRun::set_parameter(ParameterId id, const Matrix& values) {
  Tensor on_host = views_.weights[id];
  std::vector<std::byte> bytes(on_host.bytes());
  on_host.data = bytes.data();
  values.store(on_host);
  station_.stream->copy_bytes(bytes.data(), views_.weights[id].data, bytes.size());
  station_.stream->synchronize();
}

void ModelRun::load(std::span<const SentencePair> batch) {
  BatchLimits limits{static_cast<int>(batch.size())};
  for (const SentencePair& pair : batch) {
    limits.source_words = std::max<int>(limits.source_words, std::ssize(pair.source));
    limits.target_words = std::max<int>(limits.target_words, std::ssize(pair.target));
  }
  step_ = {.dropout_key = kDropoutKey, .loss_weight = 1 / static_cast<float>(batch.size())};
  host_block_.resize(packer_.bytes(packer_.largest_shape(limits)));
  shape_ = packer_.pack(batch, step_, host_block_.data());

  memory_.rewind(batch_mark_);
  block_ = chosen(memory_).take_bytes(packer_.bytes(shape_));
  for (ParameterId id = 0; id < std::ssize(views_.gradients); ++id) {
    const ParameterSpec& spec = model_.parameters()[id];
    const std::int64_t rows =
        spec.table ? packer_.table_rows(shape_, block_, id).cols : spec.padded_rows;
    views_.gradients[id] = chosen(memory_).take(accumulator_of(work_), rows, spec.cols);
  }
  DryStream dry;
  Runner measurer(model_, *station_.device, dry, work_, false);
  Arena measured = Arena::measuring();
  enqueue(measurer, measured, options_.training);
  activations_ = Arena(memory_.take_bytes(measured.used()), measured.used());

  const std::vector<std::byte> poison(memory_.used() - batch_mark_, kPoison);
  station_.stream->copy_bytes(poison.data(), station_.memory.get() + batch_mark_, poison.size());
  station_.stream->copy_bytes(host_block_.data(), block_, packer_.bytes(shape_));
  clear_state();
}

void ModelRun::clear_state() {
  const TrainState state{.loss_scale = options_.loss_scale};
  station_.stream->copy_bytes(&state, state_, sizeof state);
  station_.stream->synchronize();
}

void ModelRun::enqueue(Runner& runner, Arena& arena, bool backward) {
  const BlockRange all = model_.all_blocks();
  arena.rewind();
  views_.gradient_started.assign(views_.gradient_started.size(), false);
  std::vector<Frame> frames;
  for (int index = 0; index < options_.micro_batches; ++index) {
    Frame& frame = frames.emplace_back(
        model_.make_frame(packer_.view(shape_, block_, index), arena, options_.training, state_));
    runner.forward(all, views_, frame);
    if (!backward) continue;
    if (options_.defer_weights) {
      runner.backward_input(all, views_, frame);
    } else {
      runner.backward(all, views_, frame);
    }
  }
  if (!backward || !options_.defer_weights) return;
  for (Frame& frame : frames) runner.backward_weights(all, views_, frame);
}

double ModelRun::read_loss() {
  TrainState state;
  station_.stream->copy_bytes(state_, &state, sizeof state);
  station_.stream->synchronize();
  return state.loss_sum * step_.loss_weight;
}

double ModelRun::loss() {
  clear_state();
  enqueue(runner_, chosen(activations_), false);
  return read_loss();
}

Matrix ModelRun::fetch(const Tensor& tensor) {
  std::vector<std::byte> bytes(tensor.bytes());
  station_.stream->copy_bytes(tensor.data, bytes.data(), bytes.size());
  station_.stream->synchronize();
  return Matrix(Tensor::dense(bytes.data(), tensor.type, tensor.rows, tensor.cols));
}

Matrix ModelRun::gradient_of(ParameterId id) {
  const ParameterSpec& spec = model_.parameters()[id];
  const Matrix stored = fetch(views_.gradients[id]);
  const Tensor rows = spec.table ? packer_.table_rows(shape_, host_block_.data(), id) : Tensor{};
  Matrix gradient(spec.rows, spec.cols);
  for (std::int64_t r = 0; r < stored.rows; ++r) {
    const std::int64_t row = rows ? reference::get_int(rows, r) : r;
    for (std::int64_t c = 0; c < spec.cols; ++c) {
      if (row >= 0 && row < spec.rows) {
        gradient(row, c) = stored(r, c) / options_.loss_scale;
      } else if (stored(r, c) != 0) {
        // The norm of the whole buffer is taken, so its padding has to be zero.
        ADD_FAILURE() << "the gradient of " << spec.name << " has " << stored(r, c)
                      << " in its padding";
        return gradient;
      }
    }
  }
  return gradient;
}

Outcome ModelRun::collect() {
  Outcome outcome{read_loss()};
  for (ParameterId id = 0; options_.training && id < std::ssize(views_.gradients); ++id) {
    outcome.gradients.push_back(gradient_of(id));
  }
  return outcome;
}

Outcome ModelRun::run(std::span<const SentencePair> batch) {
  load(batch);
  enqueue();
  return collect();
}

std::string differences(const Model& model, const Outcome& expected, const Outcome& actual,
                        double tolerance) {
  std::string text;
  if (!(std::abs(actual.loss - expected.loss) <= tolerance * expected.loss)) {
    text += fmt::format("\n  the loss is {} and should be {}", actual.loss, expected.loss);
  }
  double largest = 0;
  for (const Matrix& gradient : expected.gradients) largest = std::max(largest, norm_of(gradient));
  for (std::size_t id = 0; id < expected.gradients.size(); ++id) {
    // A small gradient, such as a gain's, is what is left when larger terms cancel.
    Matrix wanted = expected.gradients[id];
    Matrix got = actual.gradients.at(id);
    const std::string fault = difference(wanted.view(), got.view(), tolerance, largest / 50);
    if (!fault.empty()) text += fmt::format("\n  {}: {}", model.parameters()[id].name, fault);
  }
  return text;
}

}  // namespace baton::testing
