#include <gmock/gmock.h>

#include <array>
#include <set>

#include "data/text/text.h"
#include "src/base/console.h"
#include "src/cli/flags.h"
#include "src/train/schedule/learning_rate.h"
#include "tests/data/expect_error.h"
#include "tests/support/program.h"

namespace baton::settings {
namespace {

using testing::Arguments;
using testing::expect_error;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

Request request(const Arguments& flags, Command command = kTrain) {
  return {command, cli::parse_flags(command, flags)};
}

Settings resolve(const Arguments& flags) {
  return request(flags).resolve();
}

/// As a command sees them after an earlier one has saved its settings.
Settings resume(const Arguments& earlier, const Arguments& flags) {
  const std::string file = saved_settings(resolve(earlier)).pretty();
  return request(flags).resolve(store::Record::parse(file, "saved"), "model/baton.json");
}

decode::SearchOptions search(const Settings& settings) {
  return search_options(settings, DeviceKind::kCpu);
}

void expect_refusal(const Arguments& flags, std::initializer_list<std::string> parts) {
  expect_error<std::invalid_argument>([&] { search(resolve(flags)); }, parts);
}

TEST(Flags, TakeEverySpelling) {
  const Settings settings = resolve(
      {"--num-units", "64", "--batch_size=5", "--residual", "--share_vocab=True",
       "--pass-hidden_state", "false", "--forget_bias", "-0.5", "--attention=", "--out_dir",
       "a b/mô hình", "--sos=a=b", "--metrics=bleu,rouge", "--batch_size=6", "--avg_ckpts"});
  EXPECT_EQ(settings.num_units, 64);
  EXPECT_EQ(settings.batch_size, 6);
  EXPECT_TRUE(settings.residual && settings.share_vocab && settings.avg_ckpts);
  EXPECT_FALSE(settings.pass_hidden_state);
  EXPECT_EQ(settings.forget_bias, -0.5);
  EXPECT_EQ(settings.attention, "");
  EXPECT_EQ(settings.out_dir, "a b/mô hình");
  EXPECT_EQ(settings.sos, "a=b");
  EXPECT_EQ(settings.metrics, (Arguments{"bleu", "rouge"}));
  EXPECT_EQ(resolve({"--attention=luong", "--attention", ""}).attention, "");
}

TEST(Flags, RefuseWhatIsNotUnderstood) {
  expect_refusal({"--num_unit=8"}, {"--num_unit;", "did you mean --num_units?"});
  expect_refusal({"--atention", "luong"}, {"--atention", "--attention?"});
  expect_refusal({"--beam=4"}, {"unknown flag --beam", "--beam_width"});
  expect_refusal({"--start_decay_step=8000"}, {"retired", "--decay_scheme"});
  expect_refusal({"--ref=x"}, {"baton score"});
  expect_refusal({"--pretrained_src"}, {"unknown flag"});
  expect_refusal({"--residual=1"}, {"--residual", "true or false"});
  expect_refusal({"--residual", "yes"}, {"--residual", "'yes'"});
  expect_refusal({"--num_units=12x"}, {"--num_units", "whole number", "'12x'"});
  expect_refusal({"--num_units=0"}, {"--num_units", "from 1"});
  expect_refusal({"--batch_size=99999999999999999999"}, {"--batch_size"});
  expect_refusal({"--dropout=1"}, {"--dropout"});
  expect_refusal({"--learning_rate=nan"}, {"--learning_rate"});
  expect_refusal({"--attention=dot"}, {"--attention", "scaled_luong", "'dot'"});
  expect_refusal({"--out_dir", "--src=vi"}, {"--out_dir needs a value"});
  expect_refusal({"--out_dir"}, {"--out_dir needs a value"});
  expect_refusal({"--src=vi", "en"}, {"unexpected argument 'en'"});
  expect_refusal({"-x"}, {"'-x'"});
}

TEST(Flags, AreSuggestedOnlyIfTheyAreNear) {
  for (const char* name : {"input", "outfile", "epochs", "verbose", "language"}) {
    EXPECT_THAT(hint_for(name, kScore | kBench), ::testing::Not(HasSubstr("did you mean"))) << name;
  }
  EXPECT_EQ(nearest("input", std::array<std::string_view, 1>{"num_translations_per_input"}), "");
  EXPECT_THAT(hint_for("beam_size", kTranslate), HasSubstr("--beam_width?"));
  EXPECT_THAT(hint_for("num_steps", kTrain), HasSubstr("--num_train_steps?"));
  EXPECT_THAT(hint_for("outdir", kTrain), HasSubstr("--out_dir?"));
}

TEST(Flags, ThatAreRepeatedAddUpOrSayWhatIsLost) {
  std::vector<std::string> said;
  const report::Redirect redirect(
      report::Redirect::Scope::kThread,
      [&](report::Severity /*severity*/, std::string_view line) { said.emplace_back(line); });
  const Settings settings =
      resolve({"--metrics=chrf,bleu", "--metrics=rouge", "--metrics=chrf", "--inference_list=3",
               "--inference_list=1,2", "--tsv_columns=1,2", "--tsv_columns=2,1", "--ensemble=a",
               "--ensemble=", "--ensemble=b", "--ensemble=c", "--dropout=0.1", "--dropout=0.3",
               "--optimizer=adam", "--optimizer=sgd", "--src=vi", "--src=vi"});
  EXPECT_EQ(settings.metrics, (Arguments{"chrf", "bleu", "rouge"}));
  EXPECT_EQ(settings.inference_list, (Arguments{"3", "1", "2"}));
  EXPECT_EQ(settings.tsv_columns, (Arguments{"2", "1"}));
  EXPECT_EQ(settings.ensemble, (Arguments{"b", "c"}));
  EXPECT_EQ(settings.dropout, 0.3);
  EXPECT_THAT(said, IsEmpty());

  EXPECT_EQ(resolve({"--out_dir=a", "--out_dir=b"}).out_dir, "b");
  EXPECT_THAT(said,
              ::testing::ElementsAre("--out_dir takes one value, so 'b' is used and 'a' is not"));
}

TEST(Flags, IncludeAllOfTensorflowNmt) {
  const auto names = data::split_tokens(
      "src tgt train_prefix dev_prefix test_prefix out_dir src_max_len tgt_max_len num_buckets "
      "max_train vocab_prefix share_vocab subword_option embed_prefix sos eos check_special_token "
      "use_char_encode num_units num_layers num_encoder_layers num_decoder_layers encoder_type "
      "residual dropout unit_type forget_bias init_op init_weight time_major "
      "num_embeddings_partitions language_model attention attention_architecture output_attention "
      "pass_hidden_state optimizer learning_rate num_train_steps batch_size decay_scheme "
      "max_gradient_norm warmup_steps warmup_scheme num_sampled_softmax "
      "colocate_gradients_with_ops hparams_path num_gpus steps_per_stats steps_per_external_eval "
      "metrics random_seed num_keep_ckpts avg_ckpts override_loaded_hparams log_device_placement "
      "scope num_inter_threads num_intra_threads inference_input_file inference_output_file "
      "inference_ref_file ckpt infer_mode beam_width length_penalty_weight "
      "num_translations_per_input infer_batch_size src_max_len_infer tgt_max_len_infer "
      "coverage_penalty_weight sampling_temperature inference_list jobid num_workers");
  ASSERT_EQ(names.size(), 75);
  const std::string help = cli::describe_flags(kTrain);
  for (const std::string_view name : names) {
    EXPECT_NE(find_option(name, kTrain), nullptr) << name;
    EXPECT_THAT(help, HasSubstr("  --" + std::string(name)));
  }
}

TEST(Flags, AreDeclaredOnceForEachCommand) {
  for (const Command command : {kTrain, kTranslate, kScore, kBench}) {
    std::set<std::string_view> names;
    for (const Option& option : all_options()) {
      if ((option.commands & command) == 0) continue;
      EXPECT_TRUE(names.insert(option.name).second) << option.name;
    }
  }
  EXPECT_EQ(resolve({}).metrics, Arguments{"bleu"});
  const Settings scoring = request({"--ref=a,b", "--ref", "c"}, kScore).resolve();
  EXPECT_EQ(scoring.metrics, (Arguments{"bleu", "chrf"}));
  EXPECT_EQ(scoring.ref, (Arguments{"a,b", "c"}));
}

TEST(Flags, ThatBatonLacksAreNotedOrRefused) {
  EXPECT_THAT(notices(resolve({"--unit_type=lstm", "--num_workers=1"})), IsEmpty());
  EXPECT_THAT(notices(resolve({"--time_major=false"})),
              ::testing::ElementsAre(HasSubstr("--time_major has no effect")));
  expect_refusal({"--unit_type=nas"}, {"--unit_type", "nas"});
  expect_refusal({"--num_sampled_softmax=512"}, {"--num_sampled_softmax"});
  expect_refusal({"--language_model"}, {"--language_model"});
  expect_refusal({"--num_workers=4"}, {"--num_workers"});
}

class Hparams : public ::testing::Test {
 protected:
  std::string flag(std::string_view json, std::string_view name = "h.json") const {
    return "--hparams_path=" + folder_.write(name, json).string();
  }

