#include "src/report/page/command.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

#include "src/report/console.h"
#include "src/report/page/html.h"
#include "src/report/page/sections.h"
#include "src/report/trace.h"
#include "src/store/file.h"
#include "src/store/model_folder.h"

namespace baton::report {
namespace {

namespace fs = std::filesystem;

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

  const std::string body =
      heading(run) + learning_section(run) + time_section(run) + timeline_section(run.timeline) +
      strategy_section(own.empty() ? others : own) +
      scaling_section(others.empty() ? own : others) + settings_section(run.settings);
  const fs::path path = settings.output.empty() ? fs::path(settings.model) / "report.html"
                                                : fs::path(settings.output);
  store::File(path, O_WRONLY | O_CREAT | O_TRUNC)
      .write(html_page(run.name + " · Baton report", body));
  say(fmt::format("The report is in {}", path.string()));
}

}  // namespace baton::report
