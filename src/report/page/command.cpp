#include "src/report/page/command.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

#include "src/plan/forecast.h"
#include "src/plan/output.h"
#include "src/base/console.h"
#include "src/report/page/html.h"
#include "src/report/page/sections.h"
#include "src/report/trace.h"
#include "src/base/file.h"
#include "src/store/model_folder.h"

namespace baton::report {
namespace {

namespace fs = std::filesystem;

constexpr const char* kUsualCluster = "8xh100-nvlink";

Run read_run(const fs::path& folder) {
  if (!fs::is_directory(folder)) {
    throw data::InputError(fmt::format("there is no model folder {}", folder.string()));
  }
  Run run{.name = fs::canonical(folder).filename(),
          .settings = store::ModelFolder(folder).read_settings(),
          .metrics = read_journal(folder / "metrics.jsonl"),
          .evaluations = read_journal(folder / "evaluations.jsonl")};
  if (const fs::path summary = folder / "summary.json"; fs::exists(summary)) {
    run.summary = store::Record::read(summary);
    run.rank_shares = read_rank_shares(summary);
  }
  if (fs::exists(folder / kTimelineFile)) run.timeline = read_timeline(folder / kTimelineFile);
  return run;
}

Planning read_planning(const fs::path& path) {
  return parse_planning(store::read_json_text(path), path);
}

/// What was measured or planned where the run took place, if anything.
std::vector<Planning> own_planning(const settings::Settings& settings) {
  if (!settings.compare_json.empty()) return {read_planning(settings.compare_json)};
  for (const char* name : {"comparison.json", "planning.json"}) {
    const fs::path path = fs::path(settings.model) / name;
    if (fs::exists(path)) return {read_planning(path)};
  }
  return {};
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
      heading(run) + learning_section(run) + time_section(run) + timeline_section(run.timeline) +
      strategy_section(own.empty() ? others : own) +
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
