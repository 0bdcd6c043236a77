// Pairs from TSV and CSV: finds the delimiter, the header and the columns in the first rows.
// data/formats/pair_source.h declares it.

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <span>
#include <tuple>
#include <utility>

#include "data/formats/column_names.h"
#include "data/formats/csv_reader.h"
#include "data/formats/pair_source.h"
#include "data/text/text.h"

namespace baton::data {
namespace {

using Rows = std::span<const Row>;
using Match = ColumnNames::Match;

/// The most rows with text above the header.
constexpr std::size_t kMaxTitleRows = 20;

std::string_view cell_of(const Row& row, std::size_t column) {
  return column < row.cells.size() ? std::string_view(row.cells[column]) : "";
}

std::size_t filled_cells(const Row& row) {
  return row.cells.size() - static_cast<std::size_t>(std::ranges::count_if(row.cells, is_blank));
}

std::size_t usual_filled_width(Rows rows) {
  std::vector<std::size_t> widths;
  for (const Row& row : rows) widths.push_back(filled_width(row));
  return std::max<std::size_t>(usual_width(widths), 2);
}

bool holds_text(Rows rows, std::size_t column) {
  std::int64_t balance = 0;
  for (const Row& row : rows) {
    if (!is_blank(cell_of(row, column))) balance += is_number(row.cells[column]) ? -1 : 1;
  }
  return balance > 0;
}

bool holds_only_numbers(Rows rows, std::size_t column) {
  return !rows.empty() &&
         std::ranges::all_of(rows, [&](const Row& row) { return is_number(cell_of(row, column)); });
}

bool has_row_numbers(Rows rows, Columns columns) {
  return std::ranges::any_of(columns, [&](std::size_t column) {
    std::vector<std::string_view> cells;
    for (const Row& row : rows) cells.push_back(cell_of(row, column));
    return are_row_numbers(cells);
  });
}

/// What R, pandas, databases and spreadsheets write in place of text that they lack or have lost.
bool marks_missing_value(std::string_view cell) {
  constexpr std::string_view kMarks[] = {"NA",   "<NA>",   "NaN",   "nan",     "NULL",   "\\N",
                                         "#N/A", "#NAME?", "#REF!", "#VALUE!", "#ERROR!"};
  return std::ranges::find(kMarks, cell) != std::end(kMarks);
}

/// The names that pandas and R give to columns that have none.
bool has_only_placeholders(const Row& row) {
  std::size_t index = 0;
  for (const std::string& cell : row.cells) {
    if (is_blank(cell)) continue;
    if (!is_placeholder(cell) && cell != std::to_string(index++)) return false;
  }
  return true;
}

class Table final : public PairSource {
 public:
  Table(LineReader reader, std::string_view suffix, const FormatOptions& options, Notes& notes)
      : csv_(std::move(reader), options.quotes), options_(options), names_(options), notes_(notes) {
    delimiter_ = choose_delimiter(suffix);
    const std::vector<Row> rows = sample(delimiter_);
    if (rows.empty()) return;
    find_layout(rows);
  }

  bool next(std::string& source, std::string& target) override {
    while (csv_.next(row_)) {
      if (!is_pair()) continue;
      const Place place = {csv_.name(), row_.line};
      if (row_.unquoted) notes_.add(place, "a row's cells are read without the quotes around them");
      if (row_.stray_quotes && delimiter_ != '\t') {
        notes_.warn(place, "a row's quotation marks are not as CSV has them, and are kept as text");
      }
      if (row_.undoubled)
        notes_.add(place, "a row's doubled quotation marks are read as single ones");
      source.swap(row_.cells[columns_[0]]);
      target.swap(row_.cells[columns_[1]]);
      if (source != target && (marks_missing_value(source) || marks_missing_value(target))) {
        notes_.warn(place,
                    "a cell such as NA or #NAME?, which may stand for lost text, is read as text");
      }
      join_lines(source, place, notes_);
      join_lines(target, place, notes_);
      return true;
    }
    return false;
  }

  std::int64_t line() const override { return row_.line; }

