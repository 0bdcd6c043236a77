// `baton translate`.

#include <exception>
#include <optional>
#include <stdexcept>

#include "data/io/line_reader.h"
#include "src/decode/benchmark.h"
#include "src/decode/commands.h"
#include "src/decode/saved_model.h"
#include "src/base/console.h"

namespace baton::decode {
namespace {

using settings::Settings;

/// Standard input, and beside it the translations that --score_targets gives.
class Conversation {
 public:
  Conversation(SavedModel& model, data::LineReader& input, std::optional<data::LineReader>& given)
      : model_(model),
        input_(input),
        given_(given),
        source_encoder_(model.encoder(Side::kSource, input.name())),
        target_encoder_(model.encoder(Side::kTarget, given ? given->name() : "")) {}

  void run() {
    for (bool more = true; more;) {
      std::exception_ptr bad_line;
      try {
        more = read_chunk();
      } catch (const data::InputError&) {
        bad_line = std::current_exception();  // The lines before it still get their answers.
      }
      answer();
      if (bad_line) std::rethrow_exception(bad_line);
    }
    source_encoder_.finish();
    target_encoder_.finish();
  }

 private:
  /// Waits for one line, and then takes those that have arrived. False at the end of the input.
  bool read_chunk() {
    std::string source;
    std::string target;
    do {
      if (!input_.next(source) || (given_ && !given_->next(target))) {
        if (!given_) return false;
        while (input_.next(source) || given_->next(target)) continue;
        data::require_equal_lines(input_.name(), input_.line_number(), given_->name(),
                                  given_->line_number());
        return false;
      }
      // A source is added last, so that it has its target whichever of them is refused.
      if (given_) target_encoder_.add(target, given_->line_number(), targets_);
      source_encoder_.add(source, input_.line_number(), sources_);
    } while (sources_.size() < model_.chunk_size() && input_.ready() &&
             (!given_ || given_->ready()));
    return true;
  }

  void answer() {
    if (sources_.size() == 0) return;
    const std::vector<Answer> answers =
        given_ ? model_.score(sources_, targets_) : model_.translate(sources_);
    report::print(format_answers(answers, model_.layout()));
    sources_ = targets_ = {};
  }

  SavedModel& model_;
  data::LineReader& input_;
  std::optional<data::LineReader>& given_;
  LineEncoder source_encoder_;
  LineEncoder target_encoder_;
  Lines sources_;
  Lines targets_;
};

}  // namespace

void translate_stream(const settings::Request& request) {
  const Settings asked = request.resolve();
  if (asked.model.empty() && asked.ckpt.empty()) {
    throw std::invalid_argument("--model is required: the folder that was training's --out_dir");
  }
  if (!asked.benchmark.empty() && !asked.score_targets.empty()) {
    throw std::invalid_argument(
        "--benchmark times translating, so it cannot go with --score_targets");
  }
  std::optional<data::LineReader> given;
  if (!asked.score_targets.empty()) given.emplace(asked.score_targets);
  const report::Stopwatch loading;
  SavedModel model(request, asked.model, store::Prefer::kBest);
  const double load_seconds = loading.seconds();
  data::LineReader input = data::LineReader::standard_input();
  if (!asked.benchmark.empty()) {
    store::Record timings = benchmark(model, input);
    timings.set("load_seconds", load_seconds);
    return report::print(timings.pretty());
  }
  Conversation(model, input, given).run();
  model.report_speed();
}

}  // namespace baton::decode
