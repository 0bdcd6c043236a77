// Which variable of tensorflow/nmt each of Baton's parameters comes from.

#include "src/convert/variables.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "data/text/text.h"
#include "data/vocabulary/embeddings.h"

namespace baton::convert {
namespace {

/// How a variable differs from its parameter. These are bits.
enum Layout : std::uint8_t {
  kTable = 0,
  kVector = 1,  ///< It has one dimension,
  kScalar = 2,  ///< or none.
  kKernel = 4,  ///< It is [inputs, outputs], the transpose.
  /// The gates are input, candidate, forget, output. Baton has the middle two the other way round.
  kLstmGates = 8,
  kStateRows = 16,    ///< The parameter is the first rows of the attention layer's kernel,
  kContextRows = 32,  ///< or the last.
  kPretrained = 64,   ///< It holds only the rows that are trained.
  kNorms = 128,  ///< The parameter is five variables, which have each of kNormScopes in place of *.
};

constexpr std::string_view kNormScopes[] = {"input", "forget", "transform", "output", "state"};

struct Variable {
  std::string name;  ///< Without the outermost scope, which --scope may have changed.
  unsigned layout = 0;

  std::vector<std::string> names() const {
    if ((layout & kNorms) == 0) return {name};
    std::vector<std::string> all;
    for (const std::string_view scope : kNormScopes) {
      all.push_back(std::string(name).replace(name.find('*'), 1, scope));
    }
    return all;
  }
};

struct CellVariable {
  UnitType unit_type;
  std::string_view parameter;
  std::string_view variable;
  unsigned layout = 0;
};

constexpr CellVariable kCellVariables[] = {
    {UnitType::kLstm, "weights", "basic_lstm_cell/kernel", kKernel | kLstmGates},
    {UnitType::kLstm, "bias", "basic_lstm_cell/bias", kVector | kLstmGates},
    {UnitType::kGru, "gate_weights", "gru_cell/gates/kernel", kKernel},
    {UnitType::kGru, "gate_bias", "gru_cell/gates/bias", kVector},
    {UnitType::kGru, "candidate_weights", "gru_cell/candidate/kernel", kKernel},
    {UnitType::kGru, "candidate_bias", "gru_cell/candidate/bias", kVector},
    {UnitType::kLayerNormLstm, "weights", "layer_norm_basic_lstm_cell/kernel",
     kKernel | kLstmGates},
    {UnitType::kLayerNormLstm, "gain", "layer_norm_basic_lstm_cell/*/gamma", kNorms},
    {UnitType::kLayerNormLstm, "shift", "layer_norm_basic_lstm_cell/*/beta", kNorms},
};

using Mapping = std::map<std::string, Variable>;

/// The scope of layer `index`, from 0, in a stack. A stack of one layer adds no scope of its own.
std::string in_stack(std::string_view scope, int index, int depth) {
  return depth == 1 ? std::string(scope) : fmt::format("{}/multi_rnn_cell/cell_{}", scope, index);
}

bool attends_at_bottom(const ModelConfig& config) {
  return config.attention != AttentionType::kNone && config.architecture != Architecture::kStandard;
}

std::string attention_scope(const ModelConfig& config) {
  return attends_at_bottom(config) ? "decoder/multi_rnn_cell/cell_0_attention/attention"
                                   : "decoder/attention";
}

/// For each of Baton's layers, the scope of its cell.
std::map<std::string, std::string> cell_scopes(const ModelConfig& config) {
  std::map<std::string, std::string> scopes;
  const bool bi = config.encoder == EncoderType::kBi;
  const int paired = bi ? config.encoder_layers / 2 : int{config.encoder == EncoderType::kGnmt};
  for (int l = 0; l < paired; ++l) {
    scopes[fmt::format("encoder/forward{}", l + 1)] =
        in_stack("encoder/bidirectional_rnn/fw", l, paired);
    scopes[fmt::format("encoder/backward{}", l + 1)] =
        in_stack("encoder/bidirectional_rnn/bw", l, paired);
  }
  const int single = bi ? 0 : config.encoder_layers - paired;
  for (int l = 0; l < single; ++l) {
    scopes[fmt::format("encoder/layer{}", paired + l + 1)] = in_stack("encoder/rnn", l, single);
  }
  const bool wrapped = config.attention != AttentionType::kNone && !attends_at_bottom(config);
  for (int l = 0; l < config.decoder_layers; ++l) {
    scopes[fmt::format("decoder/layer{}", l + 1)] =
        in_stack(wrapped ? "decoder/attention" : "decoder", l, config.decoder_layers);
  }
  if (attends_at_bottom(config)) scopes["decoder/layer1"] = attention_scope(config);
  return scopes;
}

Variable embedding(std::string_view scope, std::string_view name, bool pretrained) {
  if (!pretrained) return {fmt::format("{}{}", scope, name), kTable};
  return {fmt::format("{}pretrain_embeddings/emb_mat_var", scope), kPretrained};
}

Mapping mapping_for(const ModelConfig& config) {
  const std::string attention = attention_scope(config);
  const std::string score =
      attention + (config.attention == AttentionType::kScaledLuong ? "/luong_attention"
                                                                   : "/bahdanau_attention");
  Mapping mapping{
      {"embedding/source", embedding("encoder/", "embedding_encoder", config.pretrained_source)},
      {"embedding/target", embedding("decoder/", "embedding_decoder", config.pretrained_target)},
      {"embedding/shared", embedding("", "embedding_share", config.pretrained_source)},
      {"attention/keys", {"decoder/memory_layer/kernel", kKernel}},
      {"attention/mix_state", {attention + "/attention_layer/kernel", kKernel | kStateRows}},
      {"attention/mix_context", {attention + "/attention_layer/kernel", kKernel | kContextRows}},
      {"attention/query", {score + "/query_layer/kernel", kKernel}},
      {"attention/direction", {score + "/attention_v", kVector}},
      {"attention/bias", {score + "/attention_b", kVector}},
      {"attention/gain", {score + "/attention_g", kScalar}},
      {"softmax/weights", {"decoder/output_projection/kernel", kKernel}},
  };
  for (const auto& [layer, scope] : cell_scopes(config)) {
    for (const CellVariable& row : kCellVariables) {
      if (row.unit_type != config.unit_type) continue;
      mapping[fmt::format("{}/{}", layer, row.parameter)] = {
          fmt::format("{}/{}", scope, row.variable), row.layout};
    }
  }
  return mapping;
}

Shape shape_for(const ParameterSpec& spec, unsigned layout, const ModelConfig& config) {
  if ((layout & kScalar) != 0) return {};
  if ((layout & kVector) != 0) return {spec.cols};
  if ((layout & kNorms) != 0) return {config.units};
  if ((layout & (kStateRows | kContextRows)) != 0) {
    const std::int64_t memory = config.encoder == EncoderType::kBi ? 2 * spec.rows : spec.rows;
    return {spec.rows + memory, spec.rows};
  }
  if ((layout & kKernel) != 0) return {spec.cols, spec.rows};
  return {(layout & kPretrained) != 0 ? data::kTrainableEmbeddingRows : spec.rows, spec.cols};
}

std::vector<float> rearrange(std::vector<float> values, const ParameterSpec& spec,
                             unsigned layout) {
  if ((layout & kKernel) != 0) {
    const std::int64_t first = (layout & kContextRows) != 0 ? std::ssize(values) - spec.size() : 0;
    std::vector<float> transposed(spec.size());
    for (std::int64_t row = 0; row < spec.rows; ++row) {
      for (std::int64_t col = 0; col < spec.cols; ++col) {
        transposed[row * spec.cols + col] = values[first + col * spec.rows + row];
      }
    }
    values = std::move(transposed);
  }
  if ((layout & kLstmGates) != 0) {
    const std::int64_t gate = spec.size() / 4;
    std::swap_ranges(values.begin() + gate, values.begin() + 2 * gate, values.begin() + 2 * gate);
  }
  return values;
}

class Importer {
 public:
  Importer(const TensorBundle& bundle, const Model& model)
      : bundle_(bundle), model_(model), mapping_(mapping_for(model.config())) {
    for (const std::string& name : bundle.names()) {
      // The step and Adam's powers have no scope.
      const std::size_t slash = name.find('/');
      if (slash != std::string::npos) full_names_[name.substr(slash + 1)] = name;
    }
  }

