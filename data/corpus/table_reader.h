#pragma once

#include <array>
#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "data/corpus/corpus.h"
#include "data/io/line_reader.h"

namespace baton::data {

/// Streams the pairs of one tab-separated file, without its header and a spreadsheet's quoting.
class TableReader {
 public:
  /// Takes the languages and the columns from `options`.
  TableReader(const std::filesystem::path& path, const CorpusOptions& options);

  /// False at the end. Throws `InputError` on a line of the wrong form.
  bool next(std::string& source, std::string& target);

 private:
  bool read_header();

  LineReader reader_;
  std::array<std::string, 2> languages_;
  bool columns_given_;
  std::array<std::size_t, 2> columns_ = {0, 1};  ///< From 0.
  std::size_t width_ = 2;                        ///< The most fields in a line. 0 is any.
  bool all_wrapped_;                             ///< The file has all its text in quotation marks.
  bool started_ = false;                         ///< It has had a line with two fields.

  std::string line_;
  std::vector<std::string_view> fields_;
};

}  // namespace baton::data
