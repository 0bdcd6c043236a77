#include "src/report/page/sections.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "src/base/console.h"
#include "src/report/page/charts.h"
#include "src/report/page/html.h"
#include "src/report/trace.h"
#include "src/report/uses.h"
#include "src/settings/options.h"

namespace baton::report {
namespace {

using parallel::kUses;
using parallel::Use;

constexpr std::size_t kMostRanks = 32;

/// Baton's own words, in which `this` is code.
std::string prose(std::string_view text) {
  const bool paired = std::ranges::count(text, '`') % 2 == 0;
  std::string html;
  bool open = false;
  for (const char c : escaped(text)) {
    if (c == '`' && paired) {
      open = !open;
      html += open ? "<code>" : "</code>";
    } else {
      html += c;
    }
  }
  return html;
}

/// All its arguments are HTML.
std::string section(std::string_view id, std::string_view title, std::string_view lead,
                    std::string_view body = "") {
  return fmt::format("<section id='{}'><h2>{}</h2>\n<p>{}</p>\n{}</section>\n", id, title, lead,
                     body);
}

std::string counted(int count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

std::string percent(double share) {
  return fmt::format("{:.1f}%", 100 * share);
}

Key key_of(Use use, std::string figure = "") {
  return {std::string(names_of(use).key), std::string(names_of(use).label), std::move(figure)};
}

std::vector<Point> curve(const std::vector<store::Record>& records, std::string_view key) {
  std::vector<Point> points;
  for (const store::Record& record : records) {
    const auto step = record.number("step");
    const auto value = record.number(key);
    if (step && value) points.push_back({*step, *value});
  }
  return points;
}

/// From the summary, or while there is none from the last record that has it.
std::optional<double> latest(const Run& run, std::string_view key) {
  if (const auto number = run.summary.number(key)) return number;
  for (const auto* records : {&run.metrics, &run.evaluations}) {
    if (const std::vector<Point> points = curve(*records, key); !points.empty()) {
      return points.back().y;
    }
  }
  return std::nullopt;
}

/// A run that is going on has no summary, and an older Baton put only its last start there. But no
/// run has taken less time than the steps that it has logged.
double wall_seconds(const Run& run) {
  double logged = 0;
  double last_step = 0;
  for (const Point& point : curve(run.metrics, "step_ms")) {
    logged += (point.x - std::exchange(last_step, point.x)) * point.y / 1000;
  }
  return std::max({logged, run.times.seconds, run.summary.number("seconds").value_or(0)});
}

std::string tiles(const Run& run) {
  std::string html;
  const auto tile = [&](const std::string& figure, std::string_view name) {
    html += fmt::format("<div class='tile'><b>{}</b>{}</div>", figure, name);
  };
  const auto add = [&](std::string_view key, std::string_view name, const auto& format) {
    if (const auto number = latest(run, key)) tile(format(*number), name);
  };
  const auto decimals = [](double number) { return fmt::format("{:.2f}", number); };
  add("step", "steps", [](double number) { return fmt::format("{:.0f}", number); });
  if (const double seconds = wall_seconds(run); seconds > 0) {
    const std::int64_t starts = run.times.starts;
    tile(duration(std::min(seconds, 1e12)),
         starts > 1 ? fmt::format("of wall time, in {} starts", starts) : "of wall time");
  }
  add("wps", "words a second", short_number);
  add("dev_ppl", "dev perplexity",
      [&](double number) { return number < 1000 ? decimals(number) : short_number(number); });
  add("best_dev_bleu", "best dev BLEU", decimals);
  add("test_bleu", "test BLEU", decimals);
  add("test_sacrebleu", "test sacreBLEU", decimals);
  return "<div class='tiles'>" + html + "</div>\n";
}

Lane share_lane(std::string name, const parallel::TimeSpent& spent) {
  Lane lane{std::move(name)};
  double end = 0;
  for (const Use use : kUses) {
    const Key key = key_of(use, percent(spent.share(use)));
    const double begin = std::exchange(end, end + 100 * spent.share(use));
    lane.bars.push_back({begin, end, key.colour, use == Use::kPipelineIdle ? "" : key.figure,
                         key.name + ": " + key.figure});
  }
  return lane;
}

/// A span of compute names its passes, with commas between them.
std::string_view colour_of_passes(std::string_view names) {
  const auto colour = [](std::string_view name) -> std::string_view {
    if (name.starts_with("forward")) return "forward";
    return name.starts_with("backward") || name.starts_with("weights") ? "backward" : "update";
  };
  const std::string_view first = colour(names);
  for (std::size_t comma = 0; (comma = names.find(", ", comma + 1)) != std::string_view::npos;) {
    if (names.size() >= kTimelineNameBytes || colour(names.substr(comma + 2)) != first) {
      return "compute";
    }
  }
  return first;
}

Bar span_bar(const parallel::Span& span) {
  const Key key = key_of(span.use);
  Bar bar{span.begin, span.end, key.colour, "",
          fmt::format("{}{}{}, {} ms", key.name, span.name.empty() ? "" : ": ", span.name,
                      short_number(span.end - span.begin))};
  if (span.use != Use::kCompute) return bar;
  bar.label = span.name;
  bar.colour = colour_of_passes(span.name);
  return bar;
}

void add_plan_lanes(const PlanFigures& plan, std::vector<Lane>& lanes) {
  const std::string size = counted(plan.ranks, "device", "devices") + ", " +
                           counted(plan.micro_batches, "micro-batch", "micro-batches");
  Lane predicted{.figure = short_number(plan.step_ms) + " ms predicted"};
  double end = 0;
  for (const auto& [use, ms] :
       {std::pair(Use::kCompute, plan.step_ms - plan.exchange_ms - plan.idle_ms),
        std::pair(Use::kCommunication, plan.exchange_ms),
        std::pair(Use::kPipelineIdle, plan.idle_ms)}) {
    const Key key = key_of(use, short_number(ms) + " ms");
    const double begin = std::exchange(end, end + ms);
    predicted.bars.push_back({begin, end, key.colour, "", key.name + ": " + key.figure});
  }
  const std::size_t first = lanes.size();
  if (plan.measured_ms) {
    const std::string figure = short_number(*plan.measured_ms) + " ms measured";
    lanes.push_back({.bars = {{0, *plan.measured_ms, "measured", "", figure}}, .figure = figure});
    predicted.joined = true;
  }
  lanes.push_back(std::move(predicted));
  lanes[first].name = plan.strategy;
  lanes[first].note = size;
}

/// One sentence, with its outputs from the first scoring to the last.
std::string sample_history(const std::vector<store::Record>& samples, const store::Record& newest) {
  constexpr std::size_t kMostOutputs = 5;
  const auto row = [](std::string_view name, const std::string& text) {
    return fmt::format("<dt>{}</dt><dd dir=auto>{}</dd>\n", name, escaped(text));
  };
  std::vector<const store::Record*> history;
  for (const store::Record& sample : samples) {
    if (sample.count("line") == newest.count("line") &&
        sample.text("source") == newest.text("source")) {
      history.push_back(&sample);
    }
  }
  std::string rows =
      row("source", newest.text("source")) + row("reference", newest.text("reference"));
  const std::size_t shown = std::min(history.size(), kMostOutputs);
  for (std::size_t i = 0; i < shown; ++i) {
    const store::Record& sample = *history[shown > 1 ? i * (history.size() - 1) / (shown - 1) : 0];
    rows += row(fmt::format("step {}", sample.count("step").value_or(0)), sample.text("output"));
  }
  return "<dl class='sample'>\n" + rows + "</dl>\n";
}

/// As HTML.
std::string provenance(const Planning& planning) {
  return fmt::format("{}{}, batch {}, block times: {}", escaped(planning.hardware),
                     planning.emulated ? " (emulated)" : "", planning.batch_size,
                     escaped(planning.block_times));
}

}  // namespace

std::string heading(const Run& run) {
  const auto setting = [&](std::string_view key) {
    const auto found = std::ranges::find(run.settings.entries(), key, &store::Record::Entry::first);
    if (found == run.settings.entries().end()) return std::string("?");
    return "<bdi>" + escaped(settings::to_text(found->second)) + "</bdi>";
  };
  std::string facts = fmt::format(
      "{} → {} · {} + {} layers of {} units · {} attention · {}", setting("src"), setting("tgt"),
      setting("num_encoder_layers"), setting("num_decoder_layers"), setting("num_units"),
      run.settings.text("attention").empty() ? "no" : setting("attention"), setting("optimizer"));
  if (const std::string device = run.summary.text("device"); !device.empty()) {
    facts += fmt::format(" · {} on <bdi>{}</bdi>",
                         counted(std::ssize(run.rank_shares), "rank", "ranks"), escaped(device));
  }
  return fmt::format("<div class='brand'>BATON REPORT</div><h1>{}</h1>\n<p>{}</p>\n{}",
                     escaped(run.name), facts, tiles(run));
}

std::string learning_section(const Run& run) {
  const auto training = [&](const char* key) {
    return Series{"training", "c0", curve(run.metrics, key)};
  };
  const auto held_out = [&](const std::string& set, const char* metric) {
    return Series{set, set == "dev" ? "c1" : "c2", curve(run.evaluations, set + "_" + metric)};
  };
  const std::string charts =
      draw({"Perplexity", "step", {training("ppl"), held_out("dev", "ppl")}, true}) +
      draw({"BLEU", "step", {held_out("dev", "bleu"), held_out("test", "bleu")}}) +
      draw({"sacreBLEU, on ordinary text",
            "step",
            {held_out("dev", "sacrebleu"), held_out("test", "sacrebleu")}}) +
      draw({"Learning rate", "step", {training("lr")}}) +
      draw({"Words a second", "step", {training("wps")}});
  if (charts.empty()) return section("learning", "Learning", "Nothing has been logged yet.");
  return section("learning", "Learning",
                 "Training perplexity is with dropout on. BLEU is on tokenised text.",
                 "<div class='charts'>" + charts + "</div>");
}

std::string samples_section(const std::vector<store::Record>& samples) {
  if (samples.empty()) return "";
  std::string body;
  for (const store::Record& newest : samples) {
    if (newest.count("step") == samples.back().count("step"))
      body += sample_history(samples, newest);
  }
  return section("samples", "Sample translations",
                 "Sentences of the dev set, as they are scored, with the output at some scorings.",
                 body);
}

std::string time_section(const Run& run) {
  const char* title = "Where the time went";
  if (run.rank_shares.empty()) return section("time", title, "A run records this when it ends.");
  parallel::TimeSpent all;
  std::vector<Lane> lanes;
  for (const parallel::TimeSpent& spent : run.rank_shares) {
    for (const Use use : kUses) all[use] += spent[use];
    if (lanes.size() == kMostRanks) continue;
    lanes.push_back(share_lane(fmt::format("rank {}", lanes.size()), spent));
  }
  std::vector<Key> keys(kUses.size());
  std::ranges::transform(kUses, keys.begin(),
                         [&](Use use) { return key_of(use, percent(all.share(use))); });
  std::string body = draw(title, lanes, "%") + legend(keys);
  if (const std::string bottleneck = run.summary.text("bottleneck"); !bottleneck.empty()) {
    body += fmt::format("<p class='verdict'><b>Bottleneck: {}.</b> {}</p>", escaped(bottleneck),
                        prose(run.summary.text("remedy")));
  }
  return section("time", title, "Measured by events on each device, from the first update on.",
                 body);
}

std::string timeline_section(const Timeline& timeline) {
  const char* title = "Timeline";
  if (timeline.ranks.empty()) return section("timeline", title, "A run records this when it ends.");
  std::vector<Lane> lanes;
  std::set<std::string> colours;
  for (const parallel::RankUsage& rank : timeline.ranks) {
    lanes.push_back({fmt::format("rank {}", lanes.size()), rank.role});
    for (const parallel::Span& span : rank.spans) {
      colours.insert(lanes.back().bars.emplace_back(span_bar(span)).colour);
    }
  }
  std::vector<Key> keys = {{"forward", "forward"},
                           {"backward", "backward"},
                           {"update", "update"},
                           {"compute", "several passes"}};
  for (const Use use : std::span(kUses).subspan(1)) keys.push_back(key_of(use));
  std::erase_if(keys, [&](const Key& key) { return !colours.contains(key.colour); });
  return section(
      "timeline", title,
      prose(fmt::format("Steps {} to {} on each rank. On a GPU, passes that ran as one graph "
                        "are one bar, unless the run had `--trace`.",
                        timeline.first_step, timeline.last_step)),
      draw(title, lanes, " ms") + legend(keys));
}

std::string settings_section(const store::Record& settings) {
  std::string rows;
  for (const auto& [key, value] : settings.entries()) {
    const std::string text = settings::to_text(value);
    if (!text.empty()) rows += fmt::format("<dt>{}</dt><dd>{}</dd>\n", escaped(key), escaped(text));
  }
  return "<section><details><summary>Settings</summary><dl>\n" + rows +
         "</dl></details></section>\n";
}

std::string strategy_section(const std::vector<Planning>& plannings) {
  const char* title = "Strategies";
  if (plannings.empty()) {
    return section(
        "strategies", title,
        prose("Save the output of `baton compare --json`, and pass it as `--compare_json`."));
  }
  const auto measured = std::ranges::find_if(
      plannings, [](const Planning& planning) { return !planning.compared.empty(); });
  const Planning& planning = measured != plannings.end() ? *measured : plannings.front();
  std::vector<Lane> lanes;
  std::vector<Key> keys;
  if (planning.compared.empty()) {
    std::set<std::string> seen;
    for (const PlanFigures& plan : planning.candidates) {
      if (seen.insert(plan.strategy).second) add_plan_lanes(plan, lanes);
    }
  } else {
    for (const PlanFigures& plan : planning.compared) add_plan_lanes(plan, lanes);
    keys.push_back({"measured", "measured"});
  }
  for (const Use use : {Use::kCompute, Use::kCommunication, Use::kPipelineIdle}) {
    keys.push_back(key_of(use));
    keys.back().name.insert(0, "predicted ");
  }
  const std::string reason =
      planning.reason.empty() ? "" : "<p class='verdict'>" + escaped(planning.reason) + "</p>";
  return section(
      "strategies", title,
      fmt::format("The time of a step under the best plan of each kind. {}.", provenance(planning)),
      draw(title, lanes, " ms") + legend(keys) + reason);
}

std::string scaling_section(const std::vector<Planning>& plannings) {
  const char* title = "Predicted scaling";
  LineChart chart{.title = "Words a second", .x_name = "devices", .wide = true};
  std::string lead = "The best plan for each number of devices, at the same global batch.";
  for (const Planning& planning : plannings) {
    if (planning.scaling.empty()) continue;
    const std::string name = planning.hardware + (planning.emulated ? " (emulated)" : "");
    Series series{name, fmt::format("c{}", chart.series.size() % 6)};
    for (const PlanFigures& plan : planning.scaling) {
      series.points.push_back({static_cast<double>(plan.ranks), plan.words_per_second});
    }
    chart.series.push_back(std::move(series));
    lead += fmt::format(" {}.", provenance(planning));
  }
  if (chart.series.empty()) {
    return section("scaling", title,
                   prose("Save the output of `baton plan --json`, and pass it as `--plan_json`."));
  }
  if (const std::vector<Point>& points = chart.series.front().points; chart.series.size() == 1) {
    const Point last{points.back().x, points.front().y * points.back().x / points.front().x};
    chart.series.push_back({"perfect scaling", "ideal", {points.front(), last}});
  }
  return section("scaling", title, lead, draw(chart));
}

}  // namespace baton::report
