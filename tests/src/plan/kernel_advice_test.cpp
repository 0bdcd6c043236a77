// What a run says when it misses the fused kernels, on modelled cards.

#include <gmock/gmock.h>

#include <string>

#include "src/plan/forecast.h"
#include "tests/src/plan/plan_settings.h"
#include "tests/support/program.h"

namespace baton::testing {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

/// Sentences are short, since their length only costs time here.
std::string advice(const std::string& preset, const std::string& card, const Arguments& more = {}) {
  const Arguments flags = {"--preset", preset, "--cluster=1x" + card, "--src_len=4", "--tgt_len=4"};
  return plan::forecast(plan::Task(settings_of(flags + more))).kernel_advice;
}

TEST(KernelAdvice, IsSilentIfNothingIsMissedOrCudnnIsAskedFor) {
  EXPECT_EQ(advice("tutorial", "h100"), "");
  EXPECT_EQ(advice("iwslt15", "h100"), "");
  EXPECT_EQ(advice("gnmt", "h100"), "");
  for (const char* card : {"3090", "4090", "a100", "5090", "b200"}) {
    EXPECT_EQ(advice("iwslt15", card), "") << card;
  }
  for (const char* flag : {"--attention=bahdanau", "--num_decoder_layers=3", "--residual",
                           "--unit_type=gru", "--recurrent_dropout=0.1", "--attention_heads=4"}) {
    EXPECT_EQ(advice("iwslt15", "h100", {flag}), "") << flag;
  }
  EXPECT_EQ(advice("iwslt15", "h100", {"--num_units=500"}), "") << "it is padded";
  EXPECT_EQ(advice("iwslt15", "h100", {"--num_units=576", "--lstm_kernels=cudnn"}), "");
}

TEST(KernelAdvice, NamesTheNearestWidthThatThisCardFuses) {
  EXPECT_EQ(advice("iwslt15", "h100", {"--num_units=576"}),
            "this run misses the fused kernels for the attention loop. With --num_units=512 it "
            "would have them.");
  EXPECT_THAT(advice("tutorial", "h100", {"--num_units=1088"}),
              EndsWith("for the recurrent layers. With --num_units=1024 it would have them."));
  EXPECT_THAT(advice("gnmt", "a100"), HasSubstr("--num_units=832 it"));
}

TEST(KernelAdvice, NamesOnlyTheFlagsThatMatter) {
  const auto with = [](const Arguments& flags) {
    return advice("iwslt15", "h100", flags + Arguments{"--dropout=0.3", "--share_vocab"});
  };
  EXPECT_THAT(with({"--num_decoder_layers=5"}), HasSubstr("With --num_decoder_layers=2 it"));
  EXPECT_THAT(with({"--attention_heads=16"}), HasSubstr("With --attention_heads=1 it"));
  EXPECT_THAT(with({"--num_units=500", "--pad_units=false"}),
              HasSubstr("With --pad_units=true it"));
  EXPECT_THAT(with({"--precision=tf32"}),
              EndsWith("and the attention loop. With --precision=bf16 it would have them."));
  EXPECT_THAT(with({"--num_units=576", "--residual", "--attention_heads=16"}),
              HasSubstr("With --num_units=512 --attention_heads=1 it"));
  EXPECT_THAT(advice("tutorial", "h100", {"--label_smoothing=0.1"}),
              EndsWith("for the softmax. With --label_smoothing=0 it would have them."));
}

TEST(KernelAdvice, SettlesForTheLayersIfTheLoopIsFarAway) {
  EXPECT_THAT(advice("gnmt", "h100", {"--num_units=1100"}),
              EndsWith("With --num_units=1024 it would have those for the recurrent layers."));
  EXPECT_THAT(advice("iwslt15", "h100", {"--num_units=1024"}),
              EndsWith("for the attention loop. No near setting has them on this card."));
}

TEST(KernelAdvice, BlamesTheCardOnlyIfAnotherWouldDo) {
  for (const char* card : {"1080ti", "v100", "t4"}) {
    EXPECT_THAT(advice("iwslt15", card), EndsWith("on this card. A whole H100 has them.")) << card;
  }
  EXPECT_EQ(advice("iwslt15", "h100", {"--gpu_limits=t4"}), advice("iwslt15", "t4"));
  EXPECT_THAT(advice("iwslt15", "t4", {"--num_units=1088"}),
              AllOf(HasSubstr("No near setting"), Not(HasSubstr("H100"))));
}

TEST(KernelAdvice, IsPartOfAPlanButNotOfARunOnTheCpu) {
  const Arguments plan = {"plan", "--cluster=1xa100", "--num_units=1088"};
  EXPECT_THAT(run_baton(plan).out, HasSubstr("Kernels: this run misses"));
  EXPECT_THAT(run_baton(plan + Arguments{"--json"}).out, HasSubstr(R"("kernel_advice":"this run)"));
  const Outcome cpu = run_baton({"bench", "--device=cpu", "--num_units=12", "--batch_size=2",
                                 "--src_vocab_size=20", "--tgt_vocab_size=20", "--rounds=1"});
  EXPECT_THAT(cpu.err, AllOf(HasSubstr("Plan:"), Not(HasSubstr("fused"))));
}

}  // namespace
}  // namespace baton::testing
