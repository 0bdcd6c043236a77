#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <string>
#include <vector>

#include "layers/backend/cpu/gemm/multipliers.h"
#include "layers/backend/int8.h"
#include "tests/layers/reference/reference_device.h"
#include "tests/src/program/runs.h"

namespace baton::testing {
namespace {

namespace fs = std::filesystem;
using store::Precision;
using store::Tensors;

class Exporting : public ::testing::Test {
 protected:
  void train(const Arguments& flags = {}) const {
    succeed(task_.train("model") +
            Arguments{"--num_train_steps=3", "--optimizer=adam", "--init_weight=0.5"} + flags);
  }

  Arguments command(const std::string& precision) const {
    return {"export",  "--model",  task_.path("model"),  "--precision",
            precision, "--output", task_.path(precision)};
  }

  Arguments scoring(const std::string& name) const {
    return {"translate",   "--model",         task_.path(name),     "--device=cpu",
            "--threads=1", "--score_targets", task_.path("test.en")};
  }

  std::vector<double> scores(const Arguments& arguments) const {
    std::vector<double> numbers;
    for (const std::string& line : split_lines(succeed(arguments, task_.read("test.vi")).out)) {
      numbers.push_back(std::stod(line));
    }
    return numbers;
  }

  /// The largest relative difference in the log-probability of a test sentence.
  double error_of(const Arguments& arguments, const std::vector<double>& exact) const {
    const std::vector<double> rounded = scores(arguments);
    double worst = 0;
    for (std::size_t i = 0; i < exact.size(); ++i) {
      worst = std::max(worst, std::abs(rounded.at(i) / exact[i] - 1));
    }
    return worst;
  }

  std::string file_of(const std::string& name) const {
    return read_file(store::ModelFolder(task_.path(name)).checkpoint_path(3));
  }

