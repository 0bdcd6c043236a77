#pragma once

#include <string>
#include <vector>

// Charts as HTML with inline SVG. Every string is plain text, and colours are classes of the page.

namespace baton::report {

struct Point {
  double x = 0;
  double y = 0;
};

struct Series {
  std::string name;
  std::string colour;
  std::vector<Point> points;  ///< By ascending x.
};

struct LineChart {
  std::string title;
  std::string x_name;
  std::vector<Series> series;
  bool logarithmic = false;  ///< Otherwise y starts at zero, as x always does.
  bool wide = false;
};

/// Empty if no series has a point that can be drawn.
std::string draw(const LineChart& chart);

struct Bar {
  double begin = 0;
  double end = 0;
  std::string colour;
  std::string label;  ///< Written on the bar if it fits.
  std::string tip;
};

struct Lane {
  std::string name;
  std::string note;  ///< Beneath the name.
  std::vector<Bar> bars;
  std::string figure;   ///< After the last bar.
  bool joined = false;  ///< It belongs to the lane above, and lies close to it.
};

/// Lanes of bars along one axis, whose numbers are followed by `unit`.
std::string draw(const std::string& title, const std::vector<Lane>& lanes, const std::string& unit);

struct Key {
  std::string colour;
  std::string name;
  std::string figure;
};

std::string legend(const std::vector<Key>& keys);

}  // namespace baton::report
