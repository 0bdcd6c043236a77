#include "data/formats/csv_reader.h"

#include <csv.h>

#include <algorithm>
#include <map>
#include <new>
#include <string_view>
#include <utility>

#include "data/text/text.h"
#include "data/text/utf8.h"

namespace baton::data {
namespace {

constexpr std::size_t kNone = std::string_view::npos;
constexpr std::size_t kSampleRows = 200;
constexpr std::size_t kSampleBytes = std::size_t{1} << 20;

void free_parser(csv_parser* parser) {
  csv_free(parser);
  delete parser;
}

/// What libcsv's callbacks fill. No exception may pass through its C code.
struct Parsed {
  std::vector<std::string>& cells;
  bool ended = false;
  bool out_of_memory = false;

  static void add_cell(void* text, std::size_t size, void* self) noexcept {
    auto& parsed = *static_cast<Parsed*>(self);
    try {
      parsed.cells.emplace_back(std::string_view(static_cast<const char*>(text), size));
    } catch (const std::exception&) {
      parsed.out_of_memory = true;
    }
  }
  static void end_row(int /*terminator*/, void* self) { static_cast<Parsed*>(self)->ended = true; }
};

/// For a line without quoting. What lies past the most columns stays in one last cell.
void split(std::string_view line, char delimiter, std::vector<std::string>& cells) {
  std::size_t count = 0;
  for (std::size_t end = 0; end != kNone; line.remove_prefix(end + 1), ++count) {
    end = count < kMaxColumns ? line.find(delimiter) : kNone;
    if (count == cells.size()) cells.emplace_back();
    cells[count] = line.substr(0, end);
  }
  cells.resize(count);
}

bool has_single_mark(std::string line) {
  replace_all(line, "\"\"", "");
  return line.find('"') != kNone;
}

}  // namespace

std::size_t filled_width(const Row& row) {
  std::size_t width = row.cells.size();
  while (width > 0 && is_blank(row.cells[width - 1])) --width;
  return width;
}

std::size_t usual_width(const std::vector<std::size_t>& widths) {
  std::map<std::size_t, int> counts = {{0, 0}};
  for (const std::size_t width : widths) {
    if (width > 1) ++counts[width];
  }
  return std::ranges::max_element(counts, {}, [](const auto& one) { return one.second; })->first;
}

CsvReader::CsvReader(LineReader reader, Quotes quotes)
    : reader_(std::move(reader)), quotes_(quotes), parser_(new csv_parser{}, free_parser) {
  constexpr std::size_t kGrowthBytes = std::size_t{256} << 10;
  csv_init(parser_.get(), CSV_STRICT);
  csv_set_blk_size(parser_.get(), kGrowthBytes);
  csv_set_space_func(parser_.get(), [](unsigned char c) { return c == ' ' ? 1 : 0; });
  csv_set_term_func(parser_.get(), [](unsigned char c) { return c == '\n' ? 1 : 0; });
}

std::vector<Row> CsvReader::sample(char delimiter) {
  delimiter_ = delimiter;
  csv_set_delim(parser_.get(), static_cast<unsigned char>(delimiter));
  all_quotes_ = delimiter != '\t' || quotes_ == Quotes::kRemove;
  seen_stray_ = quotes_all_text_ = false;
  width_ = 0;
  std::vector<std::size_t> widths;
  for (const Row& row : first_rows()) {
    if (!row.unquoted) widths.push_back(row.cells.size());
  }
  width_ = usual_width(widths);
  seen_stray_ = false;
  quoted_cells_ = bare_cells_ = 0;
  first_rows();
  // One pair may well be a quotation.
  quotes_all_text_ = quoted_cells_ > std::max<std::int64_t>(bare_cells_, 2);
  all_quotes_ = all_quotes_ || quotes_all_text_;
  return first_rows();
}

std::vector<Row> CsvReader::first_rows() {
  std::vector<Row> rows;
  std::size_t bytes = 0;
  std::size_t with_text = 0;
  for (Row row; with_text < kSampleRows && bytes < kSampleBytes && read_row(row);) {
    for (const std::string& cell : row.cells) {
      bytes += sizeof row + cell.size();
      bare_cells_ += is_blank(cell) || is_number(cell) ? 0 : 1;
    }
    with_text += filled_width(row) > 0 ? 1 : 0;
    rows.push_back(row);
  }
  used_ = 0;
  return rows;
}

bool CsvReader::next(Row& row) {
  for (; used_ > 0; --used_) ahead_.pop_front();
  return read_row(row);
}

const std::string* CsvReader::line_ahead(std::size_t offset) {
  for (std::string line; ahead_.size() <= used_ + offset;) {
    if (!reader_.next(line)) return nullptr;
    // Files that were joined with cat each bring their mark.
    if (line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
    ahead_.push_back(std::exchange(line, {}));
  }
  return &ahead_[used_ + offset];
}

bool CsvReader::read_row(Row& row) {
  const std::string* const line = line_ahead(0);
  if (line == nullptr) return false;
  row.line = reader_.line_number() - static_cast<std::int64_t>(ahead_.size() - used_) + 1;
  row.unquoted = row.stray_quotes = row.undoubled = false;
  std::size_t lines = 0;
  if (quotes_ != Quotes::kKeep && line->find('"') != kNone) {
    lines = parse(row, false);
    if (lines == 0) lines = parse(row, true);
    if (lines > 0 && !all_quotes_ && lines_are_whole_rows(row, lines)) lines = 0;
    row.stray_quotes = lines == 0;
    seen_stray_ = seen_stray_ || row.stray_quotes;
    seen_single_ = seen_single_ || has_single_mark(*line);
    // readr's write_tsv quotes no cell, and doubles every mark all the same.
    row.undoubled = row.stray_quotes && !all_quotes_ && !seen_single_;
  }
  if (lines > 0) {
    restore_needless_quotes(row);
  } else {
    split(*line, delimiter_, row.cells);
    if (row.undoubled) {
      for (std::string& cell : row.cells) replace_all(cell, "\"\"", "\"");
    }
  }
  used_ += std::max<std::size_t>(lines, 1);
  return true;
}

// Returns the lines that the row takes, or 0 if its quoting is not CSV's. With `backslashes`, a
// mark inside a cell is \" and not "", as R's write.table has it.
std::size_t CsvReader::parse(Row& row, bool backslashes) {
  csv_fini(parser_.get(), nullptr, nullptr, nullptr);  // It forgets a row that failed.
  row.cells.clear();
  quoted_.clear();
  Parsed parsed{row.cells};
  std::size_t lines = 0;
  for (std::size_t bytes = 0; !parsed.ended; ++lines) {
    const std::string* const line = line_ahead(lines);
    if (line == nullptr || lines == kMaxRowLines) return 0;
    bytes += line->size();
    if (bytes > kMaxLineBytes) return 0;
    std::string text = *line + '\n';
    if (backslashes) replace_all(text, "\\\"", "\"\"");
    // libcsv does not say which cells were quoted, so it is fed up to each delimiter.
    for (std::string_view rest = text; !rest.empty();) {
      const std::size_t size = std::min(rest.find(delimiter_), rest.size() - 1) + 1;
      if (quoted_.size() == row.cells.size())
        quoted_.push_back(rest[rest.find_first_not_of(' ')] == '"');
      const std::size_t read =
          csv_parse(parser_.get(), rest.data(), size, Parsed::add_cell, Parsed::end_row, &parsed);
      if (parsed.out_of_memory || csv_error(parser_.get()) == CSV_ENOMEM) throw std::bad_alloc();
      if (read != size || row.cells.size() > kMaxColumns) return 0;
      rest.remove_prefix(size);
    }
  }
  return lines;
}

// In a file that quotes nothing, a quotation may open in one cell and close in a later one. Read as
// CSV, that would join cells or lines which are complete as they stand.
bool CsvReader::lines_are_whole_rows(const Row& row, std::size_t lines) {
  for (std::size_t i = 0; i < lines; ++i) {
    const auto cells = static_cast<std::size_t>(std::ranges::count(*line_ahead(i), delimiter_)) + 1;
    if (lines == 1 && cells == row.cells.size()) return false;
    if (line_ahead(i)->empty()) continue;
    if (cells != (width_ > 0 ? width_ : 2)) return false;
  }
  return true;
}

void CsvReader::restore_needless_quotes(Row& row) {
  const char* const reasons = seen_stray_ ? "\"\t\n" : "\"\t\n,;";
  for (std::size_t i = 0; i < row.cells.size(); ++i) {
    std::string& cell = row.cells[i];
    if (!quoted_[i]) {
      if (quotes_all_text_ && cell == "NA") cell.clear();  // R's missing value.
      continue;
    }
    if (all_quotes_ || cell.empty() || cell.find_first_of(reasons) != kNone) {
      row.unquoted = true;
    } else {
      cell.insert(0, 1, '"').push_back('"');
    }
    if (is_blank(cell) || is_number(cell)) continue;
    ++quoted_cells_;
    --bare_cells_;
  }
}

}  // namespace baton::data