 private:
  /// The first rows that have text.
  std::vector<Row> sample(char delimiter) {
    std::vector<Row> rows = csv_.sample(delimiter);
    std::erase_if(rows, [](const Row& row) { return filled_width(row) == 0; });
    return rows;
  }

  std::string_view kind() const {
    if (delimiter_ == '\t') return "tab";
    if (delimiter_ == '|') return "bar";
    if (delimiter_ == ' ') return "space";
    return delimiter_ == ',' ? "comma" : "semicolon";
  }

  [[noreturn]] void fail(const Row& row, std::string_view problem) const {
    throw InputError(csv_.name(), row.line, problem);
  }

  std::string ask_about(const Row& row) const {
    return ask_for_columns(row.cells, options_.columns_flag);
  }

  char choose_delimiter(std::string_view suffix) {
    const bool csv = suffix == ".csv";
    std::vector<Row> rows = sample('\t');
    const auto with_tabs = std::ranges::count_if(
        rows, [&](const Row& row) { return row.cells.size() > 1 && !(csv && row.stray_quotes); });
    if (2 * with_tabs >= std::ssize(rows) || find_header(rows)) return '\t';

    // By default, R's write.table puts spaces between quoted cells.
    rows = sample(' ');
    if (!rows.empty() && rows.front().unquoted && names_.find(rows.front().cells).found())
      return ' ';

    // Sentences have commas too, but not the same number each, and with a space after them.
    char best = csv ? ',' : '\t';
    std::tuple<bool, double, std::int64_t> best_fit = {false, 0, 0};
    for (const char delimiter : {',', ';', '|'}) {
      rows = sample(delimiter);
      std::vector<std::size_t> widths;
      std::int64_t spaced = 0;
      for (const Row& row : rows) {
        widths.push_back(row.stray_quotes ? 1 : row.cells.size());
        spaced +=
            std::ranges::count_if(row.cells, [](auto& cell) { return cell.starts_with(' '); });
      }
      const double regular = static_cast<double>(std::ranges::count(widths, usual_width(widths))) /
                             static_cast<double>(rows.size());
      const bool header = find_header(rows).has_value();
      const bool evident = regular == 1 && spaced == 0;
      const bool plausible = evident || (csv && regular >= 0.5);
      if (!header && (delimiter == '|' || !plausible)) continue;
      if (const auto fit = std::tuple(header, regular, -spaced); fit > best_fit) {
        best = delimiter;
        best_fit = fit;
      }
    }
    return best;
  }

  /// The first row that names both columns.
  std::optional<std::size_t> find_header(Rows rows) const {
    for (std::size_t i = 0; i < std::min(rows.size(), kMaxTitleRows + 1); ++i) {
      const Match match = names_.find(rows[i].cells);
      if (match.kind == Match::kNone) continue;
      // Some corpora give the two languages' codes beside every pair.
      const auto repeats = [&](std::size_t column) {
        return cell_of(rows[i + 1], column) == rows[i].cells[column];
      };
      const bool in_every_row = i + 1 < rows.size() && rows[i].cells != rows[i + 1].cells &&
                                std::ranges::all_of(match.columns, repeats);
      return in_every_row ? std::nullopt : std::optional(i);
    }
    return std::nullopt;
  }

  /// Whether the first of `rows` is a header, though it does not name both columns.
  bool has_other_header(Rows rows) const {
    const std::size_t width = usual_filled_width(rows);
    const Row& first = rows.front();
    for (std::size_t column = 0; width > 2 && column < width; ++column) {
      if (holds_only_numbers(rows.subspan(1), column) && !is_number(cell_of(first, column)))
        return true;
    }
    if (has_only_placeholders(first)) return true;
    return names_.names_languages(first.cells) &&
           (rows.size() == 1 || !names_.names_languages(rows[1].cells));
  }

