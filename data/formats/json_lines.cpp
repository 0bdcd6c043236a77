// Pairs from JSON Lines. data/formats/pair_source.h declares it.

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <nlohmann/json.hpp>
#include <unordered_set>
#include <utility>
#include <vector>

#include "data/formats/column_names.h"
#include "data/formats/pair_source.h"
#include "data/io/line_reader.h"
#include "data/text/text.h"

namespace baton::data {
namespace {

using Json = nlohmann::json;

constexpr const char* kIsAnArray =
    "is a JSON array of records; jq -c '.[]' turns it into JSON Lines";

/// The plain values of one line. The key of a nested one is a path, such as "translation.en", and
/// the items of an array have the keys 1, 2 and so on.
struct Record {
  std::vector<std::string> keys;
  std::vector<std::string> values;  ///< null is empty.
  std::int64_t line = 0;
};

/// Fills a `Record` from the parser's events.
class Flattener final : public Json::json_sax_t {
 public:
  explicit Flattener(Record& record) : record_(record) {}

  bool null() override { return add(""); }
  bool boolean(bool value) override { return add(value ? "true" : "false"); }
  bool number_integer(std::int64_t value) override { return add(std::to_string(value)); }
  bool number_unsigned(std::uint64_t value) override { return add(std::to_string(value)); }
  bool number_float(double /*value*/, const std::string& text) override { return add(text); }
  bool string(std::string& text) override { return add(text); }
  bool binary(Json::binary_t& /*bytes*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(false); }
  bool start_array(std::size_t /*size*/) override { return open(true); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& name) override {
    constexpr std::size_t kMaxKeyBytes = 1024;
    path_.resize(levels_.back().start);
    path_.append(levels_.size() > 1 ? "." : "").append(name);
    return path_.size() <= kMaxKeyBytes ||
           stop(fmt::format("has a key past the limit of {} bytes", kMaxKeyBytes));
  }

  bool parse_error(std::size_t byte, const std::string& token,
                   const Json::exception& /*error*/) override {
    return stop(fmt::format(
        "is not valid JSON at byte {}, near {}; JSON Lines has one whole object on each line, and "
        "jq -c . writes it so",
        byte, quote(token)));
  }

  const std::string& fault() const { return fault_; }

 private:
  struct Level {
    std::size_t start;  ///< The length of its own path.
    bool array;
    std::int64_t items = 0;
  };

  bool stop(std::string fault) {
    fault_ = std::move(fault);
    return false;
  }

  bool begin_value() {
    if (levels_.empty() || !levels_.back().array) return true;
    std::string index = std::to_string(++levels_.back().items);
    return key(index);
  }

  bool add(const std::string& value) {
    if (levels_.empty()) return stop("is one plain value, and not a JSON object");
    if (record_.keys.size() == kMaxColumns) {
      return stop(fmt::format("has more than the limit of {} values", kMaxColumns));
    }
    if (!begin_value()) return false;
    record_.keys.push_back(path_);
    record_.values.push_back(value);
    return true;
  }

  bool open(bool array) {
    if (levels_.size() == 1 && levels_.front().array) {
      return stop(kIsAnArray);
    }
    if (levels_.size() == kMaxNesting) {
      return stop(fmt::format("is nested past the limit of {} levels", kMaxNesting));
    }
    if (!begin_value()) return false;
    levels_.push_back({path_.size(), array});
    return true;
  }

  bool close() {
    levels_.pop_back();
    return true;
  }

  Record& record_;
  std::vector<Level> levels_;
  std::string path_;
  std::string fault_;
};

class JsonLines final : public PairSource {
 public:
  JsonLines(LineReader reader, const FormatOptions& options, Notes& notes)
      : reader_(std::move(reader)), notes_(notes) {
    // An array may be one line that is past the limit, or have its first record on the next line.
    constexpr std::string_view kSpace = " \t\r\n";
    const std::string_view start = reader_.peek();
    const std::size_t second = start.find_first_not_of(kSpace, 1);
    if (start.starts_with('[') && second < start.size() && start[second] == '{') {
      throw InputError(reader_.name(), 1, kIsAnArray);
    }
    find_keys(options);
  }