  ToyTask task_;
};

TEST_F(Exporting, KeepsWhatTranslatingNeedsInEachPrecision) {
  train({"--num_units=64", "--moving_average=0.9"});
  const auto before = folder_state(task_.path("model"));
  for (const char* precision : {"fp32", "bf16", "int8"}) succeed(command(precision));
  EXPECT_EQ(folder_state(task_.path("model")), before);
  EXPECT_EQ(std::distance(fs::directory_iterator(task_.path("int8")), {}), 4);

  const std::vector<double> exact = scores(scoring("model"));
  EXPECT_EQ(scores(scoring("fp32")), exact);
  for (const char* precision : {"bf16", "int8"}) {
    const double error = error_of(scoring(precision), exact);
    EXPECT_GT(error, 0) << precision;
    EXPECT_LT(error, 0.02) << precision;
    EXPECT_THAT(file_of(precision), HasSubstr(R"("format_version":"2")"));
  }
  EXPECT_THAT(file_of("fp32"), HasSubstr(R"("format_version":"1")"));
  EXPECT_LT(file_of("bf16").size(), file_of("fp32").size() * 55 / 100);
  EXPECT_LT(file_of("int8").size(), file_of("fp32").size() * 30 / 100);
}

TEST_F(Exporting, GivesInt8ProductsToEveryFamily) {
  if (!cpu::chosen_multiplier().int8) GTEST_SKIP() << "there is no int8 kernel";
  for (const Arguments& family :
       {Arguments{"--attention=", "--encoder_type=uni"},
        Arguments{"--attention=scaled_luong", "--encoder_type=bi", "--tie_embeddings"},
        Arguments{"--attention=normed_bahdanau", "--encoder_type=gnmt", "--num_layers=3",
                  "--residual", "--attention_architecture=gnmt_v2"}}) {
    SCOPED_TRACE(family[0]);
    for (const char* name : {"model", "int8"}) fs::remove_all(task_.path(name));
    train(family);
    succeed(command("int8"));
    const std::vector<double> widened = scores(scoring("int8") + Arguments{"--precision=fp32"});
    const double error = error_of(scoring("int8"), widened);
    EXPECT_GT(error, 0);
    EXPECT_LT(error, 0.02);
    const Outcome beam =
        succeed({"translate", "--device=cpu", "--threads=1", "--model", task_.path("model"),
                 "--ensemble", task_.path("int8"), "--beam_width=3"},
                task_.read("test.vi"));
    EXPECT_THAT(beam.err, HasSubstr("products are in int8"));
    EXPECT_EQ(split_lines(beam.out).size(), widened.size());
  }
}

TEST_F(Exporting, GivesAModelFromWhichTrainingStartsAfresh) {
  train();
  succeed(command("int8"));
  const Outcome resumed =
      succeed(task_.train("int8") + Arguments{"--num_train_steps=5", "--optimizer=adam"});
  EXPECT_THAT(resumed.err, HasSubstr("no state for Adam"));
  EXPECT_EQ(saved_steps(task_.path("int8")), (std::vector<std::int64_t>{3, 5}));
  EXPECT_EQ(latest_checkpoint(task_.path("int8")).precision, Precision::kFp32);
}

TEST_F(Exporting, RefusesWhatItCannotDo) {
  expect_failure(run_baton({"export", "--output", task_.path("x")}), 2, {"--model"});
  expect_failure(run_baton(command("int4")), 2, {"--precision", "int8"});
  expect_failure(run_baton(command("int8")), 1, {"no model folder"});
  train();
  expect_failure(run_baton(command("int8") + Arguments{"--output", task_.path("model")}), 2,
                 {"in use"});
  store::Loaded broken = store::read_named_checkpoint(task_.path("model"), Tensors::kWeights);
  broken.checkpoint.state.weights[0].values[0] = INFINITY;
  store::write_checkpoint(broken.path, broken.checkpoint.state, broken.checkpoint.progress,
                          Tensors::kWeights);
  expect_failure(run_baton(command("int8") + Arguments{"--model", broken.path}), 1, {"not finite"});
  EXPECT_FALSE(fs::exists(task_.path("int8")));
}

TEST(NarrowCheckpoints, RoundMatricesAndKeepVectors) {
  const TempDir files;
  const parallel::Snapshot state{
      .weights = {{"matrix", 3, 3, {254, -100.6F, 0.9F, 0, 0, 0, 1, 127, -2.01F}},
                  {"vector", 1, 2, {0.123456F, 1000}}}};
  const auto round_trip = [&](Precision precision) {
    store::write_checkpoint(files / "file", state, {}, Tensors::kWeights, precision);
    const store::Checkpoint read = store::read_checkpoint(files / "file", Tensors::kAll);
    const auto values = [&](const char* name) {
      return std::ranges::find(read.state.weights, name, &HostTensor::name)->values;
    };
    EXPECT_EQ(read.precision, precision);
    EXPECT_EQ(read.state.weights.size(), 2);
    EXPECT_EQ(values("vector"), state.weights[1].values);
    return values("matrix");
  };
  EXPECT_THAT(round_trip(Precision::kBf16),
              ::testing::ElementsAre(254, -100.5, 0.8984375, 0, 0, 0, 1, 127, -2.015625));
  EXPECT_THAT(round_trip(Precision::kInt8),
              ::testing::ElementsAre(254, -100, 0, 0, 0, 0, 1, 127, -2));

  const std::string sound = read_file(files / "file");
  for (std::size_t at = 0; at < sound.size(); ++at) {
    std::string damaged = sound;
    damaged[at] ^= 1;
    EXPECT_THROW(store::read_checkpoint(files.write("file", damaged), Tensors::kWeights),
                 data::InputError)
        << at;
  }
}

TEST(Int8Weights, AreDeclinedByOtherDevicesThanTheCpu) {
  std::vector<float> weights(16, 1);
  EXPECT_EQ(multiply_in_int8(*reference::make_device(),
                             Tensor::dense(weights.data(), DType::kF32, 4, 4), 4),
            nullptr);
}

}  // namespace
}  // namespace baton::testing
