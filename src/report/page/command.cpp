#include "src/report/page/command.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "src/base/console.h"
#include "src/base/file.h"
#include "src/plan/forecast.h"
#include "src/plan/output.h"
#include "src/report/page/html.h"
#include "src/report/page/sections.h"
#include "src/report/trace.h"
#include "src/report/uses.h"
#include "src/store/model_folder.h"

namespace baton::report {
namespace {

namespace fs = std::filesystem;

constexpr const char* kUsualCluster = "8xh100-nvlink";

/// For a file of the folder that the page can do without.
void read_if_sound(const fs::path& path, const std::function<void(const fs::path&)>& read) {
  if (!fs::exists(path)) return;
  try {
    read(path);
  } catch (const data::InputError& damage) {
    warn(fmt::format("{}; the page is drawn without it", damage.what()));
  }
}

Run read_run(const fs::path& folder) {
  if (!fs::is_directory(folder)) {
    throw data::InputError(fmt::format("there is no model folder {}", folder.string()));
  }
  Run run{.name = fs::canonical(folder).filename(),
          .settings = store::ModelFolder(folder).read_settings(),
          .metrics = read_journal(folder / "metrics.jsonl"),
          .evaluations = read_journal(folder / "evaluations.jsonl"),
          .samples = read_journal(folder / "samples.jsonl")};
  const std::vector<store::Record> times = read_journal(folder / kTimesFile);
  if (!times.empty()) run.times = RunTimes::from(times.back());
  read_if_sound(folder / "summary.json",
                [&](const fs::path& path) { run.summary = store::Record::read(path); });
  for (const store::Record& shares : run.summary.records("rank_time_shares")) {
    run.rank_shares.push_back(time_spent_in(shares));
  }
  if (run.rank_shares.empty()) run.rank_shares = run.times.ranks;
  read_if_sound(folder / kTimelineFile,
                [&](const fs::path& path) { run.timeline = read_timeline(path); });
  return run;
}

Planning read_planning(const fs::path& path) {
  return parse_planning(store::read_json_text(path), path);
}

/// What was measured or planned where the run took place, if anything.
std::vector<Planning> own_planning(const settings::Settings& settings) {
  if (!settings.compare_json.empty()) return {read_planning(settings.compare_json)};
  std::vector<Planning> found;
  for (const char* name : {"comparison.json", "planning.json"}) {
    if (!found.empty()) break;
    read_if_sound(fs::path(settings.model) / name,
                  [&](const fs::path& path) { found.push_back(read_planning(path)); });
  }
  return found;
}

/// For the run's model, on sentences of the benchmark's lengths, so that no corpus is needed.
Planning predict(const settings::Request& request, const Run& run, const std::string& cluster) {
  const store::ModelFolder folder(request.resolve().model);
  settings::Settings settings = request.resolve(run.settings, folder.settings_path());
  const store::Vocabularies words =
      folder.read_vocabularies(settings::vocabulary_options(settings));
  settings.cluster = cluster;
  settings.src_vocab_size = words.source.size();
  settings.tgt_vocab_size = words.target.size();
  if (settings.batch_tokens > 0) {
    settings.batch_size = std::max(settings.batch_tokens / settings.src_len, 1);
  }
  const plan::Task task(settings, 1);
  return parse_planning(plan::to_json(plan::forecast(task), task.model()), "the prediction");
}

}  // namespace

void write_page(const settings::Request& request) {
  const settings::Settings settings = request.resolve();
  if (settings.model.empty()) {
    throw std::invalid_argument("--model is required: the folder of a training run");
  }
  const Run run = read_run(settings.model);
  const std::vector<Planning> own = own_planning(settings);
  std::vector<Planning> others(settings.plan_json.size());
  std::ranges::transform(settings.plan_json, others.begin(), read_planning);
  if (!settings.cluster.empty()) {
    others.push_back(predict(request, run, settings.cluster));
  } else if (own.empty() && others.empty()) {
    try {
      others.push_back(predict(request, run, kUsualCluster));
    } catch (const std::exception& failure) {
      warn(fmt::format("the page has no prediction: {}", failure.what()));
    }
  }

  const std::string body =
      heading(run) + learning_section(run) + samples_section(run.samples) + time_section(run) +
      timeline_section(run.timeline) + strategy_section(own.empty() ? others : own) +
      scaling_section(others.empty() ? own : others) + settings_section(run.settings);
  const std::string page = html_page(run.name + " · Baton report", body);
  fs::path path = settings.output;
  if (path.empty()) {
    path = fs::path(settings.model) / "report.html";
    store::replace_file(path, page);
  } else {
    store::File(path, O_WRONLY | O_CREAT | O_TRUNC).write(page);  // It may be a pipe.
  }
  say(fmt::format("The report is in {}", path.string()));
}

}  // namespace baton::report
