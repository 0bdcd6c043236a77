#include "src/report/page/charts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "src/report/page/html.h"

namespace baton::report {
namespace {

constexpr double kFullWidth = 990;
constexpr double kHalfWidth = 480;
constexpr double kLetterWidth = 6.6;
/// A longer series is averaged down to this many points, and a short one gets a dot on each.
constexpr std::size_t kMostPoints = 400;
constexpr std::size_t kMostDots = 40;
/// Axes cover this range at most, and whatever lies outside is left out.
constexpr double kLeast = 1e-30;
constexpr double kMost = 1e30;

/// Maps values to pixels.
class Axis {
 public:
  /// From zero. With `rounded` it goes on to the next tick.
  static Axis linear(double highest, int ticks, bool rounded) {
    Axis axis;
    if (highest < kLeast) highest = 1;
    const double power = std::pow(10, std::floor(std::log10(highest / ticks)));
    double step = power;
    for (const double factor : {2, 5, 10}) {
      if (highest / step > ticks * 1.001) step = factor * power;
    }
    axis.high_ = rounded ? std::ceil(highest / step - 1e-9) * step : highest;
    for (int i = 0; i * step <= axis.high_ * 1.001; ++i) axis.ticks_.push_back(i * step);
    return axis;
  }

  static Axis logarithmic(double lowest, double highest) {
    Axis axis;
    axis.logarithmic_ = true;
    axis.low_ = std::log10(lowest) - 0.05;
    axis.high_ = std::log10(highest) + 0.05;
    const double decades = axis.high_ - axis.low_;
    std::vector<double> factors = {1};
    if (decades < 2.5) factors = {1, 2, 5};
    if (decades < 0.8) factors = {1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8};
    const int stride = 1 + static_cast<int>(decades / 7);
    for (int power = std::floor(axis.low_); power <= axis.high_; power += stride) {
      for (const double factor : factors) {
        const double place = power + std::log10(factor);
        if (place >= axis.low_ && place <= axis.high_) axis.ticks_.push_back(std::pow(10, place));
      }
    }
    return axis;
  }

  Axis between(double from, double to) && {
    from_ = from;
    to_ = to;
    return std::move(*this);
  }

  double operator()(double value) const {
    const double place = logarithmic_ ? std::log10(value) : value;
    return from_ + (to_ - from_) * (place - low_) / (high_ - low_);
  }
  const std::vector<double>& ticks() const { return ticks_; }