  bool has_all(const std::string& slot) const {
    return std::ranges::all_of(model_.parameters(), [&](const ParameterSpec& spec) {
      const Variable& variable = mapping_.at(spec.name);
      return variable.layout != kPretrained &&
             full_names_.contains(variable.names().front() + slot);
    });
  }

  /// `slot` is empty for the weights, or what the optimiser adds to their names.
  std::vector<HostTensor> read_all(const std::string& slot) const {
    std::vector<HostTensor> tensors;
    for (const ParameterSpec& spec : model_.parameters()) {
      const Variable& variable = mapping_.at(spec.name);
      std::vector<float> values;
      for (const std::string& name : variable.names()) {
        const std::vector<float> part = read(spec, name + slot, variable.layout);
        values.insert(values.end(), part.begin(), part.end());
      }
      tensors.push_back(
          {spec.name, spec.rows, spec.cols, rearrange(std::move(values), spec, variable.layout)});
    }
    return tensors;
  }

  void refuse_leftovers() const {
    std::set<std::string> used;
    for (const ParameterSpec& spec : model_.parameters()) {
      for (const std::string& name : mapping_.at(spec.name).names()) {
        used.insert({name, name + "/Adam", name + "/Adam_1"});
      }
    }
    for (const auto& [name, full_name] : full_names_) {
      if (!used.contains(name)) refuse(fmt::format("they have no place for {}", full_name));
    }
  }

