#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <filesystem>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "tests/src/program/runs.h"
#include "tests/support/tensorflow_files.h"

namespace baton::testing {
namespace {

namespace fs = std::filesystem;
using Vector = std::vector<double>;

constexpr std::int64_t kUnits = 3;
constexpr std::int64_t kWords = 6;
constexpr const char* kEncoder = "dynamic_seq2seq/encoder/bidirectional_rnn/";
constexpr const char* kDecoder = "dynamic_seq2seq/decoder/";
constexpr const char* kSourceTable = "embeddings/encoder/embedding_encoder";
constexpr const char* kTargetTable = "embeddings/decoder/embedding_decoder";

Vector joined(Vector first, const Vector& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Vector softmax(Vector values) {
  double sum = 0;
  for (double& value : values) sum += value = std::exp(value);
  for (double& value : values) value /= sum;
  return values;
}

/// The model of tensorflow/nmt's iwslt15.json, computed from the variables as TensorFlow has them.
class TensorflowModel {
 public:
  explicit TensorflowModel(const TensorflowVariables& variables) : variables_(variables) {}

  double log_prob(const std::vector<int>& source, std::vector<int> target) const {
    State lower;
    State upper;
    std::vector<Vector> memory(source.size());
    for (std::size_t s = 0; s < source.size(); ++s) {
      memory[s] = step(kEncoder + std::string("fw"), row(kSourceTable, source[s]), lower);
    }
    for (std::size_t s = source.size(); s-- > 0;) {
      memory[s] = joined(memory[s],
                         step(kEncoder + std::string("bw"), row(kSourceTable, source[s]), upper));
    }
    const std::string scope = kDecoder + std::string("attention/");
    Vector attention(kUnits);
    double sum = 0;
    int previous = 1;
    target.push_back(2);
    for (const int word : target) {
      const Vector input = joined(row(kTargetTable, previous), attention);
      const Vector query = step(scope + "multi_rnn_cell/cell_1",
                                step(scope + "multi_rnn_cell/cell_0", input, lower), upper);
      attention = times(joined(query, context(query, memory)), scope + "attention_layer");
      sum += std::log(softmax(times(attention, kDecoder + std::string("output_projection")))[word]);
      previous = word;
    }
    return sum;
  }

 private:
  struct State {
    Vector cell = Vector(kUnits);
    Vector hidden = Vector(kUnits);
  };

  Vector row(const std::string& table, int word) const {
    const auto first = variables_.at(table).values.begin() + word * kUnits;
    return {first, first + kUnits};
  }

  Vector times(const Vector& input, const std::string& layer) const {
    const TensorflowVariable& kernel = variables_.at(layer + "/kernel");
    Vector output(kernel.shape[1]);
    for (std::size_t i = 0; i < kernel.values.size(); ++i) {
      output[i % output.size()] += input[i / output.size()] * kernel.values[i];
    }
    return output;
  }

  Vector step(const std::string& scope, const Vector& input, State& state) const {
    const Vector product = times(joined(input, state.hidden), scope + "/basic_lstm_cell");
    const std::vector<float>& bias = variables_.at(scope + "/basic_lstm_cell/bias").values;
    const auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
    for (std::int64_t u = 0; u < kUnits; ++u) {
      const auto gate = [&](int g) { return product[g * kUnits + u] + bias[g * kUnits + u]; };
      state.cell[u] = state.cell[u] * sigmoid(gate(2) + 1) + sigmoid(gate(0)) * std::tanh(gate(1));
      state.hidden[u] = std::tanh(state.cell[u]) * sigmoid(gate(3));
    }
    return state.hidden;
  }

  Vector context(const Vector& query, const std::vector<Vector>& memory) const {
    const double gain =
        variables_.at(kDecoder + std::string("attention/luong_attention/attention_g")).values[0];
    Vector scores;
    for (const Vector& place : memory) {
      const Vector key = times(place, kDecoder + std::string("memory_layer"));
      scores.push_back(gain * std::inner_product(key.begin(), key.end(), query.begin(), 0.0));
    }
    const Vector weights = softmax(scores);
    Vector sum(2 * kUnits);
    for (std::size_t s = 0; s < memory.size(); ++s) {
      for (std::size_t u = 0; u < sum.size(); ++u) sum[u] += weights[s] * memory[s][u];
    }
    return sum;
  }

  const TensorflowVariables& variables_;
};

/// An out_dir of tensorflow/nmt in runs/tf, which was started from the folder above runs/.
class Importing : public ::testing::Test {
 protected:
  Importing() {
    files_.write("data/vocab.vi", "<unk>\n<s>\n</s>\nmột\nhai\nba\n");
    files_.write("data/vocab.en", "<unk>\n<s>\n</s>\none\ntwo\nthree\n");
    files_.write("runs/tf/checkpoint", "model_checkpoint_path: \"/gone/translate.ckpt-40\"\n");
    add(kSourceTable, {kWords, kUnits});
    add(kTargetTable, {kWords, kUnits});
    add_cell(kEncoder + std::string("fw"), 1);
    add_cell(kEncoder + std::string("bw"), 1);
    add_cell(kDecoder + std::string("attention/multi_rnn_cell/cell_0"), 2);
    add_cell(kDecoder + std::string("attention/multi_rnn_cell/cell_1"), 1);
    add(kDecoder + std::string("memory_layer/kernel"), {2 * kUnits, kUnits});
    add(kDecoder + std::string("attention/attention_layer/kernel"), {3 * kUnits, kUnits});
    add(kDecoder + std::string("attention/luong_attention/attention_g"), {});
    add(kDecoder + std::string("output_projection/kernel"), {kUnits, kWords});
  }

  void add(const std::string& name, const std::vector<std::int64_t>& shape) {
    std::vector<float> values(std::accumulate(shape.begin(), shape.end(), std::int64_t{1},
                                              [](auto a, auto b) { return a * b; }));
    for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random_);
    variables_[name] = {shape, values};
  }

  void add_cell(const std::string& scope, std::int64_t inputs) {
    add(scope + "/basic_lstm_cell/kernel", {(inputs + 1) * kUnits, 4 * kUnits});
    add(scope + "/basic_lstm_cell/bias", {4 * kUnits});
  }

  void save(int step = 40) const {
    std::string text;
    for (const auto& [key, value] : hparams_) text += fmt::format(",\"{}\": {}", key, value);
    files_.write("runs/tf/hparams", "{" + text.substr(1) + "}");
    const fs::path prefix = files_ / fmt::format("runs/tf/translate.ckpt-{}", step);
    write_tensorflow_index(prefix, write_tensorflow_data(prefix, variables_, step));
  }

  Arguments import(const Arguments& flags = {}) const {
    return Arguments{"import", "--from", from_, "--output", model_} + flags;
  }

  void expect_refusal(const std::vector<std::string>& parts, const Arguments& flags = {},
                      int status = 1) const {
    expect_failure(run_baton(import(flags)), status, parts);
    EXPECT_FALSE(fs::exists(model_));
  }

  void expect_imported(const TensorflowVariables& variables) const {
    const Outcome scored = succeed({"translate", "--model", model_, "--device=cpu",
                                    "--score_targets", files_.write("given", "three one two\n")},
                                   "hai một ba ba\n");
    EXPECT_NEAR(std::stod(scored.out), TensorflowModel(variables).log_prob({4, 3, 5, 5}, {5, 3, 4}),
                1e-5);
  }

  TempDir files_;
  std::string from_ = files_ / "runs/tf";
  std::string model_ = files_ / "model";
  std::mt19937 random_{1};
  TensorflowVariables variables_;
  std::map<std::string, std::string> hparams_{{"src", R"("vi")"},
                                              {"tgt", R"("en")"},
                                              {"src_vocab_file", R"("data/vocab.vi")"},
                                              {"tgt_vocab_file", R"("data/vocab.en")"},
                                              {"num_units", "3"},
                                              {"num_encoder_layers", "2"},
                                              {"num_decoder_layers", "2"},
                                              {"encoder_type", R"("bi")"},
                                              {"attention", R"("scaled_luong")"},
                                              {"random_seed", "null"},
                                              {"best_bleu", "12.5"}};
};

TEST_F(Importing, GivesTheModelOfTheLatestCheckpoint) {
  const TensorflowVariables early = variables_;
  save(9);
  add(kSourceTable, {kWords, kUnits});
  save(40);
  const auto before = folder_state(from_);
  succeed(import());
  expect_imported(variables_);
  EXPECT_EQ(saved_steps(model_), std::vector<std::int64_t>{40});
  EXPECT_EQ(folder_state(from_), before);
  expect_failure(run_baton(import()), 2, {"--output", "in use"});

  for (const char* name : {"/translate.ckpt-9", "/translate.ckpt-9.index"}) {
    fs::remove_all(model_);
    succeed(import({"--from", from_ + name}));
    expect_imported(early);
  }
}

TEST_F(Importing, JoinsTheSlicesOfAnEmbedding) {
  variables_[kSourceTable].slices = 4;
  variables_[kTargetTable].slices = 2;
  save();
  succeed(import());
  expect_imported(variables_);
}

TEST_F(Importing, TakesFrozenVectorsFromTheirFile) {
  const TensorflowVariables whole = variables_;
  const std::vector<float>& table = whole.at(kSourceTable).values;
  std::string vectors;
  auto value = table.begin() + 3 * kUnits;
  for (const char* word : {"một", "hai", "ba"}) {
    vectors += fmt::format("{} {} {} {}\n", word, value[0], value[1], value[2]);
    value += kUnits;
  }
  files_.write("data/glove.vi", vectors);
  variables_.erase(kSourceTable);
  variables_["embeddings/encoder/pretrain_embeddings/emb_mat_var"] = {
      {3, kUnits}, {table.begin(), table.begin() + 3 * kUnits}};
  hparams_["src_embed_file"] = R"("/gone/glove.vi")";
  save();
  expect_refusal({"/gone/glove.vi", "--embed_prefix"});
  succeed(import({"--embed_prefix", files_ / "data/glove"}));
  expect_imported(whole);
}

TEST_F(Importing, KnowsTheNamesInDeepAndInSingleStacks) {
  variables_.clear();
  add("embeddings/embedding_share", {kWords, kUnits});
  for (const char* stack : {"fw/multi_rnn_cell/cell_0", "fw/multi_rnn_cell/cell_1",
                            "bw/multi_rnn_cell/cell_0", "bw/multi_rnn_cell/cell_1"}) {
    add_cell(kEncoder + std::string(stack), 1);
  }
  const std::string scope = kDecoder + std::string("attention");
  add_cell(scope, 2);
  add(scope + "/attention_layer/kernel", {3 * kUnits, kUnits});
  add(scope + "/bahdanau_attention/query_layer/kernel", {kUnits, kUnits});
  add(scope + "/bahdanau_attention/attention_v", {kUnits});
  add(kDecoder + std::string("memory_layer/kernel"), {2 * kUnits, kUnits});
  add(kDecoder + std::string("output_projection/kernel"), {kUnits, kWords});
  hparams_["num_encoder_layers"] = "4";
  hparams_["num_decoder_layers"] = "1";
  hparams_["attention"] = R"("bahdanau")";
  hparams_["share_vocab"] = "true";
  save();
  succeed(import());
  const store::Checkpoint imported = latest_checkpoint(model_);
  const auto& weights = imported.state.weights;
  const auto bias = std::ranges::find(weights, "encoder/backward2/bias", &HostTensor::name);
  ASSERT_NE(bias, weights.end());
  const auto& saved =
      variables_.at(kEncoder + std::string("bw/multi_rnn_cell/cell_1/basic_lstm_cell/bias"));
  EXPECT_EQ(bias->values[kUnits], saved.values[2 * kUnits]);
}

TEST_F(Importing, ReadsTheHparamsOfEarlyReleases) {
  hparams_.erase("num_encoder_layers");
  hparams_.erase("num_decoder_layers");
  hparams_.insert({{"num_layers", "2"},
                   {"start_decay_step", "8000"},
                   {"decay_scheme", R"("luong")"},
                   {"source_reverse", "false"},
                   {"bpe_delimiter", R"("@@")"}});
  save();
  EXPECT_THAT(succeed(import()).err, HasSubstr("decay_scheme"));
  expect_imported(variables_);
  EXPECT_EQ(*store::ModelFolder(model_).read_settings().find<std::string>("subword_option"), "bpe");
}

TEST_F(Importing, TakesACheckpointThatHasNoHparams) {
  for (const char* key : {"src", "tgt", "src_vocab_file", "tgt_vocab_file"}) hparams_.erase(key);
  save();
  fs::rename(from_ + "/hparams", files_ / "standard.json");
  expect_refusal({"no hparams file", "--hparams_path"});
  Arguments flags{"--hparams_path", files_ / "standard.json"};
  expect_refusal({"--src and --tgt"}, flags, 2);
  flags = flags + Arguments{"--src=vi", "--tgt=en"};
  expect_refusal({"--vocab_prefix"}, flags);
  succeed(import(flags + Arguments{"--vocab_prefix", files_ / "data/vocab"}));
  expect_imported(variables_);
}

TEST_F(Importing, GivesAModelThatResumesAndFineTunes) {
  const TensorflowVariables weights = variables_;
  for (const auto& [name, variable] : weights) {
    variables_[name + "/Adam"] = variable;
    variables_[name + "/Adam_1"] = {variable.shape, std::vector(variable.values.size(), 0.25F)};
  }
  add("beta1_power", {});
  hparams_["optimizer"] = R"("adam")";
  save();
  succeed(import());
  const parallel::Snapshot state = latest_checkpoint(model_).state;
  ASSERT_EQ(state.first_moments.size(), state.weights.size());
  for (std::size_t i = 0; i < state.weights.size(); ++i) {
    EXPECT_EQ(state.first_moments[i].values, state.weights[i].values);
    EXPECT_THAT(state.second_moments[i].values, ::testing::Each(0.25F));
  }
  EXPECT_EQ(state.updates, 40);

  files_.write("data/text.vi", "một hai\nba\n");
  files_.write("data/text.en", "one two\nthree\n");
  const Arguments train{
      "train",        "--device=cpu",      "--threads=1", "--train_prefix", files_ / "data/text",
      "--dev_prefix", files_ / "data/text"};
  succeed(train + Arguments{"--init_from", model_, "--out_dir", files_ / "tuned", "--src=vi",
                            "--tgt=en", "--num_train_steps=2"});
  EXPECT_NE(latest_checkpoint(files_ / "tuned").state.weights[0].values, state.weights[0].values);
  const Outcome resumed = succeed(train + Arguments{"--out_dir", model_, "--num_train_steps=42"});
  EXPECT_THAT(resumed.err, Not(HasSubstr("afresh")));
  EXPECT_EQ(saved_steps(model_), (std::vector<std::int64_t>{40, 42}));
}

TEST_F(Importing, RefusesModelsThatBatonLacks) {
  for (const auto& [key, value] : std::map<std::string, std::string>{
           {"unit_type", R"("nas")"}, {"source_reverse", "true"}, {"language_model", "true"}}) {
    hparams_[key] = value;
    save();
    expect_refusal({key, "hparams"});
    hparams_.erase(key);
  }
}

TEST_F(Importing, RefusesFilesThatDoNotBelongTogether) {
  const auto expect_mismatch = [&](const char* key, const char* value, const char* problem) {
    const std::string before = std::exchange(hparams_[key], value);
    save();
    expect_refusal({problem});
    hparams_[key] = before;
  };
  expect_mismatch("attention", R"("luong")", "no place for dynamic_seq2seq/decoder/attention/luo");
  expect_mismatch("attention", R"("bahdanau")", "no variable decoder/attention/bahdanau_attention");
  expect_mismatch("num_units", "4", "has the shape [6, 3], not [6, 4]");
  expect_mismatch("src_vocab_file", R"("gone/vocab.vi")", "cannot find gone/vocab.vi");
  files_.write("data/short.vi", "<unk>\n<s>\n</s>\nmột\n");
  expect_mismatch("src_vocab_file", R"("data/short.vi")", "has 6 words, but its vocabulary has 4");
  expect_refusal({"no TensorFlow checkpoint"}, {"--from", files_ / "data"});
  expect_refusal({"there is no folder"}, {"--from", files_ / "absent"});

  variables_[kTargetTable].values[4] = NAN;
  save();
  expect_refusal({kTargetTable, "diverged"});
}

TEST_F(Importing, RefusesADamagedCheckpoint) {
  const std::string index = "runs/tf/translate.ckpt-40.index";
  const std::string data = "runs/tf/translate.ckpt-40.data-00001-of-00002";
  const auto expect_damage = [&](const std::string& name, const auto& damage, const char* problem) {
    save();
    std::string bytes = read_file(files_ / name);
    damage(bytes);
    files_.write(name, bytes);
    expect_refusal({"translate.ckpt-40", "is damaged", problem});
  };
  const auto flip = [](std::string& bytes) { bytes[30] ^= 1; };
  const auto cut = [](std::string& bytes) { bytes.resize(bytes.size() - 1); };
  const auto enlarge_block = [](std::string& bytes) {
    bytes.replace(bytes.size() - 48, 8, std::string(8, '\xFF'));
  };
  expect_damage(data, flip, "checksum");
  expect_damage(data, cut, "truncated");
  expect_damage(index, flip, "checksum");
  expect_damage(index, cut, "truncated");
  expect_damage(index, enlarge_block, "footer");
  save();
  fs::remove(files_ / data);
  expect_refusal({"data-00001-of-00002 is missing"});
}

TEST_F(Importing, IsWhatTranslatingAdvises) {
  save();
  for (const char* name : {"", "/translate.ckpt-40", "/translate.ckpt-40.index"}) {
    expect_failure(run_baton({"translate", "--device=cpu", "--model", from_ + name}), 1,
                   {"tensorflow/nmt", "baton import --from"});
  }
}

/// Models that tensorflow/nmt trained, with its own results.
class RealCheckpoints : public ::testing::TestWithParam<const char*> {};

TEST_P(RealCheckpoints, GiveThePerplexityAndGreedyOutputOfTensorflow) {
  const fs::path root = external_data() / "tensorflow-nmt";
  if (external_data().empty() || !fs::exists(root)) GTEST_SKIP() << "needs BATON_TEST_DATA";
  const fs::path from = root / "m" / GetParam();
  const TempDir files;
  succeed({"import", "--from", from, "--output", files / "model"});

  const Arguments translate{"translate", "--model", files / "model", "--device=cpu", "--threads=1"};
  const std::string source = read_file(root / "d/test.vi");
  EXPECT_EQ(succeed(translate, source).out, read_file(from / "expected.greedy"));

  const fs::path references = root / "d/test.en";
  double log_prob = 0;
  for (const std::string& line :
       split_lines(succeed(translate + Arguments{"--score_targets", references}, source).out)) {
    log_prob += std::stod(line);
  }
  // A space or a newline follows each word, and each line has a </s>.
  const std::string text = read_file(references);
  const auto words = std::ranges::count(text, ' ') + 2 * std::ranges::count(text, '\n');
  EXPECT_NEAR(std::exp(-log_prob / static_cast<double>(words)),
              number_in(store::Record::read(from / "expected.json"), "test_ppl"), 1e-5);
}

INSTANTIATE_TEST_SUITE_P(Importing, RealCheckpoints,
                         ::testing::Values("plain", "bi-luong", "gnmt", "gru", "layer-norm"));

}  // namespace
}  // namespace baton::testing
