#include "tests/support/toy_task.h"

#include <array>
#include <random>

namespace baton::testing {
namespace {

using Digits = std::array<const char*, 10>;

constexpr Digits kVietnamese = {"không", "một", "hai", "ba",  "bốn",
                                "năm",   "sáu", "bảy", "tám", "chín"};
constexpr Digits kEnglish = {"zero", "one", "two",   "three", "four",
                             "five", "six", "seven", "eight", "nine"};

std::string vocabulary(const Digits& digits) {
  std::string text = "<unk>\n<s>\n</s>\n";
  for (const char* word : digits) text.append(word).append("\n");
  return text;
}

void write_pairs(const TempDir& files, const std::string& name, int count, std::mt19937& random) {
  std::string sources;
  std::string targets;
  for (int i = 0; i < count; ++i) {
    std::string target;
    for (unsigned left = 1 + random() % 8; left > 0; --left) {
      const unsigned digit = random() % kEnglish.size();
      sources.append(kVietnamese[digit]).append(left > 1 ? " " : "\n");
      target.insert(0, std::string(kEnglish[digit]).append(target.empty() ? "\n" : " "));
    }
    targets += target;
  }
  files.write(name + ".vi", sources);
  files.write(name + ".en", targets);
}

}  // namespace

ToyTask::ToyTask(int training_pairs, int held_out_pairs) {
  files_.write("vocab.vi", vocabulary(kVietnamese));
  files_.write("vocab.en", vocabulary(kEnglish));
  std::mt19937 random(7);
  write_pairs(files_, "train", training_pairs, random);
  write_pairs(files_, "dev", held_out_pairs, random);
  write_pairs(files_, "test", held_out_pairs, random);
}

Arguments ToyTask::data_flags() const {
  return {"--src=vi",
          "--tgt=en",
          "--vocab_prefix=" + path("vocab"),
          "--train_prefix=" + path("train"),
          "--dev_prefix=" + path("dev"),
          "--test_prefix=" + path("test")};
}

Arguments ToyTask::train(const std::string& out_dir) const {
  return Arguments{"train", "--out_dir=" + path(out_dir)} + data_flags() +
         Arguments{"--num_units=16",      "--batch_size=7",  "--num_train_steps=20",
                   "--steps_per_stats=1", "--random_seed=3", "--device=cpu",
                   "--threads=1"};
}

}  // namespace baton::testing