 private:
  testing::TempDir folder_;
};

TEST_F(Hparams, OfTensorflowNmtLoadAndMatchThePreset) {
  const Settings settings = resolve({flag(R"({
    "attention": "scaled_luong", "attention_architecture": "standard", "batch_size": 128,
    "colocate_gradients_with_ops": true, "dropout": 0.2, "encoder_type": "bi", "eos": "</s>",
    "forget_bias": 1.0, "infer_batch_size": 32, "init_weight": 0.1, "learning_rate": 1.0,
    "max_gradient_norm": 5.0, "metrics": ["bleu"], "num_buckets": 5, "num_encoder_layers": 2,
    "num_decoder_layers": 2, "num_train_steps": 12000, "decay_scheme": "luong234",
    "num_units": 512, "optimizer": "sgd", "residual": false, "share_vocab": false,
    "subword_option": "", "sos": "<s>", "src_max_len": 50, "src_max_len_infer": null,
    "steps_per_external_eval": null, "steps_per_stats": 100, "tgt_max_len": 50,
    "tgt_max_len_infer": null, "time_major": true, "unit_type": "lstm", "beam_width": 10,
    "best_bleu": 24.1, "epoch_step": 7, "src_vocab_file": "v", "src_vocab_size": 7709})")});
  EXPECT_EQ(search(settings).beam_width, 10);
  EXPECT_EQ(saved_settings(settings).pretty(),
            saved_settings(resolve({"--preset=iwslt15", "--infer_batch_size=32"})).pretty());
}

TEST_F(Hparams, OfTheOwnCorpusRecipeMatchThePreset) {
  const std::string file = BATON_SRC_TESTS_DIR "/../../recipes/own-corpus/hparams.json";
  EXPECT_EQ(saved_settings(resolve({"--hparams_path=" + file})).pretty(),
            saved_settings(resolve({"--preset=own-corpus"})).pretty());
}

TEST_F(Hparams, LoseToFlagsAndBeatPresetsAndSavedSettings) {
  const Settings settings = resume(
      {"--preset=iwslt15", "--num_train_steps=1", "--beam_width=1",
       "--decay_scheme=", "--batch_size=9"},
      {"--preset=iwslt15", flag(R"({"num_train_steps": 3, "beam_width": 3})"), "--beam_width=4"});
  EXPECT_EQ(settings.beam_width, 4);
  EXPECT_EQ(settings.num_train_steps, 3);
  EXPECT_EQ(settings.decay_scheme, "luong234");
  EXPECT_EQ(settings.batch_size, 9);
  EXPECT_EQ(resolve({flag(R"({"num_encoder_layers": 2})"), "--num_layers=4"}).num_encoder_layers,
            4);
  EXPECT_EQ(resolve({"--num_encoder_layers=6", "--num_layers=4"}).num_encoder_layers, 6);
}

TEST_F(Hparams, TakeNullAsTensorflowNmtDoes) {
  const Settings settings =
      resume({"--random_seed=8"}, {flag(R"({"random_seed": null, "src_max_len": null})")});
  EXPECT_EQ(settings.random_seed, 8);
  EXPECT_EQ(settings.src_max_len, 0);
}

TEST_F(Hparams, ThatAreWrongNameTheFileAndTheKey) {
  expect_refusal({flag(R"({"num_unitz": 8})")}, {"h.json", "num_unitz", "--num_units"});
  expect_refusal({flag(R"({"num_units": 1.5})")}, {"num_units in ", "h.json", "whole number"});
  expect_refusal({flag(R"({"out_dir": {"a": 1}})")}, {"out_dir in ", "plain value"});
  expect_error([&] { resolve({"--hparams_path=absent.json"}); }, {"absent.json"});
  expect_error([&] { resolve({flag("{\n\"a\": }")}); }, {"h.json", "line 2"});
  expect_error([&] { resolve({flag("[]")}); }, {"h.json", "not a JSON object"});
  expect_error([&] { resolve({flag(std::string(100000, '['))}); }, {"h.json", "nesting"});
  expect_error([&] { resolve({flag(std::string(store::kMaxJsonBytes + 1, '\n'))}); }, {"h.json"});
  EXPECT_EQ(resolve({flag("\xEF\xBB\xBF{\"num_units\": 8}\r\n")}).num_units, 8);
}

TEST_F(Hparams, NeverLendOneOptimisersRateToAnother) {
  EXPECT_EQ(resolve({}).learning_rate, 1.0);
  EXPECT_EQ(resolve({"--optimizer=adam"}).learning_rate, 0.001);
  EXPECT_EQ(resume({}, {"--optimizer=adam"}).learning_rate, 0.001);
  EXPECT_EQ(resume({"--optimizer=adam", "--learning_rate=0.02"}, {}).learning_rate, 0.02);
  const std::string sgd = R"({"optimizer": "sgd", "learning_rate": 1.0})";
  EXPECT_EQ(resolve({flag(sgd), "--optimizer=adam"}).learning_rate, 0.001);
  EXPECT_EQ(resolve({flag(R"({"learning_rate": 0.03})"), "--optimizer=adam"}).learning_rate, 0.03);
}

TEST_F(Hparams, ShareARateBetweenAdamAndAdamW) {
  const std::string adamw = R"({"optimizer": "adamw", "learning_rate": 0.002})";
  EXPECT_EQ(resolve({flag(adamw), "--optimizer=adam"}).learning_rate, 0.002);
  EXPECT_EQ(resolve({flag(adamw), "--optimizer=sgd"}).learning_rate, 1.0);
}

TEST_F(Hparams, ListTheValuesOfARepeatedFlag) {
  EXPECT_EQ(resolve({flag(R"({"ensemble": ["a", "b,c"]})")}).ensemble, (Arguments{"a", "b,c"}));
  EXPECT_EQ(resolve({flag(R"({"ensemble": ["a"]})"), "--ensemble=b"}).ensemble,
            (Arguments{"a", "b"}));
  EXPECT_EQ(resume({"--train_prefix=a"}, {"--train_prefix=b"}).train_prefix, Arguments{"b"});
}

TEST_F(Hparams, OfSeveralFilesAreAllRead) {
  const Settings settings = resolve(
      {flag(R"({"num_units": 8, "batch_size": 3})"), flag(R"({"batch_size": 5})", "more.json")});
  EXPECT_EQ(settings.num_units, 8);
  EXPECT_EQ(settings.batch_size, 5);
}

TEST_F(Hparams, MayWriteACountAsAReal) {
  const Settings settings =
      resolve({flag(R"({"num_units": 28.0, "num_train_steps": 1e6, "random_seed": 1e17})")});
  EXPECT_EQ(settings.num_units, 28);
  EXPECT_EQ(settings.num_train_steps, 1000000);
  EXPECT_EQ(settings.random_seed, 100000000000000000);
}

TEST_F(Hparams, GiveUpTheirDevSetForOneOfTheOtherKind) {
  EXPECT_EQ(resolve({flag(R"({"dev_pairs": 500})"), "--dev_prefix=dev"}).dev_pairs, 0);
  EXPECT_EQ(resume({"--dev_prefix=dev"}, {"--dev_pairs=500"}).dev_prefix, "");
  EXPECT_EQ(resume({"--dev_prefix=dev"}, {"--dev_pairs=0"}).dev_prefix, "dev");
  EXPECT_EQ(resume({"--dev_pairs=500"}, {"--dev_prefix="}).dev_pairs, 500);
}

TEST(SavedSettings, KeepTheShapeAndLeaveOutTheMachine) {
  const Arguments first = {"--num_units=24", "--num_layers=4", "--dropout=0.3",   "--random_seed=8",
                           "--device=cuda",  "--ranks=4",      "--precision=fp16"};
  const Settings again = resume(first, {});
  EXPECT_EQ(again.num_units, 24);
  EXPECT_EQ(again.num_decoder_layers, 4);
  EXPECT_EQ(again.dropout, 0.3);
  EXPECT_EQ(again.device, "auto");
  EXPECT_EQ(again.precision, "");
  EXPECT_FALSE(again.ranks);

  const Settings overridden = resume(first, {"--override_loaded_hparams"});
  EXPECT_EQ(overridden.num_units, 24);
  EXPECT_EQ(overridden.random_seed, 8);
  EXPECT_EQ(overridden.dropout, 0.2);

  using Usage = std::invalid_argument;
  expect_error<Usage>([&] { resume(first, {"--num_units=32"}); },
                      {"--num_units", "'32'", "'24'", "model/baton.json"});
  expect_error<Usage>([&] { resume(first, {"--num_layers=2"}); }, {"--num_layers"});
  expect_error<Usage>([&] { resume(first, {"--preset=tutorial"}); }, {"--preset=tutorial"});
}

TEST(SearchSettings, FollowTheStrongestSource) {
  EXPECT_EQ(search(resolve({})).beam_width, 1);
  EXPECT_EQ(search(resume({"--beam_width=10"}, {})).beam_width, 10);
  EXPECT_EQ(search(resume({"--beam_width=10"}, {"--infer_mode=greedy"})).beam_width, 1);
  EXPECT_EQ(search(resume({"--beam_width=10"}, {"--infer_mode=beam_search"})).beam_width, 10);
  const Arguments sampling = {"--infer_mode=sample", "--sampling_temperature=0.5"};
  EXPECT_EQ(search(resume({"--beam_width=10"}, sampling)).temperature, 0.5);
  EXPECT_EQ(search(resume(sampling, {"--beam_width=3"})).temperature, 0);

  const Settings capped = resolve({"--beam_width=3", "--num_translations_per_input=5"});
  EXPECT_EQ(search(capped).results, 3);
  EXPECT_THAT(notices(capped), ::testing::ElementsAre(HasSubstr("lowered")));
  EXPECT_EQ(search(resolve({})).batch_size, 32);
  EXPECT_EQ(search_options(resume({}, {}), DeviceKind::kCuda).batch_size, 256);

  expect_refusal({"--infer_mode=beam_search"}, {"--beam_width"});
  expect_refusal({"--infer_mode=sample"}, {"--sampling_temperature"});
  expect_refusal({"--coverage_penalty_weight=0.2"}, {"--attention"});
}

TEST(LearningRate, DecaysAsInTensorflowNmt) {
  const train::LearningRate iwslt(resolve({"--preset=iwslt15"}));
  EXPECT_EQ(iwslt.at(0), 1);
  EXPECT_EQ(iwslt.at(8999), 1);
  EXPECT_EQ(iwslt.at(9000), 0.5);
  EXPECT_EQ(iwslt.at(10000), 0.25);
  EXPECT_EQ(iwslt.at(11999), 0.125);

  const train::LearningRate wmt(resolve({"--preset=gnmt"}));
  EXPECT_EQ(wmt.at(186999), 1);
  EXPECT_EQ(wmt.at(187000), 0.5);
  EXPECT_EQ(wmt.at(339999), 1.0 / 512);

  const train::LearningRate five(resolve({"--decay_scheme=luong5", "--num_train_steps=100"}));
  EXPECT_EQ(five.at(59), 1);
  EXPECT_EQ(five.at(99), 1.0 / 16);
  EXPECT_EQ(train::LearningRate(resolve({})).at(11999), 1);
  EXPECT_EQ(train::LearningRate(resolve({"--decay_scheme=luong10", "--num_train_steps=4"})).at(3),
            0.5);
}

TEST(LearningRate, WarmsUpFromAHundredth) {
  const train::LearningRate rate(resolve({"--warmup_steps=200", "--learning_rate=2"}));
  EXPECT_DOUBLE_EQ(rate.at(0), 0.02);
  EXPECT_DOUBLE_EQ(rate.at(100), 0.2);
  EXPECT_EQ(rate.at(200), 2);
}

}  // namespace
}  // namespace baton::settings
