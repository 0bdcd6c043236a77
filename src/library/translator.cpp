#include "include/baton/translator.h"

#include <fmt/format.h>

#include <atomic>
#include <chrono>
#include <future>
#include <optional>
#include <stdexcept>
#include <utility>

#include "data/io/line_reader.h"
#include "data/text/utf8.h"
#include "src/cli/flags.h"
#include "src/decode/messages.h"
#include "src/decode/options.h"
#include "src/library/worker.h"

namespace baton {
namespace {

using library::Call;

constexpr std::chrono::milliseconds kPollPeriod(50);

settings::Request request_for(const std::vector<std::string>& flags) {
  settings::Request request(settings::kTranslate, cli::parse_flags(settings::kTranslate, flags));
  const settings::Settings asked = request.resolve();
  for (const char* name :
       {"model", "num_translations_per_input", "output_format", "alignments", "score_targets",
        "benchmark", "input", "output", "prefixes", "skip_bad_lines"}) {
    const settings::Option& option = *settings::find_option(name, settings::kTranslate);
    if (settings::to_text(option.value(asked)) == option.default_text) continue;
    throw std::invalid_argument(
        fmt::format("--{} is for `baton translate`, and not for baton::Translator", name));
  }
  return request;
}

/// What a `LineReader` would give for a file with these lines.
std::vector<std::string> as_lines(const std::vector<std::string>& texts, const char* name) {
  std::vector<std::string> lines;
  lines.reserve(texts.size());
  const auto refuse = [&](std::string_view problem) {
    throw BadLine(fmt::format("{}, line {}: {}", name, lines.size() + 1, problem), lines.size());
  };
  for (std::string_view text : texts) {
    if (text.size() > data::kMaxLineBytes) {
      refuse(fmt::format("it is longer than {} bytes", data::kMaxLineBytes));
    }
    if (text.find('\n') != std::string_view::npos) refuse("it holds a line break");
    if (text.find('\0') != std::string_view::npos) refuse("it holds a zero byte");
    if (data::find_invalid_utf8(text) != std::string_view::npos) refuse("it is not valid UTF-8");
    if (text.starts_with(data::kByteOrderMark)) text.remove_prefix(data::kByteOrderMark.size());
    while (text.ends_with('\r')) text.remove_suffix(1);
    lines.emplace_back(text);
  }
  return lines;
}

}  // namespace

class Translator::Impl {
 public:
  Impl(const std::string& model, const settings::Request& request, const MessageHandler& on_message)
      : quiet_(request.resolve().quiet) {
    std::vector<Message> messages;
    try {
      worker_.emplace(request, model, messages);
    } catch (...) {
      hand_over(messages, on_message);
      throw;
    }
    hand_over(messages, on_message);
  }

  const library::Worker& worker() const { return *worker_; }

  /// With `fresh_samples`, each call carries on where the last one stopped, as one file would.
  std::vector<Result> translate(const std::vector<std::string>& lines,
                                const TranslateOptions& options, const Hooks& hooks,
                                bool fresh_samples) {
    decode::check_options(options, worker_->info(), lines.size());
    const auto call = std::make_shared<Call>();
    call->lines = as_lines(lines, library::kLinesName);
    call->beside = as_lines(options.prefixes, "the prefixes");
    call->options = options;
    if (fresh_samples) call->first_place = lines_translated_.fetch_add(lines.size());
    return await(call, hooks);
  }

  std::vector<Result> score(const std::vector<std::string>& lines,
                            const std::vector<std::string>& targets,
                            const TranslateOptions& options, const Hooks& hooks) {
    if (lines.size() != targets.size()) {
      throw std::invalid_argument(
          fmt::format("there are {} lines, but {} targets", lines.size(), targets.size()));
    }
    const auto call = std::make_shared<Call>();
    call->options = decode::for_scoring(options);
    decode::check_options(call->options, worker_->info(), lines.size());
    call->lines = as_lines(lines, library::kLinesName);
    call->beside = as_lines(targets, library::kTargetsName);
    call->scoring = true;
    return await(call, hooks);
  }

 private:
  std::vector<Result> await(const std::shared_ptr<Call>& call, const Hooks& hooks) {
    if (hooks.poll) hooks.poll();
    std::future<void> done = call->done.get_future();
    worker_->submit({&call, 1});
    try {
      while (hooks.poll && done.wait_for(kPollPeriod) != std::future_status::ready) hooks.poll();
    } catch (...) {
      call->abandoned = true;
      throw;
    }
    done.wait();
    hand_over(call->messages, hooks.on_message);
    done.get();
    return std::move(call->results);
  }

  void hand_over(const std::vector<Message>& messages, const MessageHandler& handler) const {
    for (const Message& message : messages) {
      if (quiet_ && message.level != Message::Level::kWarning) continue;
      handler ? handler(message) : decode::show(message);
    }
  }

  bool quiet_;
  std::atomic<std::uint64_t> lines_translated_ = 0;
  std::optional<library::Worker> worker_;
};

Translator::Translator(const std::string& model, const std::vector<std::string>& flags)
    : Translator(model, flags, {}) {}

Translator::Translator(const std::string& model, const std::vector<std::string>& flags,
                       const MessageHandler& on_message)
    : impl_(std::make_unique<Impl>(model, request_for(flags), on_message)) {}

Translator::~Translator() = default;
Translator::Translator(Translator&& other) noexcept = default;
Translator& Translator::operator=(Translator&& other) noexcept = default;

const ModelInfo& Translator::info() const {
  return impl_->worker().info();
}

const TranslateOptions& Translator::options() const {
  return impl_->worker().options();
}

std::vector<std::string> Translator::translate(const std::vector<std::string>& lines) {
  std::vector<std::string> texts;
  texts.reserve(lines.size());
  for (Result& result : impl_->translate(lines, options(), {}, true)) {
    texts.push_back(std::move(result.translations.front().text));
  }
  return texts;
}

std::vector<Result> Translator::translate(const std::vector<std::string>& lines,
                                          const TranslateOptions& options, const Hooks& hooks) {
  return impl_->translate(lines, options, hooks, false);
}

std::vector<Result> Translator::score(const std::vector<std::string>& lines,
                                      const std::vector<std::string>& targets,
                                      const TranslateOptions& options, const Hooks& hooks) {
  return impl_->score(lines, targets, options, hooks);
}

}  // namespace baton
