#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "parallel/planner/hardware/json_reader.h"
#include "src/store/model_folder.h"
#include "src/train/journal.h"
#include "src/train/progress_fields.h"
#include "src/train/schedule/divergence.h"
#include "tests/data/expect_error.h"
#include "tests/support/files.h"

namespace baton::store {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using testing::expect_error;
using testing::read_file;

class Checkpoints : public ::testing::Test {
 protected:
  Checkpoints() {
    state_.weights = {{"z/kernel", 2, 3, {1, -2, 3.5F, 1e-30F, 0, 6}}, {"a/bias", 1, 1, {7}}};
    state_.first_moments = {{"z/kernel", 2, 3, {1, 1, 1, 1, 1, 2}}, {"a/bias", 1, 1, {3}}};
    state_.second_moments = {{"z/kernel", 2, 3, {4, 4, 4, 4, 4, 5}}, {"a/bias", 1, 1, {6}}};
    state_.updates = 41;
    state_.loss_scale = 512;
    state_.updates_at_scale = 9;
    write_checkpoint(path_, state_, progress_, Tensors::kAll);
  }

  void save(std::int64_t step, int keep) {
    progress_.step = step;
    model_.write_checkpoint(state_, progress_, Tensors::kAll, keep);
  }

  Checkpoint read_altered(const std::string& bytes) const {
    fs::remove(folder_ / "altered.safetensors");  // Overwriting a file may wait for the disk.
    return read_checkpoint(folder_.write("altered.safetensors", bytes), Tensors::kWeights);
  }

  testing::TempDir folder_;
  ModelFolder model_{folder_.path()};
  fs::path path_ = folder_ / "one.safetensors";
  parallel::Snapshot state_;
  Progress progress_{42, {3, 17}, {2, 14, 80, 1, 0.1 + 0.2, 1e-7}, ~std::uint64_t{0}, 5, 6, 24.3};
};

TEST_F(Checkpoints, AMovingAverageStandsForTheWeights) {
  state_.averages = {{"z/kernel", 2, 3, {9, 9, 9, 9, 9, 9}}, {"a/bias", 1, 1, {8}}};
  progress_.plateau = {77, 3.25, 2, 1};
  write_checkpoint(path_, state_, progress_, Tensors::kAll);
  const Checkpoint all = read_checkpoint(path_, Tensors::kAll);
  EXPECT_EQ(all.progress, progress_);
  EXPECT_THAT(all.state.weights.at(1).values, ElementsAre(7));
  EXPECT_THAT(all.state.averages.at(1).values, ElementsAre(8));

  write_checkpoint(folder_ / "alone", state_, progress_, Tensors::kWeights);
  for (const Checkpoint& one : {read_checkpoint(path_, Tensors::kWeights),
                                read_checkpoint(folder_ / "alone", Tensors::kAll)}) {
    ASSERT_EQ(one.state.weights.size(), 2);
    EXPECT_EQ(one.state.weights[1].name, "a/bias");
    EXPECT_THAT(one.state.weights[1].values, ElementsAre(8));
    EXPECT_TRUE(one.state.averages.empty());
  }
}

TEST_F(Checkpoints, ComeBackExactly) {
  const Checkpoint back = read_checkpoint(path_, Tensors::kAll);
  EXPECT_EQ(back.progress, progress_);
  EXPECT_EQ(back.state.updates, 41);
  EXPECT_EQ(back.state.loss_scale, 512);
  EXPECT_EQ(back.state.updates_at_scale, 9);
  ASSERT_EQ(back.state.weights.size(), 2);
  EXPECT_EQ(back.state.weights[0].name, "z/kernel");
  EXPECT_EQ(back.state.weights[0].cols, 3);
  EXPECT_EQ(back.state.weights[0].values, state_.weights[0].values);
  EXPECT_EQ(back.state.first_moments.at(1).name, "a/bias");
  EXPECT_THAT(back.state.first_moments.at(1).values, ElementsAre(3));
  EXPECT_THAT(back.state.second_moments.at(1).values, ElementsAre(6));

  EXPECT_TRUE(read_checkpoint(path_, Tensors::kWeights).state.first_moments.empty());
  EXPECT_TRUE(read_checkpoint(path_, Tensors::kNone).state.weights.empty());
}

TEST_F(Checkpoints, ShowEveryTruncationAndEveryAlteredByte) {
  const std::string bytes = read_file(path_);
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    SCOPED_TRACE(i);
    expect_error<DamagedCheckpoint>([&] { read_altered(bytes.substr(0, i)); },
                                    {"altered.safetensors", "truncated"});
    std::string altered = bytes;
    altered[i] ^= 1;
    expect_error<DamagedCheckpoint>([&] { read_altered(altered); }, {"altered.safetensors"});
  }
  expect_error<DamagedCheckpoint>([&] { read_altered(bytes + "x"); }, {"after its last tensor"});
}

TEST_F(Checkpoints, WithScrambledHeadersAreRefused) {
  const std::string bytes = read_file(path_);
  const std::string_view pieces = "0199-.e\"{}[]:,\\";
  std::mt19937 random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    std::string altered = bytes;
    for (unsigned left = 1 + random() % 4; left > 0; --left) {
      altered[random() % altered.size()] = pieces[random() % pieces.size()];
    }
    if (altered != bytes) expect_error([&] { read_altered(altered); }, {"altered.safetensors"});
  }
}

