#include "tests/src/search/subject.h"

#include <random>

#include "layers/backend/devices.h"
#include "tests/parallel/mock_gpu.h"

namespace baton::decode::fixtures {

std::vector<ModelConfig> families(int vocabulary, int units) {
  const ModelConfig base{.source_vocabulary = 20,
                         .target_vocabulary = vocabulary,
                         .units = units,
                         .init_weight = 0.6F};
  std::vector<ModelConfig> all(5, base);
  all[1].encoder = EncoderType::kBi;
  all[1].attention = AttentionType::kScaledLuong;
  all[2].encoder = EncoderType::kGnmt;
  all[2].attention = AttentionType::kNormedBahdanau;
  all[2].architecture = Architecture::kGnmtV2;
  all[2].residual = true;
  all[2].encoder_layers = all[2].decoder_layers = 3;
  all[3].encoder = EncoderType::kBi;
  all[3].attention = AttentionType::kLuong;
  all[3].architecture = Architecture::kGnmt;
  all[4].attention = AttentionType::kBahdanau;
  all[4].residual = true;
  all[4].output_attention = false;
  all[4].decoder_layers = 3;
  return all;
}

std::vector<Words> random_sources(const std::vector<int>& lengths) {
  std::mt19937 generator(7);
  std::vector<Words> sources;
  for (const int length : lengths) {
    Words& words = sources.emplace_back(length);
    for (std::int32_t& word : words) word = static_cast<std::int32_t>(3 + generator() % 17);
  }
  return sources;
}

std::vector<HostTensor> initial_weights(const Model& model) {
  std::vector<HostTensor> weights;
  for (const ParameterSpec& spec : model.parameters()) {
    const op::Draw draw = spec.initial_values(3, {});
    HostTensor& tensor = weights.emplace_back(HostTensor{spec.name, spec.rows, spec.cols});
    for (std::int64_t i = 0; i < spec.size(); ++i) {
      tensor.values.push_back(draw.scale * random::draw(draw.distribution, draw.key, i));
    }
  }
  return weights;
}

void OnEachDevice::SetUp() {
  if (GetParam() == "cuda" && find_gpus().count == 0) GTEST_SKIP() << find_gpus().why_none;
  device_ = GetParam() == "cuda" ? make_gpu_device({}) : make_cpu_device(1);
  if (GetParam() == "mock")
    device_ = std::make_unique<parallel::fixtures::MockGpu>(std::move(device_));
  device_->bind();
}

}  // namespace baton::decode::fixtures