 private:
  [[noreturn]] void refuse(std::string_view problem) const {
    throw data::InputError(
        fmt::format("{} does not match the hparams: {}", bundle_.prefix().string(), problem));
  }

  std::vector<float> read(const ParameterSpec& spec, const std::string& name,
                          unsigned layout) const {
    const auto found = full_names_.find(name);
    if (found == full_names_.end()) refuse(fmt::format("it has no variable {}", name));
    const Shape shape = bundle_.shape(found->second);
    const Shape wanted = shape_for(spec, layout, model_.config());
    if (shape != wanted) {
      if (layout == kTable && shape.size() == 2 && shape[1] == spec.cols) {
        throw data::InputError(fmt::format(
            "{} in {} has {} words, but its vocabulary has {}: give --vocab_prefix for the files "
            "that the model was trained with",
            found->second, bundle_.prefix().string(), shape[0], spec.rows));
      }
      refuse(fmt::format("{} has the shape [{}], not [{}]", found->second, fmt::join(shape, ", "),
                         fmt::join(wanted, ", ")));
    }
    std::vector<float> values = bundle_.read_floats(found->second);
    if (std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      return values;
    }
    throw data::InputError(fmt::format(
        "{} in {} is not finite, so its training diverged: import an earlier checkpoint",
        found->second, bundle_.prefix().string()));
  }

  const TensorBundle& bundle_;
  const Model& model_;
  Mapping mapping_;
  std::map<std::string, std::string> full_names_;
};

void add_frozen_rows(HostTensor& table, const std::filesystem::path& file,
                     const data::Vocabulary& vocabulary) {
  data::PretrainedEmbeddings vectors = data::load_embeddings(file, vocabulary);
  if (vectors.width != table.cols) {
    throw data::InputError(fmt::format("{} has vectors of width {}, but the model's are {} wide",
                                       file.string(), vectors.width, table.cols));
  }
  // The checkpoint has none of these rows, so the file must have them all.
  for (std::int32_t id = data::kTrainableEmbeddingRows; id < vocabulary.size(); ++id) {
    if (vectors.covered[id]) continue;
    throw data::InputError(
        fmt::format("{} has no vector for {}, so the model was trained with another file",
                    file.string(), data::quote(vocabulary.token(id))));
  }
  std::ranges::copy(table.values, vectors.values.begin());
  table.values = std::move(vectors.values);
}

}  // namespace

parallel::Snapshot read_variables(const TensorBundle& bundle, const Model& model,
                                  const store::Vocabularies& vocabularies,
                                  const EmbeddingFiles& embeddings) {
  const Importer importer(bundle, model);
  parallel::Snapshot state;
  state.weights = importer.read_all("");
  importer.refuse_leftovers();
  const ModelConfig& config = model.config();
  if (config.pretrained_source) {
    add_frozen_rows(state.weights[model.parts().source_table], embeddings.source,
                    vocabularies.source);
  }
  if (config.pretrained_target && !config.share_vocabulary) {
    add_frozen_rows(state.weights[model.parts().target_table], embeddings.target,
                    vocabularies.target);
  }
  if (importer.has_all("/Adam") && importer.has_all("/Adam_1")) {
    state.first_moments = importer.read_all("/Adam");
    state.second_moments = importer.read_all("/Adam_1");
  }
  return state;
}

}  // namespace baton::convert