  bool next(std::string& source, std::string& target) override {
    if (!sample_.empty()) {
      record_ = std::move(sample_.front());
      sample_.pop_front();
    } else if (!read(record_)) {
      return false;
    }
    take(keys_[0], source);
    take(keys_[1], target);
    return true;
  }

  std::int64_t line() const override { return record_.line; }

 private:
  bool read(Record& record) {
    while (reader_.next(line_)) {
      record.line = reader_.line_number();
      if (is_blank(line_)) {
        notes_.add({reader_.name(), record.line}, "an empty line is skipped");
        continue;
      }
      record.keys.clear();
      record.values.clear();
      Flattener flattener(record);
      if (!Json::sax_parse(line_, &flattener)) reader_.fail(flattener.fault());
      return true;
    }
    return false;
  }

  // A record may lack a language, so the keys of the first few are taken together.
  void find_keys(const FormatOptions& options) {
    constexpr std::size_t kSampleRecords = 200;
    constexpr std::size_t kSampleBytes = std::size_t{1} << 20;
    std::vector<std::string> keys;
    std::unordered_set<std::string> seen;
    std::size_t bytes = 0;
    for (Record record; sample_.size() < kSampleRecords && bytes < kSampleBytes && read(record);) {
      for (const std::string& key : record.keys) {
        if (seen.insert(key).second) keys.push_back(key);
        bytes += key.size() + 2 * sizeof(std::string);
      }
      bytes += line_.size();
      sample_.push_back(record);
    }
    if (sample_.empty()) return;

    const ColumnNames names(options);
    const ColumnNames::Match match = names.find(keys);
    Columns columns = match.columns;
    bool found = match.found() && std::ranges::none_of(sample_, [&](const Record& record) {
                   return names.contradicts(match, record.values);
                 });
    if (found && options.names[0].empty()) {
      found = !numbers_records(keys[columns[0]]) && !numbers_records(keys[columns[1]]);
    }
    if (options.numbers[0] > 0) {
      columns = {options.numbers[0] - 1U, options.numbers[1] - 1U};
      found = std::ranges::max(columns) < keys.size();
    } else if (options.names[0].empty() && keys == std::vector<std::string>{"1", "2"}) {
      columns = {0, 1};
      found = true;
    }
    const Place place = {reader_.name(), sample_.front().line};
    if (!found) {
      throw InputError(place.file, place.line,
                       fmt::format("the keys do not show which text is {} and which {}: {}",
                                   options.languages[0], options.languages[1],
                                   ask_for_columns(keys, options.columns_flag)));
    }
    keys_ = {keys[columns[0]], keys[columns[1]]};
    notes_.add(place, fmt::format("JSON Lines; {} is {} and {} is {}", options.languages[0],
                                  quote(keys_[0]), options.languages[1], quote(keys_[1])));
  }

  bool numbers_records(const std::string& key) const {
    std::vector<std::string_view> values;
    for (const Record& record : sample_) {
      const auto found = std::ranges::find(record.keys, key);
      if (found != record.keys.end())
        values.emplace_back(record.values[found - record.keys.begin()]);
    }
    return are_row_numbers(values);
  }

  void take(const std::string& key, std::string& text) {
    const Place place = {reader_.name(), record_.line};
    const std::vector<std::string>& keys = record_.keys;
    const auto found = std::ranges::find(keys, key);
    if (found == keys.end()) {
      notes_.warn(place, fmt::format("a record has no text under {}", quote(key)));
      return text.clear();
    }
    if (std::find(found + 1, keys.end(), key) != keys.end()) {
      throw InputError(place.file, place.line, fmt::format("has the key {} twice", quote(key)));
    }
    text.swap(record_.values[found - keys.begin()]);
    if (text.find('\0') != std::string::npos) {
      throw InputError(place.file, place.line, quote(key) + " holds \\u0000, which is not text");
    }
    join_lines(text, place, notes_);
  }

  LineReader reader_;
  Notes& notes_;
  std::array<std::string, 2> keys_;
  std::deque<Record> sample_;  ///< Read, and not yet given.
  std::string line_;
  Record record_;
};

}  // namespace

std::unique_ptr<PairSource> open_json_lines(LineReader reader, const FormatOptions& options,
                                            Notes& notes) {
  return std::make_unique<JsonLines>(std::move(reader), options, notes);
}

}  // namespace baton::data
