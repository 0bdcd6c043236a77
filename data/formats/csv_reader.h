#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "data/formats/pair_source.h"
#include "data/io/line_reader.h"

struct csv_parser;

namespace baton::data {

/// The most lines that one row may take, through line breaks in quoted cells.
inline constexpr std::size_t kMaxRowLines = 1000;

struct Row {
  std::vector<std::string> cells;
  std::int64_t line = 0;      ///< Where it starts.
  bool unquoted = false;      ///< Quotation marks were removed.
  bool stray_quotes = false;  ///< It has marks that no CSV writer would put there, which stay.
  bool undoubled = false;     ///< Doubled marks outside any quoting were made single.
};

/// Streams the rows of delimited text. libcsv reads the quoting.
///
/// Tab-separated files come in two kinds. Spreadsheets, pandas and R quote cells as CSV does, while
/// `paste` and most corpora quote nothing, so that every mark is text. Under `Quotes::kAuto`, marks
/// around a cell are therefore removed only where a CSV writer had a reason to add them.
class CsvReader {
 public:
  CsvReader(LineReader reader, Quotes quotes);

  /// Sets the delimiter, and returns the first rows, which `next` will give again. It may be called
  /// any number of times before `next`.
  std::vector<Row> sample(char delimiter);

  /// False at the end.
  bool next(Row& row);

  const std::string& name() const { return reader_.name(); }

 private:
  const std::string* line_ahead(std::size_t offset);
  std::vector<Row> first_rows();
  bool read_row(Row& row);
  std::size_t parse(Row& row, bool backslashes);
  bool lines_are_whole_rows(const Row& row, std::size_t lines);
  void restore_needless_quotes(Row& row);

  LineReader reader_;
  Quotes quotes_;
  std::unique_ptr<csv_parser, void (*)(csv_parser*)> parser_;
  std::deque<std::string> ahead_;  ///< The lines last read from `reader_`.
  std::size_t used_ = 0;           ///< How many of them lie before the next row.
  std::vector<bool> quoted_;       ///< For each cell of the row that was parsed last.

  char delimiter_ = '\t';
  std::size_t width_ = 0;     ///< The cells in the first rows that have no quotes. 0 is unknown.
  bool all_quotes_ = false;   ///< Marks around a cell are never text.
  bool seen_stray_ = false;   ///< The file was not written by a CSV writer.
  bool seen_single_ = false;  ///< Some quotation mark was not doubled.
  bool quotes_all_text_ = false;
  std::int64_t quoted_cells_ = 0;
  std::int64_t bare_cells_ = 0;  ///< Those with text, in the rows read so far.
};

/// The count of cells up to the last one that has text.
std::size_t filled_width(const Row& row);

/// The commonest of `widths` above 1, the smaller on a tie, or 0 if there is none.
std::size_t usual_width(const std::vector<std::size_t>& widths);

}  // namespace baton::data