  void find_layout(Rows rows) {
    const Rows top = rows.first(std::min(rows.size(), kMaxTitleRows + 1));
    const auto full = std::ranges::find_if(top, [](auto& row) { return filled_cells(row) > 1; });
    const auto first_full = static_cast<std::size_t>(full == top.end() ? 0 : full - top.begin());
    std::optional<std::size_t> at = find_header(rows);
    if (!at && !options_.names[0].empty()) {
      fail(rows[first_full],
           fmt::format("no header has both {} and {}: {}", quote(options_.names[0]),
                       quote(options_.names[1]), ask_about(rows[first_full])));
    }
    if (!at && full != top.end() && has_other_header(rows.subspan(first_full))) at = first_full;

    if (at) {
      read_header(rows.subspan(*at));
    } else {
      // Without a header, only a row that could not be a pair is a title.
      std::size_t titles = 0;
      while (titles < std::min(first_full, rows.size() / 2) &&
             (rows[titles].cells.size() == 1 || rows[titles].cells[0] == "sep="))
        ++titles;
      first_line_ = rows[titles].line;
      width_ = usual_filled_width(rows);
      if (options_.numbers[0] == 0) {
        columns_ = text_columns(rows[first_full], rows.subspan(titles));
        check_first_pair(rows.subspan(titles));
      }
    }
    if (options_.numbers[0] > 0) {
      columns_ = {options_.numbers[0] - 1U, options_.numbers[1] - 1U};
      // Other columns of a TSV may be ragged, but in a CSV that is a sign of an unquoted delimiter.
      width_ = delimiter_ == '\t' ? kMaxColumns : std::max(width_, std::ranges::max(columns_) + 1);
    }
    if (at) {
      for (std::size_t side = 0; side < 2; ++side) titles_[side] = cell_of(header_, columns_[side]);
    } else if (delimiter_ == '\t' && columns_ == Columns{0, 1}) {
      return;
    }
    const auto describe = [&](std::size_t side) {
      return fmt::format("{} is column {}{}", options_.languages[side], columns_[side] + 1,
                         at ? " " + quote(titles_[side]) : "");
    };
    notes_.add({csv_.name(), at ? header_.line : first_line_},
               fmt::format("{}-separated, {}; {} and {}", kind(),
                           at ? "with this header" : "with no header", describe(0), describe(1)));
  }

  /// `rows` have no header that is known, but their first may be one all the same.
  void check_first_pair(Rows rows) {
    const Place place = {csv_.name(), first_line_};
    const Row& first = rows.front();
    if (has_row_numbers(rows.subspan(1), columns_)) {
      if (!has_row_numbers(rows, columns_)) {
        fail(first, fmt::format("has row numbers and one column of text, but each language needs a "
                                "column of its own; to translate the numbers, give {}=1,2",
                                options_.columns_flag));
      }
      notes_.warn(place, "row numbers are read as sentences; is a language missing?");
    }
    const auto has_single_words = [&](const Row& row) {
      return std::ranges::all_of(columns_, [&](std::size_t column) {
        return split_tokens(cell_of(row, column)).size() == 1;
      });
    };
    constexpr std::size_t kEnoughToJudge = 20;
    if (rows.size() >= kEnoughToJudge && has_single_words(first) &&
        std::ranges::none_of(rows.first(kEnoughToJudge).subspan(1), has_single_words)) {
      notes_.warn(place, fmt::format("the first row is read as a pair; if it is a header, give the "
                                     "source's and the target's title with {}",
                                     options_.columns_flag));
    }
  }

  /// `rows` starts at the header.
  void read_header(Rows rows) {
    header_ = rows.front();
    Rows data = rows.subspan(1);
    // "Source" and "Target" may have the languages below them.
    const Match upper = names_.find(header_.cells);
    const Match lower = data.empty() ? Match{} : names_.find(data.front().cells);
    if (upper.kind == Match::kByRole && lower.kind == Match::kByLanguage &&
        std::ranges::is_permutation(upper.columns, lower.columns)) {
      header_ = data.front();
      data = data.subspan(1);
    }
    first_line_ = header_.line + 1;
    // R's write.table gives the row names no title.
    const std::size_t wider = header_.cells.size() + 1;
    if (holds_only_numbers(data, 0) &&
        std::ranges::all_of(data, [&](const Row& row) { return row.cells.size() == wider; }) &&
        std::ranges::any_of(data, [&](const Row& row) { return filled_width(row) == wider; })) {
      header_.cells.emplace(header_.cells.begin());
    }
    width_ = header_.cells.size();
    if (options_.numbers[0] > 0) return;
    if (const Match match = names_.find(header_.cells);
        match.found() &&
        std::ranges::none_of(
            data, [&](const Row& row) { return names_.contradicts(match, row.cells); }) &&
        (!options_.names[0].empty() || !has_row_numbers(data, match.columns))) {
      columns_ = match.columns;
    } else if (has_only_placeholders(header_)) {
      columns_ = text_columns(header_, data);
    } else {
      fail(header_, fmt::format("this header does not show which column is {} and which {}: {}",
                                options_.languages[0], options_.languages[1], ask_about(header_)));
    }
  }

