// `baton translate`.

#include <fcntl.h>
#include <fmt/format.h>

#include <exception>
#include <filesystem>
#include <optional>
#include <stdexcept>

#include "data/io/line_reader.h"
#include "src/base/console.h"
#include "src/base/file.h"
#include "src/decode/benchmark.h"
#include "src/decode/commands.h"
#include "src/decode/input.h"

namespace baton::decode {
namespace {

namespace fs = std::filesystem;
using settings::Settings;

/// --output, or standard output.
class Output {
 public:
  /// The file may be a device or a pipe, so it is written in place.
  explicit Output(const fs::path& path) {
    if (path.empty() || path == "-") return;
    if (path.has_parent_path()) store::make_folder(path.parent_path());
    file_.emplace(path, O_WRONLY | O_CREAT | O_TRUNC);
  }

  void write(std::string_view text) { file_ ? file_->write(text) : report::print(text); }

 private:
  std::optional<store::File> file_;
};

/// The lines of the input, and beside them those of --prefixes or --score_targets.
class LineStream {
 public:
  LineStream(SavedModel& model, data::LineReader& lines, std::optional<data::LineReader>& beside,
             Output& output)
      : model_(model),
        lines_(lines),
        beside_(beside),
        output_(output),
        input_(model, model.options(), lines.name(),
               model.layout().given_targets ? beside->name() : "") {}

  void run() {
    for (bool more = true; more;) {
      Chunk chunk;
      std::exception_ptr bad_line;
      try {
        more = read(chunk);
      } catch (const data::InputError&) {
        bad_line = std::current_exception();  // The lines before it still get their answers.
      }
      if (!chunk.lines.empty()) {
        output_.write(format_answers(input_.answer(chunk), model_.layout()));
      }
      if (bad_line) std::rethrow_exception(bad_line);
    }
    input_.finish();
    if (skipped_ > 1) {
      report::warn(fmt::format("{}: {} lines were left empty", lines_.name(), skipped_));
    }
  }

 private:
  /// Waits for one line, and then takes those that have arrived. False at the end of the input.
  bool read(Chunk& chunk) {
    std::string line;
    std::string other;
    do {
      try {
        if (!next(line, other)) return false;
      } catch (const data::BadLineError& fault) {
        skip(fault);
        // The other file keeps in step.
        if (beside_ && beside_->line_number() < lines_.line_number()) pass_over(*beside_);
        line = other = "";
      }
      try {
        chunk.add(input_.read(line, lines_.line_number(), other));
      } catch (const data::InputError& fault) {
        skip(fault);
        chunk.add(input_.read("", lines_.line_number()));
      }
    } while (chunk.sentences < model_.chunk_size() && lines_.ready() &&
             (!beside_ || beside_->ready()));
    return true;
  }

  bool next(std::string& line, std::string& other) {
    return beside_ ? data::next_in_both(lines_, line, *beside_, other) : lines_.next(line);
  }

  static void pass_over(data::LineReader& reader) {
    try {
      std::string unused;
      reader.next(unused);
    } catch (const data::BadLineError& fault) {
      report::warn(fault.what());
    }
  }

  /// Throws, unless --skip_bad_lines is set.
  void skip(const data::InputError& fault) {
    if (model_.layout().given_targets) throw fault;
    if (!model_.settings().skip_bad_lines) {
      throw data::InputError(
          fmt::format("{}. With --skip_bad_lines, such a line is left empty", fault.what()));
    }
    ++skipped_;
    report::warn(fmt::format("{}. Its translation is left empty", fault.what()));
  }

  SavedModel& model_;
  data::LineReader& lines_;
  std::optional<data::LineReader>& beside_;
  Output& output_;
  Input input_;
  std::int64_t skipped_ = 0;
};

bool reads_standard_input(const Settings& settings) {
  return settings.input.empty() || settings.input == "-";
}

void check_flags(const Settings& settings) {
  if (settings.model.empty() && settings.ckpt.empty()) {
    throw std::invalid_argument("--model is required: the folder that was training's --out_dir");
  }
  const auto refuse = [](bool both, const char* message) {
    if (both) throw std::invalid_argument(message);
  };
  const bool scores = !settings.score_targets.empty();
  refuse(scores && !settings.benchmark.empty(),
         "--benchmark times translating, so it cannot go with --score_targets");
  refuse(scores && (!settings.prefixes.empty() || !settings.glossary.empty()),
         "--score_targets does not search, so it cannot go with --prefixes or --glossary");
  refuse(scores && settings.skip_bad_lines,
         "a line that is left empty has no score, so --skip_bad_lines cannot go with "
         "--score_targets");
  refuse(!settings.benchmark.empty() && !settings.prefixes.empty(),
         "--benchmark cannot go with --prefixes");
  for (const std::string& file : {reads_standard_input(settings) ? "/dev/stdin" : settings.input,
                                  settings.score_targets, settings.prefixes, settings.glossary}) {
    std::error_code absent;
    if (fs::is_regular_file(file, absent) && fs::equivalent(file, settings.output, absent)) {
      throw std::invalid_argument("--output would overwrite the input " + settings.output);
    }
  }
}

}  // namespace

void translate_stream(const settings::Request& request) {
  const Settings asked = request.resolve();
  if (asked.quiet) report::show_only(report::Severity::kWarning);
  check_flags(asked);
  data::LineReader lines = reads_standard_input(asked) ? data::LineReader::standard_input()
                                                       : data::LineReader(asked.input);
  std::optional<data::LineReader> beside;
  if (!asked.score_targets.empty()) beside.emplace(asked.score_targets);
  if (!asked.prefixes.empty()) beside.emplace(asked.prefixes);
  const report::Stopwatch loading;
  SavedModel model(request, asked.model, store::Prefer::kBest);
  const double load_seconds = loading.seconds();
  Output output(asked.output);
  if (!asked.benchmark.empty()) {
    store::Record timings = benchmark(model, lines);
    timings.set("load_seconds", load_seconds);
    return output.write(timings.pretty());
  }
  LineStream(model, lines, beside, output).run();
  model.report_speed();
}

}  // namespace baton::decode