TEST_F(Checkpoints, OfANewerFormatAreRefusedAndNotSkipped) {
  save(10, 0);
  std::string bytes = read_file(path_);
  const std::string version = R"("format_version":")";
  bytes[bytes.find(version) + version.size()] = '3';
  folder_.write("translate.ckpt-20.safetensors", bytes);
  expect_error([&] { model_.read_latest(Tensors::kAll); }, {"ckpt-20", "version 3", "newer"});

  folder_.write("baton.json", R"({"format_version": 3})");
  expect_error([&] { model_.read_settings(); }, {"baton.json", "version 3"});
}

TEST_F(Checkpoints, AreKeptUpToALimit) {
  folder_.write("translate.ckpt-7-notes.safetensors", "not ours");
  for (const int step : {8, 9, 10, 100}) save(step, 3);
  EXPECT_THAT(model_.steps(), ElementsAre(9, 10, 100));
  save(101, 0);
  EXPECT_THAT(model_.steps(), ElementsAre(9, 10, 100, 101));
  save(50, 1);
  EXPECT_THAT(model_.steps(), ElementsAre(50));
  EXPECT_TRUE(fs::exists(folder_ / "translate.ckpt-7-notes.safetensors"));
  EXPECT_EQ(read_named_checkpoint(folder_ / "translate.ckpt-50", Tensors::kNone).path,
            model_.checkpoint_path(50));
}

TEST(Files, AreReplacedWholeOrNotAtAll) {
  const testing::TempDir folder;
  const fs::path path = folder.write("file", "old");
  const auto fail_halfway = [](File& file) {
    file.write("half");
    throw std::runtime_error("interrupted");
  };
  EXPECT_THROW(replace_file(path, fail_halfway), std::runtime_error);
  EXPECT_EQ(read_file(path), "old");
  EXPECT_FALSE(fs::exists(folder / "file.tmp"));
  replace_file(path, "new");
  EXPECT_EQ(read_file(path), "new");
  expect_error<std::system_error>([&] { replace_file(folder / "absent/file", "x"); },
                                  {"absent/file", "No such file"});
}

TEST(Records, KeepOrderTypesAndDigits) {
  const Record record{{"z", 0.1 + 0.2},
                      {"a", std::int64_t{1} << 60},
                      {"text", std::string("\"[[một\\")},
                      {"list", std::vector<std::string>{"x", "y"}},
                      {"nested", NestedJson{R"({"k":[1]})"}},
                      {"none", Value()}};
  EXPECT_TRUE(Record::parse(record.pretty(), "text").entries() == record.entries());
  EXPECT_EQ((Record{{"x", std::nan("")}}).line(), "{\"x\":null}\n");
  EXPECT_TRUE(within_json_limits("[\"\\\"" + std::string(100, '[') + "\"]"));
  EXPECT_FALSE(within_json_limits(std::string(kMaxJsonDepth + 1, '[')));
}

TEST(Records, TakeACountHoweverItIsWritten) {
  const Record record =
      Record::parse(R"({"a": 28, "b": 28.0, "c": 2.8e1, "d": 28.5, "e": 1e30})", "");
  for (const char* key : {"a", "b", "c"}) EXPECT_EQ(record.count(key), 28);
  for (const char* key : {"d", "e", "absent"}) EXPECT_EQ(record.count(key), std::nullopt);

  const nlohmann::json parsed = parallel::JsonReader::parse(record.line());
  const parallel::JsonReader reader(parsed);
  EXPECT_EQ(reader["b"].count(1, 100), 28);
  EXPECT_THROW(reader["d"].count(1, 100), std::invalid_argument);

  const testing::TempDir folder;
  folder.write("baton.json", R"({"format_version": 1.0})");
  EXPECT_EQ(ModelFolder(folder.path()).read_settings().count("format_version"), 1);
}

TEST(Progress, CrossesRanksWithEveryDigit) {
  const Progress progress{.step = 1,
                          .position = {2, 3},
                          .period = {4, 5, 6, 7, 0.1 + 0.2, HUGE_VAL},
                          .vocabularies = ~std::uint64_t{0},
                          .corpus = 8,
                          .dev_set = 9,
                          .score = -1e-300,
                          .plateau = {10, 1.0 / 3, 11, 12}};
  const std::string text = parallel::encode(progress);
  EXPECT_EQ(parallel::decode<Progress>(text), progress);
  for (const std::string& other : {std::string(), text.substr(2), text + "1 ", "x" + text}) {
    EXPECT_THROW(parallel::decode<Progress>(other), std::runtime_error);
  }
}

TEST(Journals, DropWhatWillBeMadeAgain) {
  const testing::TempDir folder;
  const fs::path path =
      folder.write("j.jsonl", "{\"step\":1}\n{\"ste\n{\"step\":2}\n{\"step\":3}\n{\"step\":1");
  train::Journal(path, 2).append({{"step", std::int64_t{4}}});
  EXPECT_EQ(read_file(path), "{\"step\":1}\n{\"step\":2}\n{\"step\":4}\n");
}

TEST(Divergence, ShowsInPerplexitySkipsOrWeights) {
  using train::Diverged;
  EXPECT_NO_THROW(train::check_perplexity(1e19, "dev", 1));
  EXPECT_THROW(train::check_perplexity(1e21, "dev", 1), Diverged);
  EXPECT_THROW(train::check_perplexity(std::nan(""), "dev", 1), Diverged);
  // It takes 24 overflows to bring the largest loss scale down to one.
  EXPECT_NO_THROW(train::check_skipped({.skipped = 90, .skipped_in_a_row = 24}, 100));
  EXPECT_THROW(train::check_skipped({.skipped_in_a_row = 30}, 100), Diverged);
  expect_error<Diverged>(
      [] {
        train::check_weights({{{"w", 1, 2, {0, INFINITY}}}}, 5);
      },
      {"w is not finite"});
}

}  // namespace
}  // namespace baton::store
