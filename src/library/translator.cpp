#include "include/baton/translator.h"

#include <fmt/core.h>

#include <future>
#include <optional>
#include <stdexcept>

#include "data/io/line_reader.h"
#include "data/text/utf8.h"
#include "src/cli/flags.h"
#include "src/decode/saved_model.h"
#include "src/base/background.h"

namespace baton {
namespace {

constexpr const char* kInputName = "the sentences";

settings::Request request_for(const std::vector<std::string>& flags) {
  settings::Request request(settings::kTranslate, cli::parse_flags(settings::kTranslate, flags));
  const settings::Settings asked = request.resolve();
  for (const char* name : {"model", "num_translations_per_input", "output_format", "alignments",
                           "score_targets", "benchmark"}) {
    const settings::Option& option = *settings::find_option(name, settings::kTranslate);
    if (settings::to_text(option.value(asked)) == option.default_text) continue;
    throw std::invalid_argument(
        fmt::format("--{} is for `baton translate`, and not for baton::Translator", name));
  }
  return request;
}

/// What a `LineReader` would give for a file with this line.
std::string as_line(std::string_view sentence, std::int64_t number) {
  const auto refuse = [&](std::string_view problem) {
    throw data::InputError(kInputName, number, problem);
  };
  if (sentence.size() > data::kMaxLineBytes) {
    refuse(fmt::format("it is longer than {} bytes", data::kMaxLineBytes));
  }
  if (sentence.find('\n') != std::string_view::npos) refuse("it holds a line break");
  if (sentence.find('\0') != std::string_view::npos) refuse("it holds a zero byte");
  if (data::find_invalid_utf8(sentence) != std::string_view::npos) refuse("it is not valid UTF-8");
  if (sentence.starts_with(data::kByteOrderMark)) {
    sentence.remove_prefix(data::kByteOrderMark.size());
  }
  while (sentence.ends_with('\r')) sentence.remove_suffix(1);
  return std::string(sentence);
}

}  // namespace

/// A device is bound to a thread, and changes its settings. So the model has a thread of its own.
class Translator::Impl {
 public:
  Impl(const std::string& model, const std::vector<std::string>& flags) {
    const settings::Request request = request_for(flags);
    on_own_thread([&] { model_.emplace(request, model, store::Prefer::kBest); });
  }
  ~Impl() {
    thread_.submit([this] { model_.reset(); });
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  std::vector<std::string> translate(const std::vector<std::string>& sentences) {
    std::vector<std::string> translations;
    on_own_thread([&] {
      for (const decode::Lines& chunk : encode(sentences)) {
        for (decode::Answer& answer : model_->translate(chunk)) {
          translations.push_back(std::move(answer.translations.front().text));
        }
      }
    });
    return translations;
  }

 private:
  void on_own_thread(std::function<void()> work) {
    const auto task = std::make_shared<std::packaged_task<void()>>(std::move(work));
    std::future<void> done = task->get_future();
    thread_.submit([task] { (*task)(); });
    done.get();
  }

  std::vector<decode::Lines> encode(const std::vector<std::string>& sentences) const {
    decode::LineEncoder encoder = model_->encoder(Side::kSource, kInputName);
    std::vector<decode::Lines> chunks;
    for (std::size_t i = 0; i < sentences.size(); ++i) {
      if (i % model_->chunk_size() == 0) chunks.emplace_back();
      const auto number = static_cast<std::int64_t>(i) + 1;
      encoder.add(as_line(sentences[i], number), number, chunks.back());
    }
    encoder.finish();
    return chunks;
  }

  std::optional<decode::SavedModel> model_;
  train::BackgroundWriter thread_;  // Last, so that it finishes its tasks while the model is there.
};

Translator::Translator(const std::string& model, const std::vector<std::string>& flags)
    : impl_(std::make_unique<Impl>(model, flags)) {}

Translator::~Translator() = default;
Translator::Translator(Translator&& other) noexcept = default;
Translator& Translator::operator=(Translator&& other) noexcept = default;

std::vector<std::string> Translator::translate(const std::vector<std::string>& sentences) {
  return impl_->translate(sentences);
}

}  // namespace baton
