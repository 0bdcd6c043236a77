// tensorflow/nmt's way to translate: from a file to a file.

#include <fcntl.h>
#include <fmt/format.h>

#include <charconv>
#include <numeric>

#include "data/io/line_reader.h"
#include "data/text/moses.h"
#include "src/base/console.h"
#include "src/base/file.h"
#include "src/decode/commands.h"
#include "src/decode/input.h"
#include "src/metrics/training_metrics.h"

namespace baton::decode {
namespace {

namespace fs = std::filesystem;
using settings::Settings;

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

/// `hypotheses` are for the chosen lines, and as the corpus would have them.
void print_scores(const Settings& settings, std::span<const std::string> hypotheses,
                  std::span<const std::string> all_references,
                  std::span<const std::size_t> chosen) {
  const data::Subwords subwords = data::parse_subwords(settings.subword_option);
  const std::string language = settings.moses_corpus ? settings.tgt : "";
  const bool ordinary = settings.moses_corpus && !settings.tokenized;
  std::vector<std::string> references;
  for (const std::size_t line : chosen) {
    const std::string joined = data::join_subwords(all_references[line], subwords);
    references.push_back(ordinary ? data::moses_tokenize(joined, language) : joined);
  }
  for (const std::string& metric : settings.metrics) {
    const double score =
        metrics::evaluate(metric, hypotheses, references, language, settings.training_tokenize);
    report::print(fmt::format("{}: {:.2f}\n", metric, score));
  }
}

}  // namespace

void translate_file(const settings::Request& request) {
  const Settings asked = request.resolve();
  check_file_flags(asked);
  const std::vector<std::string> lines = data::read_lines(asked.inference_input_file);
  const std::vector<std::string> references = read_references(asked, lines.size());
  const std::vector<std::size_t> chosen = chosen_lines(asked, lines.size());

  SavedModel model(request, asked.out_dir, store::Prefer::kLatest);
  Input input(model, model.options(), asked.inference_input_file);
  std::vector<Chunk> chunks;
  for (const std::size_t line : chosen) {
    if (chunks.empty() || chunks.back().sentences >= model.chunk_size()) chunks.emplace_back();
    chunks.back().add(input.read(lines[line], static_cast<std::int64_t>(line) + 1));
  }

  // The output may be a device or a pipe, so it is written in place.
  const fs::path path = asked.inference_output_file;
  if (path.has_parent_path()) store::make_folder(path.parent_path());
  store::File output(path, O_WRONLY | O_CREAT | O_TRUNC);
  std::vector<std::string> translations;
  for (Chunk& chunk : chunks) {
    const std::vector<Answer> answers = input.answer(chunk);
    output.write(format_answers(answers, model.layout()));
    if (references.empty()) continue;
    for (const Answer& answer : answers) translations.push_back(answer.tokenized);
  }
  input.finish();
  model.report_speed();
  if (!references.empty()) print_scores(model.settings(), translations, references, chosen);
}

}  // namespace baton::decode