  /// The only two columns that are neither numbers nor empty. A refusal shows `example`.
  Columns text_columns(const Row& example, Rows rows) const {
    if (width_ == 2) return {0, 1};
    std::vector<std::size_t> columns;
    for (std::size_t column = 0; column < width_; ++column) {
      if (holds_text(rows, column)) columns.push_back(column);
    }
    if (columns.size() == 2) return {columns[0], columns[1]};
    fail(example, fmt::format("has {} {}-separated fields, and no header names the languages: {}",
                              width_, kind(), ask_about(example)));
  }

  /// Checks `row_`, and notes why if it is no pair.
  bool is_pair() {
    const Place place = {csv_.name(), row_.line};
    const std::size_t width = filled_width(row_);
    if (width == 0) {
      notes_.add(place, "an empty row is skipped");
      return false;
    }
    if (row_.line < first_line_) {
      if (row_.line != header_.line) notes_.warn(place, "a row above the table is skipped");
      return false;
    }
    if (row_.cells.size() <= std::ranges::max(columns_)) {
      skip_footer();
      return false;
    }
    if (width > width_) {
      fail(row_,
           fmt::format("has {} {}-separated fields, not {}; put quotation marks around a text "
                       "that has a {} in it. Here {}",
                       width, kind(), width_, kind(), ask_about(row_)));
    }
    if (header_.line == 0) return true;
    // Files that were joined with cat repeat the header, perhaps in the other order.
    const auto has_titles = [&] {
      return row_.cells[columns_[0]] == titles_[0] && row_.cells[columns_[1]] == titles_[1];
    };
    for (int order = 0; order < 2; ++order) {
      if (has_titles()) {
        notes_.add(place, "a repeat of the header is skipped");
        return false;
      }
      std::swap(columns_[0], columns_[1]);
    }
    return true;
  }

  /// A row that lacks a column is refused, unless it is a last remark below a table with a header.
  void skip_footer() {
    bool last = header_.line > 0 && row_.cells.size() == 1;
    for (Row later; last && csv_.next(later);) last = filled_width(later) == 0;
    if (last) return notes_.warn({csv_.name(), row_.line}, "a last row of one cell is skipped");
    if (row_.cells.size() > 1) {
      fail(row_, fmt::format("has {} {}-separated fields, but field {} is needed",
                             row_.cells.size(), kind(), std::ranges::max(columns_) + 1));
    }
    fail(row_, fmt::format("has no {}; a corpus is one TSV, CSV, JSON Lines or TMX file with both "
                           "languages, or the two files PREFIX.{} and PREFIX.{}",
                           kind(), options_.languages[0], options_.languages[1]));
  }

  CsvReader csv_;
  FormatOptions options_;
  ColumnNames names_;
  Notes& notes_;

  char delimiter_ = '\t';
  Row header_;  ///< Its line is 0 if there is none.
  std::array<std::string, 2> titles_;
  std::int64_t first_line_ = 0;  ///< No pair lies above it.
  Columns columns_ = {0, 1};
  std::size_t width_ = 2;  ///< No cell past these has text.
  Row row_;
};

}  // namespace

std::unique_ptr<PairSource> open_table(LineReader reader, std::string_view suffix,
                                       const FormatOptions& options, Notes& notes) {
  return std::make_unique<Table>(std::move(reader), suffix, options, notes);
}

}  // namespace baton::data