 private:
  bool logarithmic_ = false;
  double low_ = 0;
  double high_ = 1;
  double from_ = 0;
  double to_ = 1;
  std::vector<double> ticks_;
};

bool on_an_axis(double value) {
  return value >= 0 && value <= kMost;
}

std::string text_at(double x, double y, std::string_view anchor, std::string_view text,
                    std::string_view style = "") {
  if (text.empty()) return "";
  return fmt::format("<text x='{:.1f}' y='{:.1f}' text-anchor='{}' class='{}'>{}</text>", x, y,
                     anchor, style, escaped(text));
}

std::string grid_line(Point from, Point to) {
  return fmt::format("<line class='grid' x1='{:.1f}' y1='{:.1f}' x2='{:.1f}' y2='{:.1f}'/>", from.x,
                     from.y, to.x, to.y);
}

std::string svg(std::string_view title, double width, double height, std::string_view shapes) {
  const std::string image =
      fmt::format("<svg viewBox='0 0 {} {}' role='img' aria-label='{}'>\n{}</svg>", width, height,
                  escaped(title), shapes);
  return width == kFullWidth ? "<div class='wide'>" + image + "</div>" : image;
}

std::vector<Point> drawable(std::vector<Point> points, bool logarithmic) {
  std::erase_if(points, [&](const Point& point) {
    return !on_an_axis(point.x) || !on_an_axis(point.y) || (logarithmic && point.y < kLeast);
  });
  const std::size_t group = (points.size() + kMostPoints - 1) / kMostPoints;
  std::vector<Point> means;
  for (std::size_t first = 0; first < points.size(); first += group) {
    const std::size_t count = std::min(group, points.size() - first);
    Point& mean = means.emplace_back();
    for (std::size_t i = first; i < first + count; ++i) {
      mean = {mean.x + points[i].x / count, mean.y + points[i].y / count};
    }
  }
  return means;
}

std::string draw_series(const Series& series, const std::string& x_name, const Axis& x,
                        const Axis& y) {
  std::string line;
  std::string dots;
  for (const Point& point : series.points) {
    line += fmt::format("{:.1f},{:.1f} ", x(point.x), y(point.y));
    if (series.points.size() > kMostDots || series.colour == "ideal") continue;
    dots += fmt::format(
        "<circle class='{}' cx='{:.1f}' cy='{:.1f}' r='3.5'><title>{}: {:.4g} ({} {:.0f})</title>"
        "</circle>",
        escaped(series.colour), x(point.x), y(point.y), escaped(series.name), point.y,
        escaped(x_name), point.x);
  }
  return fmt::format("<polyline class='{}' points='{}'/>{}\n", escaped(series.colour), line, dots);
}

std::string draw_bar(const Bar& bar, const Axis& x, double top, double height) {
  if (!on_an_axis(bar.begin) || !on_an_axis(bar.end) || bar.end <= bar.begin) return "";
  const double width = x(bar.end) - x(bar.begin);
  // A hairline parts neighbours of one colour.
  std::string shape = fmt::format(
      "<rect class='{}' x='{:.2f}' y='{}' width='{:.2f}' height='{}' rx='{}'><title>{}</title>"
      "</rect>",
      escaped(bar.colour), x(bar.begin), top, width > 3 ? width - 0.8 : width, height,
      width > 6 ? 2 : 0, escaped(bar.tip));
  if (width > kLetterWidth * bar.label.size() + 4) {
    shape += text_at(x(bar.begin) + width / 2, top + height / 2 + 4, "middle", bar.label, "on");
  }
  return shape + "\n";
}

}  // namespace

std::string draw(const LineChart& chart) {
  std::vector<Series> shown;
  std::vector<Key> keys;
  Point most;
  double least = kMost;
  for (const Series& series : chart.series) {
    std::vector<Point> points = drawable(series.points, chart.logarithmic);
    if (points.empty()) continue;
    for (const Point& point : points) {
      most = {std::max(most.x, point.x), std::max(most.y, point.y)};
      least = std::min(least, point.y);
    }
    shown.push_back({series.name, series.colour, std::move(points)});
    keys.push_back({series.colour, series.name});
  }
  if (shown.empty()) return "";

  const double width = chart.wide ? kFullWidth : kHalfWidth;
  const double bottom = chart.wide ? 260 : 190;
  const double left = 48;
  const double right = width - 14;
  const int x_ticks = static_cast<int>(std::clamp(most.x, 1.0, chart.wide ? 8.0 : 6.0));
  const Axis x = Axis::linear(most.x, x_ticks, false).between(left, right);
  const Axis y =
      (chart.logarithmic ? Axis::logarithmic(least, most.y) : Axis::linear(most.y, 5, true))
          .between(bottom, 12);
  std::string shapes = grid_line({left, bottom}, {right, bottom});
  for (const double tick : y.ticks()) {
    shapes += grid_line({left, y(tick)}, {right, y(tick)}) +
              text_at(left - 8, y(tick) + 4, "end", short_number(tick));
  }
  for (const double tick : x.ticks()) {
    shapes += text_at(x(tick), bottom + 18, "middle", short_number(tick));
  }
  shapes += text_at((left + right) / 2, bottom + 35, "middle", chart.x_name);
  for (const Series& series : shown) shapes += draw_series(series, chart.x_name, x, y);
  return fmt::format("<figure><figcaption><h3>{}</h3>{}</figcaption>{}</figure>\n",
                     escaped(chart.title), chart.series.size() > 1 ? legend(keys) : "",
                     svg(chart.title, width, bottom + 40, shapes));
}

std::string draw(const std::string& title, const std::vector<Lane>& lanes,
                 const std::string& unit) {
  constexpr double kBarHeight = 28;
  const auto name_width = [](const Lane& lane) { return 1.2 * kLetterWidth * lane.name.size(); };
  double most = 0;
  double left = 0;
  double right = 24;
  for (const Lane& lane : lanes) {
    left = std::max({left, name_width(lane), kLetterWidth * lane.note.size()});
    right = std::max(right, kLetterWidth * lane.figure.size() + 12);
    for (const Bar& bar : lane.bars) most = on_an_axis(bar.end) ? std::max(most, bar.end) : most;
  }
  // Notes that would take over a third of the width stand above their lanes.
  const bool beside = left + 16 <= kFullWidth / 3;
  const Axis x = Axis::linear(most, 8, false)
                     .between(16 + (beside ? left : 0), kFullWidth - std::min(right, 300.0));

  std::string bars;
  double bottom = -8;
  for (const Lane& lane : lanes) {
    const double top = bottom + (lane.joined ? 3 : beside ? 14 : 28);
    bottom = top + kBarHeight;
    if (beside) {
      bars += text_at(0, top + (lane.note.empty() ? 18 : 11), "start", lane.name, "name") +
              text_at(0, top + 26, "start", lane.note);
    } else {
      bars += text_at(x(0), top - 6, "start", lane.name, "name") +
              text_at(x(0) + name_width(lane) + 12, top - 6, "start", lane.note);
    }
    double end = 0;
    for (const Bar& bar : lane.bars) {
      bars += draw_bar(bar, x, top, kBarHeight);
      if (on_an_axis(bar.end)) end = std::max(end, bar.end);
    }
    bars += text_at(x(end) + 8, top + 18, "start", lane.figure);
  }
  std::string grid;
  for (const double tick : x.ticks()) {
    grid += grid_line({x(tick), 0}, {x(tick), bottom + 6}) +
            text_at(x(tick), bottom + 22, "middle", short_number(tick) + unit);
  }
  return svg(title, kFullWidth, bottom + 28, grid + bars);
}

std::string legend(const std::vector<Key>& keys) {
  std::string html = "<div class='legend'>";
  for (const Key& key : keys) {
    html +=
        fmt::format("<span><i class='{}'></i>{}{}</span>", escaped(key.colour), escaped(key.name),
                    key.figure.empty() ? "" : " <b>" + escaped(key.figure) + "</b>");
  }
  return html + "</div>\n";
}

}  // namespace baton::report
