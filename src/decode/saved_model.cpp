#include "src/decode/saved_model.h"

#include <fmt/core.h>

#include <algorithm>
#include <future>

#include "data/text/moses.h"
#include "src/base/console.h"
#include "src/settings/machine.h"

namespace baton::decode {
namespace {

namespace fs = std::filesystem;
using settings::Settings;
using store::ModelFolder;

store::Chosen choose_named(const std::string& name, const ModelFolder& given) {
  store::Chosen chosen =
      store::choose_model(name, store::Prefer::kLatest, store::Tensors::kWeights);
  if (!given.path().empty() && !fs::exists(chosen.folder.settings_path())) chosen.folder = given;
  chosen.reason = "the checkpoint";
  return chosen;
}

Settings settings_of(const settings::Request& request, const ModelFolder& folder) {
  return request.resolve(folder.read_settings(), folder.settings_path());
}

void say_which(const store::Chosen& chosen) {
  report::say(fmt::format("Using {} {}", chosen.reason, chosen.loaded.path.string()));
}

template <typename Work>
auto with_memory_advice(const Work& work) {
  try {
    return work();
  } catch (const OutOfMemory& failure) {
    throw OutOfMemory(fmt::format("{}. Lower --infer_batch_size or --beam_width", failure.what()));
  }
}

}  // namespace

SavedModel::SavedModel(const settings::Request& request, const fs::path& folder,
                       store::Prefer prefer)
    : settings_(request.resolve()) {
  // The files are read while a GPU starts.
  auto reading = std::async(std::launch::async, [&, name = settings_.ckpt] {
    return name.empty() ? store::choose_model(folder, prefer, store::Tensors::kWeights)
                        : choose_named(name, ModelFolder(folder));
  });
  device_ = settings::open_device(settings_);
  const store::Chosen chosen = reading.get();

  settings_ = settings_of(request, chosen.folder);
  layout_ = {settings::choice<OutputFormat>("output_format", settings_.output_format),
             settings::choice<Alignments>("alignments", settings_.alignments),
             !settings_.score_targets.empty()};
  vocabularies_ = chosen.folder.read_vocabularies(settings::vocabulary_options(settings_));
  search_ =
      suited_to(vocabularies_->target, settings::search_options(settings_, device_->info().kind));
  const DType precision = settings::choose_precision(settings_, device_->info());
  translator_.emplace(add_model(settings_, chosen), *device_, precision);
  translator_->load(chosen.loaded.checkpoint.state.weights);

  for (const std::string& line : settings::notices(settings_)) report::notice(line);
  say_which(chosen);
  for (const std::string& name : settings_.ensemble) add_member(request, name);
  check_requests();
  method_ =
      fmt::format("{} on {}", describe(search_), settings::describe(device_->info(), precision));
  if (layout_.given_targets) return;
  translator_->warm_up(search_);
  report::say("Translating by " + method_);
}

const Model& SavedModel::add_model(const Settings& settings, const store::Chosen& chosen) {
  const Model& model = models_.emplace_back(
      settings::model_config(settings, vocabularies_->source, vocabularies_->target));
  chosen.loaded.require_match(model, *vocabularies_);
  return model;
}

void SavedModel::add_member(const settings::Request& request, const std::string& name) {
  const store::Chosen chosen =
      store::choose_model(name, store::Prefer::kBest, store::Tensors::kWeights);
  const Settings own = settings_of(request, chosen.folder);
  if (own.src != settings_.src && own.src == settings_.tgt) {
    throw data::InputError(fmt::format("--ensemble={} translates the other way, from {} to {}",
                                       name, own.src, own.tgt));
  }
  if (chosen.loaded.checkpoint.progress.vocabularies != vocabularies_->fingerprint()) {
    throw data::InputError(fmt::format(
        "--ensemble={} has other vocabularies than the first model: train all with the same "
        "--vocab_prefix or --sentencepiece_model",
        name));
  }
  translator_->add_member(add_model(own, chosen), chosen.loaded.checkpoint.state.weights);
  say_which(chosen);
}

void SavedModel::check_requests() const {
  const bool attends = std::ranges::any_of(
      models_, [](const Model& model) { return model.config().attention != AttentionType::kNone; });
  if (!attends && (settings_.replace_unk || layout_.alignments != Alignments::kNone)) {
    throw std::invalid_argument(
        fmt::format("{} needs a model with --attention",
                    settings_.replace_unk ? "--replace_unk" : "--alignments"));
  }
}

std::size_t SavedModel::chunk_size() const {
  constexpr std::size_t kBatchesInChunk = 64;
  return kBatchesInChunk * std::max(search_.batch_size, 32);
}

std::string SavedModel::ordinary_language(Side side) const {
  if (!settings_.moses_corpus || settings_.tokenized) return "";
  return side == Side::kSource ? settings_.src : settings_.tgt;
}

LineEncoder SavedModel::encoder(Side side, std::string input_name) const {
  const bool source = side == Side::kSource;
  return {source ? vocabularies_->source : vocabularies_->target, side,
          source ? settings_.src_max_len_infer : settings_.tgt_max_len_infer, std::move(input_name),
          ordinary_language(side)};
}

std::vector<Answer> SavedModel::start_answers(const Lines& sources) const {
  const bool with_tokens = settings_.replace_unk || layout_.alignments != Alignments::kNone ||
                           layout_.format == OutputFormat::kJson;
  std::vector<Answer> answers(sources.size());
  for (std::size_t i = 0; i < answers.size(); ++i) {
    answers[i].line = sources.numbers[i] - 1;
    if (!with_tokens) continue;
    answers[i].source_tokens = vocabularies_->source.split(sources.tokenized[i]);
    answers[i].source_tokens.resize(sources.ids[i].size());
  }
  return answers;
}

void SavedModel::replace_unknown(const Answer& answer, std::span<const std::int32_t> words,
                                 Translation& translation) const {
  for (std::size_t t = 0; t < words.size(); ++t) {
    if (words[t] != data::kUnknownId) continue;
    translation.tokens[t] = answer.source_tokens[answer.aligned_with(translation, t)];
  }
}

void SavedModel::spell_out(Translation& translation) const {
  translation.tokenized = data::join_subwords(vocabularies_->target.join(translation.tokens),
                                              data::parse_subwords(settings_.subword_option));
  const std::string language = ordinary_language(Side::kTarget);
  translation.text = language.empty() ? translation.tokenized
                                      : data::moses_detokenize(translation.tokenized, language);
}

// Attention comes from a second pass over the finished translations, so the search keeps none.
std::vector<Answer> SavedModel::search(const Lines& sources) {
  std::vector<Answer> answers = start_answers(sources);
  const auto found = translator_->translate(views_of(sources.ids), search_, sentences_);
  std::vector<SentencePair> pairs;
  std::vector<std::pair<Answer*, Translation*>> owners;
  for (std::size_t i = 0; i < answers.size(); ++i) {
    answers[i].translations.reserve(found[i].size());
    for (const Hypothesis& one : found[i]) {
      answers[i].translations.push_back({.tokens = vocabularies_->target.tokens_of(one.words),
                                         .score = one.score,
                                         .log_prob = one.log_prob});
      const bool replaces =
          settings_.replace_unk && std::ranges::count(one.words, data::kUnknownId) > 0;
      if (!replaces && layout_.alignments == Alignments::kNone) continue;
      pairs.push_back({sources.ids[i], one.words});
      owners.emplace_back(&answers[i], &answers[i].translations.back());
    }
  }
  std::vector<Judgement> judged = translator_->judge(pairs, search_.batch_size, true);
  for (std::size_t p = 0; p < pairs.size(); ++p) {
    const auto [answer, translation] = owners[p];
    translation->attention = std::move(judged[p].attention);
    if (settings_.replace_unk) replace_unknown(*answer, pairs[p].target, *translation);
  }
  for (Answer& answer : answers) {
    for (Translation& translation : answer.translations) spell_out(translation);
  }
  return answers;
}

std::vector<Answer> SavedModel::translate(const Lines& sources) {
  const report::Stopwatch stopwatch;
  std::vector<Answer> answers = with_memory_advice([&] { return search(sources); });
  seconds_ += stopwatch.seconds();
  sentences_ += std::ssize(answers);
  words_ += count_words(answers);
  return answers;
}

std::vector<Answer> SavedModel::score(const Lines& sources, const Lines& targets) {
  std::vector<Answer> answers = start_answers(sources);
  std::vector<SentencePair> pairs(answers.size());
  for (std::size_t i = 0; i < pairs.size(); ++i) pairs[i] = {sources.ids[i], targets.ids[i]};
  std::vector<Judgement> judged = with_memory_advice([&] {
    return translator_->judge(pairs, search_.batch_size, layout_.alignments != Alignments::kNone);
  });
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    const double log_prob = judged[i].log_prob();
    const int positions = static_cast<int>(judged[i].log_probs.size());
    Translation& translation = answers[i].translations.emplace_back(
        Translation{.tokens = vocabularies_->target.split(targets.tokenized[i]),
                    .score = log_prob / length_divisor(positions, search_.length_penalty),
                    .log_prob = log_prob,
                    .attention = std::move(judged[i].attention)});
    translation.tokens.resize(targets.ids[i].size());
    spell_out(translation);
  }
  return answers;
}

void SavedModel::report_speed() const {
  if (sentences_ == 0) return;
  report::say(fmt::format("Translated {} line{} into {} words in {:.4f} s: {:.0f} words/s",
                          sentences_, sentences_ == 1 ? "" : "s", words_, seconds_,
                          words_ / seconds_));
}

std::int64_t count_words(std::span<const Answer> answers) {
  std::int64_t words = 0;
  for (const Answer& answer : answers) {
    for (const Translation& translation : answer.translations) {
      if (!translation.tokenized.empty()) {
        words += 1 + std::ranges::count(translation.tokenized, ' ');
      }
    }
  }
  return words;
}

}  // namespace baton::decode
