#include "src/decode/commands.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <charconv>
#include <numeric>

#include "data/line_reader.h"
#include "src/decode/saved_model.h"
#include "src/metrics/training_metrics.h"
#include "src/report/console.h"
#include "src/store/file.h"

namespace baton::decode {
namespace {

namespace fs = std::filesystem;
using settings::Settings;

/// Waits for one line, and then takes those that have arrived. False at the end of the input.
bool read_chunk(data::LineReader& input, SourceEncoder& encoder, std::size_t most,
                data::Sentences& sources) {
  std::string line;
  do {
    if (!input.next(line)) return false;
    encoder.add(std::move(line), input.line_number(), sources);
  } while (sources.size() < most && input.ready());
  return true;
}

/// The lines that --inference_list picks from `count`, or else all of them.
std::vector<std::size_t> chosen_lines(const Settings& settings, std::size_t count) {
  std::vector<std::size_t> chosen(settings.inference_list.empty() ? count : 0);
  std::iota(chosen.begin(), chosen.end(), 0);
  for (const std::string& item : settings.inference_list) {
    const char* end = item.data() + item.size();
    const auto result = std::from_chars(item.data(), end, chosen.emplace_back());
    if (result.ec != std::errc() || result.ptr != end || chosen.back() >= count) {
      throw std::invalid_argument(
          fmt::format("--inference_list has '{}', but {} has {} lines, counted from 0", item,
                      settings.inference_input_file, count));
    }
  }
  return chosen;
}

void check_file_flags(const Settings& settings) {
  if (settings.inference_output_file.empty()) {
    throw std::invalid_argument("--inference_input_file needs an --inference_output_file");
  }
  if (settings.out_dir.empty() && settings.ckpt.empty()) {
    throw std::invalid_argument("--inference_input_file needs a model: give --out_dir or --ckpt");
  }
  for (const std::string& input : {settings.inference_input_file, settings.inference_ref_file}) {
    std::error_code absent;
    if (fs::is_regular_file(input, absent) &&
        fs::equivalent(input, settings.inference_output_file, absent)) {
      throw std::invalid_argument("--inference_output_file would overwrite the input " + input);
    }
  }
  for (const std::string& metric : settings.metrics) metrics::check_training_metric(metric);
}

std::vector<std::string> read_references(const Settings& settings, std::size_t input_lines) {
  if (settings.inference_ref_file.empty()) return {};
  std::vector<std::string> lines = data::read_lines(settings.inference_ref_file);
  data::require_equal_lines(settings.inference_input_file, static_cast<std::int64_t>(input_lines),
                            settings.inference_ref_file, static_cast<std::int64_t>(lines.size()));
  return lines;
}

/// Scores the first translation of each chosen line.
void print_scores(const SavedModel& model, std::span<const std::string> translations,
                  std::span<const std::string> all_references,
                  std::span<const std::size_t> chosen) {
  const data::Subwords subwords = data::parse_subwords(model.settings().subword_option);
  std::vector<std::string> hypotheses;
  std::vector<std::string> references;
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    hypotheses.push_back(translations[i * model.results()]);
    references.push_back(data::join_subwords(all_references[chosen[i]], subwords));
  }
  for (const std::string& metric : model.settings().metrics) {
    const double score = metrics::evaluate(metric, hypotheses, references);
    report::print(fmt::format("{}: {:.2f}\n", metric, score));
  }
}

}  // namespace

void translate_stream(const settings::Request& request) {
  const Settings asked = request.resolve();
  if (asked.model.empty() && asked.ckpt.empty()) {
    throw std::invalid_argument("--model is required: the folder that was training's --out_dir");
  }
  SavedModel model(request, asked.model, Prefer::kBest);
  data::LineReader input = data::LineReader::standard_input();
  SourceEncoder encoder = model.encoder(input.name());
  for (bool more = true; more;) {
    data::Sentences sources;
    std::exception_ptr bad_line;
    try {
      more = read_chunk(input, encoder, model.chunk_size(), sources);
    } catch (const data::InputError&) {
      bad_line = std::current_exception();  // The lines before it still get their answers.
    }
    if (!sources.empty()) report::print(join_lines(model.translate(sources)));
    if (bad_line) std::rethrow_exception(bad_line);
  }
  encoder.finish();
  model.report_speed();
}

void translate_file(const settings::Request& request) {
  const Settings asked = request.resolve();
  check_file_flags(asked);
  const std::vector<std::string> lines = data::read_lines(asked.inference_input_file);
  const std::vector<std::string> references = read_references(asked, lines.size());
  const std::vector<std::size_t> chosen = chosen_lines(asked, lines.size());

  SavedModel model(request, asked.out_dir, Prefer::kLatest);
  SourceEncoder encoder = model.encoder(asked.inference_input_file);
  std::vector<data::Sentences> chunks;
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    if (i % model.chunk_size() == 0) chunks.emplace_back();
    encoder.add(lines[chosen[i]], static_cast<std::int64_t>(chosen[i]) + 1, chunks.back());
  }
  encoder.finish();

  // The output may be a device or a pipe, so it is written in place.
  const fs::path path = asked.inference_output_file;
  if (path.has_parent_path()) store::make_folder(path.parent_path());
  store::File output(path, O_WRONLY | O_CREAT | O_TRUNC);
  std::vector<std::string> translations;
  for (const data::Sentences& chunk : chunks) {
    const std::vector<std::string> done = model.translate(chunk);
    output.write(join_lines(done));
    if (!references.empty()) translations.insert(translations.end(), done.begin(), done.end());
  }
  model.report_speed();
  if (!references.empty()) print_scores(model, translations, references, chosen);
}

}  // namespace baton::decode
