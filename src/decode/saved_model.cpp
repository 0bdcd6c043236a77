#include "src/decode/saved_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <utility>

#include "src/base/console.h"
#include "src/decode/messages.h"
#include "src/decode/options.h"
#include "src/document/spans.h"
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

/// For the member that was added last. An explicit --precision asks for that arithmetic instead.
void use_int8_if_stored(const store::Chosen& chosen, const Settings& settings,
                        InferenceEngine& engine) {
  const bool stored = chosen.loaded.checkpoint.precision == store::Precision::kInt8;
  if (stored && settings.precision.empty() && engine.use_int8()) {
    report::say("Its matrix products are in int8");
  }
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
                       store::Prefer prefer, std::function<void()> on_batch)
    : settings_(request.resolve()) {
  // The files are read while a GPU starts.
  std::vector<Message> messages;
  auto reading = std::async(std::launch::async, [&, name = settings_.ckpt] {
    const MessageCapture capture(messages);
    return name.empty() ? store::choose_model(folder, prefer, store::Tensors::kWeights)
                        : choose_named(name, ModelFolder(folder));
  });
  device_ = settings::open_device(settings_);
  reading.wait();
  std::ranges::for_each(messages, show);
  const store::Chosen chosen = reading.get();

  settings_ = settings_of(request, chosen.folder);
  layout_ = {settings::choice<OutputFormat>("output_format", settings_.output_format),
             settings::choice<Alignments>("alignments", settings_.alignments),
             !settings_.score_targets.empty()};
  vocabularies_ = chosen.folder.read_vocabularies(settings::vocabulary_options(settings_));
  search_ =
      suited_to(vocabularies_->target, settings::search_options(settings_, device_->info().kind));
  const DType precision = settings::choose_precision(settings_, device_->info());
  translator_.emplace(add_model(settings_, chosen), *device_, precision, std::move(on_batch));
  translator_->load(chosen.loaded.checkpoint.state.weights);

  for (const std::string& line : settings::notices(settings_)) report::notice(line);
  say_which(chosen);
  use_int8_if_stored(chosen, settings_, *translator_);
  for (const std::string& name : settings_.ensemble) add_member(request, name);
  info_.device = settings::describe(device_->info(), settings_);
  set_up_text();
  method_ = fmt::format("{} on {}", describe(search_), info_.device);
  if (layout_.given_targets) return;
  std::future<void> compiling;  // The host has little to do while a GPU warms up.
  if (options_.protect_spans && device_->info().asynchronous) {
    compiling = std::async(std::launch::async, document::compile_span_pattern);
  }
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
  use_int8_if_stored(chosen, settings_, *translator_);
}

void SavedModel::set_up_text() {
  SourceRules rules(settings_, *vocabularies_);
  info_.source_language = rules.source_language;
  info_.target_language = rules.target_language;
  info_.ordinary_text =
      !settings_.tokenized && (settings_.moses_corpus || vocabularies_->source.pieces());
  info_.has_attention = std::ranges::any_of(
      models_, [](const Model& model) { return model.config().attention != AttentionType::kNone; });
  if (!info_.has_attention && (settings_.replace_unk || layout_.alignments != Alignments::kNone)) {
    throw std::invalid_argument(
        fmt::format("{} needs a model with --attention",
                    settings_.replace_unk ? "--replace_unk" : "--alignments"));
  }
  const bool tokenizes = settings_.moses_corpus && !settings_.tokenized;
  const data::Subwords subwords = data::parse_subwords(settings_.subword_option);
  preparer_.emplace(
      TextCodec(vocabularies_->source, tokenizes ? info_.source_language : "", subwords),
      TextCodec(vocabularies_->target, tokenizes ? info_.target_language : "", subwords), info_,
      settings_.src_max_len_infer, std::move(rules));
  options_ = options_of(settings_, search_, layout_);
  try {
    preparer_->glossary(options_.glossary);
  } catch (const std::invalid_argument& fault) {
    throw data::InputError(fmt::format("{}: {}", settings_.glossary, fault.what()));
  }
}

std::size_t SavedModel::chunk_size() const {
  constexpr std::size_t kBatchesInChunk = 64;
  return kBatchesInChunk * std::max(search_.batch_size, 32);
}

std::vector<Answer> SavedModel::translate(std::span<Line> lines, const TranslateOptions& options,
                                          Scores scores) {
  const report::Stopwatch stopwatch;
  const SearchOptions search = search_of(options, search_);
  std::vector<Answer> answers = with_memory_advice([&] {
    return LineTranslator(*translator_, *preparer_, options, search,
                          settings::text_threads(settings_))
        .translate(lines, scores);
  });
  seconds_ += stopwatch.seconds();
  lines_ += std::ssize(answers);
  for (const Answer& answer : answers) words_ += answer.words;
  return answers;
}

std::vector<Answer> SavedModel::score(std::span<const Line> lines,
                                      const TranslateOptions& options) {
  const SearchOptions search = search_of(options, search_);
  return with_memory_advice(
      [&] { return LineTranslator(*translator_, *preparer_, options, search).score(lines); });
}

void SavedModel::report_speed() const {
  if (lines_ == 0) return;
  report::say(fmt::format("Translated {} line{} into {} words in {:.4f} s: {:.0f} words/s", lines_,
                          lines_ == 1 ? "" : "s", words_, seconds_, words_ / seconds_));
}

}  // namespace baton::decode
