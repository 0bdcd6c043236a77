#include "src/store/checkpoint.h"

#include <fcntl.h>
#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <deque>
#include <map>
#include <nlohmann/json.hpp>

#include "layers/backend/cpu/kernels/convert.h"
#include "layers/backend/int8.h"
#include "src/base/file.h"
#include "src/base/json.h"

namespace baton::store {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

/// The format version that added bf16 and int8.
constexpr std::int64_t kNarrowVersion = 2;

constexpr const char* kMetadata = "__metadata__";
constexpr std::string_view kFirstMoment = "adam.m/";
constexpr std::string_view kSecondMoment = "adam.v/";
constexpr std::string_view kAverage = "average/";
/// [rows, 1]: what each row of an int8 matrix is multiplied by.
constexpr std::string_view kScales = "scales/";

struct ElementType {
  std::string_view name;
  std::uint64_t bytes = 0;
};

/// In the order of Precision.
constexpr ElementType kElementTypes[] = {{"F32", 4}, {"BF16", 2}, {"I8", 1}};

const ElementType& type_of(Precision precision) {
  return kElementTypes[static_cast<std::size_t>(precision)];
}

// The checksum covers the whole file, with zeros in place of its own digits.
constexpr std::string_view kChecksumKey = R"("xxh3":")";
constexpr std::string_view kBlankChecksum = "0000000000000000";

class Checksum {
 public:
  Checksum() { XXH3_64bits_reset(&state_); }
  void add(std::string_view bytes) { XXH3_64bits_update(&state_, bytes.data(), bytes.size()); }
  std::string digits() const { return fmt::format("{:016x}", XXH3_64bits_digest(&state_)); }

 private:
  XXH3_state_t state_{};
};

template <typename T>
std::string_view bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

std::string_view bytes_of(const std::uint64_t& number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

/// Calls `visit(key, number)` for all the numbers in the metadata.
void for_each_number(auto& state, auto& progress, const auto& visit) {
  visit("step", progress.step);
  visit("epoch", progress.position.epoch);
  visit("batch", progress.position.batch);
  visit("updates", state.updates);
  visit("loss_scale", state.loss_scale);
  visit("updates_at_scale", state.updates_at_scale);
  visit("period_steps", progress.period.steps);
  visit("period_sentences", progress.period.sentences);
  visit("period_target_words", progress.period.target_words);
  visit("period_skipped", progress.period.skipped);
  visit("period_loss", progress.period.loss);
  visit("period_gradient_norm", progress.period.gradient_norm);
  visit("vocabularies", progress.vocabularies);
  visit("corpus", progress.corpus);
  visit("dev_set", progress.dev_set);
  visit("score", progress.score);
}

/// The same for those that a checkpoint may lack. They then count as zero.
void for_each_optional_number(auto& progress, const auto& visit) {
  visit("plateau_basis", progress.plateau.basis);
  visit("plateau_best", progress.plateau.best);
  visit("plateau_stale", progress.plateau.stale);
  visit("plateau_cuts", progress.plateau.cuts);
}

/// A tensor's entry in the header.
struct Entry {
  std::string name;
  std::uint64_t rows = 0;
  std::uint64_t cols = 0;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  Precision precision = Precision::kFp32;
};

/// A tensor on its way into a file.
struct Stored {
  std::string name;
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  Precision precision = Precision::kFp32;
  std::string_view bytes;
};

/// The tensors of a file. It owns those that it has narrowed.
class Contents {
 public:
  void add(std::string_view prefix, const std::vector<HostTensor>& tensors,
           Precision precision = Precision::kFp32) {
    for (const HostTensor& tensor : tensors) {
      Stored stored{std::string(prefix) + tensor.name, tensor.rows, tensor.cols,
                    tensor.rows > 1 ? precision : Precision::kFp32, bytes_of(tensor.values)};
      if (stored.precision == Precision::kBf16) stored.bytes = to_bf16(tensor);
      if (stored.precision == Precision::kInt8) stored.bytes = to_int8(tensor);
      insert(std::move(stored));
    }
  }

  const std::vector<Stored>& tensors() const { return tensors_; }

 private:
  /// With the widest types first, every tensor is aligned, and scales come before their matrix.
  void insert(Stored tensor) {
    const auto place = std::ranges::upper_bound(tensors_, tensor.precision, {}, &Stored::precision);
    tensors_.insert(place, std::move(tensor));
  }

  std::string_view to_bf16(const HostTensor& tensor) {
    std::vector<std::uint16_t>& halves = halves_.emplace_back(tensor.values.size());
    cpu::narrow(tensor.values.data(), halves.data(), DType::kBF16, std::ssize(halves));
    return bytes_of(halves);
  }

  std::string_view to_int8(const HostTensor& tensor) {
    std::vector<std::int8_t>& levels = levels_.emplace_back(tensor.values.size());
    std::vector<float>& scales = scales_.emplace_back(tensor.rows);
    for (std::int64_t row = 0; row < tensor.rows; ++row) {
      scales[row] = quantize(std::span(tensor.values).subspan(row * tensor.cols, tensor.cols),
                             levels.data() + row * tensor.cols);
    }
    insert(
        {std::string(kScales) + tensor.name, tensor.rows, 1, Precision::kFp32, bytes_of(scales)});
    return bytes_of(levels);
  }

  std::vector<Stored> tensors_;
  std::deque<std::vector<std::uint16_t>> halves_;
  std::deque<std::vector<std::int8_t>> levels_;
  std::deque<std::vector<float>> scales_;
};

class Reader {
 public:
  explicit Reader(const fs::path& path) : path_(path), file_(path, O_RDONLY) {}

  Checkpoint read(Tensors tensors) {
    Checkpoint checkpoint;
    std::string text = read_header();
    const std::uint64_t data_bytes = file_.size() - sizeof(std::uint64_t) - text.size();
    std::vector<Entry> entries;
    try {
      const Json header = Json::parse(text);
      read_metadata(header.at(kMetadata), checkpoint);
      entries = list_tensors(header, data_bytes);
    } catch (const Json::exception&) {
      fail("its header is not that of a Baton checkpoint");
    }
    const std::string expected = take_checksum(text);
    checksum_.add(text);
    const bool averaged = std::ranges::any_of(
        entries, [](const Entry& entry) { return entry.name.starts_with(kAverage); });
    for (const Entry& entry : entries) {
      read_tensor(entry, tensors, averaged, checkpoint.state);
      checkpoint.precision = std::max(checkpoint.precision, entry.precision);
    }
    if (checksum_.digits() != expected) fail("its checksum does not match");
    return checkpoint;
  }

 private:
  [[noreturn]] void fail(std::string_view problem) const {
    throw DamagedCheckpoint(path_, problem);
  }

  void read_bytes(void* to, std::size_t bytes) {
    if (!file_.read(to, bytes)) fail("it is truncated");
  }

  std::string read_header() {
    std::uint64_t length = 0;
    read_bytes(&length, sizeof length);
    if (length > kMaxJsonBytes) fail("it does not start as a safetensors file does");
    checksum_.add(bytes_of(length));
    std::string text(length, '\0');
    read_bytes(text.data(), length);
    if (!within_json_limits(text)) fail("its header is too complex");
    return text;
  }

  std::string take_checksum(std::string& header) const {
    const std::size_t key = header.find(kChecksumKey);
    if (key == std::string::npos) fail("it has no checksum");
    const std::size_t digits = key + kChecksumKey.size();
    std::string checksum = header.substr(digits, kBlankChecksum.size());
    header.replace(digits, kBlankChecksum.size(), kBlankChecksum);
    return checksum;
  }

  void read_metadata(const Json& metadata, Checkpoint& checkpoint) const {
    const auto read_number = [&](const char* key, auto& number) {
      const auto text = metadata.at(key).get<std::string>();
      const char* end = text.data() + text.size();
      const auto result = std::from_chars(text.data(), end, number);
      if (result.ec != std::errc() || result.ptr != end || text.starts_with('-')) {
        fail(fmt::format("its {} is not a valid number", key));
      }
    };
    std::int64_t version = 0;
    read_number("format_version", version);
    require_known_version(version, path_);
    for_each_number(checkpoint.state, checkpoint.progress, read_number);
    for_each_optional_number(checkpoint.progress, [&](const char* key, auto& number) {
      if (metadata.contains(key)) read_number(key, number);
    });
  }

  std::uint64_t count_in(const Json& value) const {
    if (!value.is_number_unsigned()) fail("a tensor's shape or offset is not a whole number");
    return value.get<std::uint64_t>();
  }

  /// In the order of the file. They fill it exactly, which bounds the memory that they take.
  std::vector<Entry> list_tensors(const Json& header, std::uint64_t data_bytes) const {
    std::vector<Entry> entries;
    for (const auto& item : header.items()) {
      if (item.key() == kMetadata) continue;
      const Json& shape = item.value().at("shape");
      const Json& offsets = item.value().at("data_offsets");
      const auto* type = std::ranges::find(
          kElementTypes, item.value().at("dtype").get<std::string>(), &ElementType::name);
      if (type == std::end(kElementTypes) || shape.size() != 2) {
        fail("a tensor is no fp32, bf16 or int8 matrix");
      }
      entries.push_back({item.key(), count_in(shape.at(0)), count_in(shape.at(1)),
                         count_in(offsets.at(0)), count_in(offsets.at(1)),
                         static_cast<Precision>(type - std::begin(kElementTypes))});
    }
    std::ranges::sort(entries, {}, &Entry::begin);
    std::uint64_t position = 0;
    for (const Entry& entry : entries) {
      constexpr std::uint64_t kMaxSide = 1 << 30;
      const bool fits =
          entry.rows <= kMaxSide && entry.cols <= kMaxSide &&
          entry.end == position + entry.rows * entry.cols * type_of(entry.precision).bytes;
      if (entry.begin != position || !fits) fail("its tensors do not match their offsets");
      if (entry.end > data_bytes) fail("it is truncated");
      position = entry.end;
    }
    if (position != data_bytes) fail("it has bytes after its last tensor");
    return entries;
  }

  template <typename T>
  std::vector<T> read_elements(std::size_t count) {
    std::vector<T> elements(count);
    read_bytes(elements.data(), count * sizeof(T));
    checksum_.add(bytes_of(elements));
    return elements;
  }

  void skip(const Entry& entry) {
    constexpr std::uint64_t kChunk = 1 << 18;
    for (std::uint64_t at = entry.begin; at < entry.end; at += kChunk) {
      read_elements<char>(std::min(kChunk, entry.end - at));
    }
  }

  std::vector<float> read_values(const Entry& entry) {
    const std::size_t count = entry.rows * entry.cols;
    if (entry.precision == Precision::kFp32) return read_elements<float>(count);
    std::vector<float> values(count);
    if (entry.precision == Precision::kBf16) {
      cpu::widen(read_elements<std::uint16_t>(count).data(), DType::kBF16, values.data(),
                 std::ssize(values));
      return values;
    }
    const std::vector<float>& scales = scales_[entry.name];
    if (scales.size() != entry.rows) fail("an int8 matrix lacks its scales");
    const std::vector<std::int8_t> levels = read_elements<std::int8_t>(count);
    for (std::size_t row = 0, i = 0; row < entry.rows; ++row) {
      for (std::size_t col = 0; col < entry.cols; ++col, ++i) {
        values[i] = static_cast<float>(levels[i]) * scales[row];
      }
    }
    return values;
  }

  void read_tensor(const Entry& entry, Tensors wanted, bool averaged, parallel::Snapshot& state) {
    if (entry.name.starts_with(kScales)) {
      std::vector<float> scales = read_values(entry);
      scales_[entry.name.substr(kScales.size())] = std::move(scales);
      return;
    }
    std::string_view prefix;
    std::vector<HostTensor>* list = &state.weights;
    for (const auto& [start, own] :
         {std::pair(kFirstMoment, &state.first_moments),
          std::pair(kSecondMoment, &state.second_moments), std::pair(kAverage, &state.averages)}) {
      if (!entry.name.starts_with(start)) continue;
      prefix = start;
      if (wanted == Tensors::kAll) list = own;
    }
    const bool stands_for_weights = prefix == (averaged ? kAverage : "");
    if (wanted < (stands_for_weights ? Tensors::kWeights : Tensors::kAll)) return skip(entry);
    list->push_back({entry.name.substr(prefix.size()), static_cast<std::int64_t>(entry.rows),
                     static_cast<std::int64_t>(entry.cols), read_values(entry)});
  }

  fs::path path_;
  File file_;
  Checksum checksum_;
  std::map<std::string, std::vector<float>> scales_;
};

}  // namespace

void require_known_version(std::int64_t version, const fs::path& file) {
  if (version <= kNewestFormatVersion) return;
  throw data::InputError(fmt::format(
      "{} has format version {}, and this Baton reads up to version {}: use a newer one",
      file.string(), version, kNewestFormatVersion));
}

DamagedCheckpoint::DamagedCheckpoint(const fs::path& path, std::string_view problem)
    : InputError(fmt::format("the checkpoint {} is damaged: {}", path.string(), problem)) {}

void write_checkpoint(const fs::path& path, const parallel::Snapshot& state,
                      const Progress& progress, Tensors tensors, Precision precision) {
  const std::int64_t version = precision == Precision::kFp32 ? kFormatVersion : kNarrowVersion;
  Json header;
  header[kMetadata] = {{"format_version", std::to_string(version)}, {"xxh3", kBlankChecksum}};
  const auto write_number = [&](const char* key, auto number) {
    header[kMetadata][key] = fmt::format("{}", number);
  };
  for_each_number(state, progress, write_number);
  for_each_optional_number(progress, write_number);

  Contents stored;
  if (tensors == Tensors::kWeights) stored.add("", state.usable_weights(), precision);
  if (tensors == Tensors::kAll) {
    stored.add("", state.weights);
    stored.add(kAverage, state.averages);
    stored.add(kFirstMoment, state.first_moments);
    stored.add(kSecondMoment, state.second_moments);
  }
  std::vector<std::string_view> contents;
  std::uint64_t position = 0;
  for (const Stored& tensor : stored.tensors()) {
    contents.push_back(tensor.bytes);
    header[tensor.name] = {{"dtype", type_of(tensor.precision).name},
                           {"shape", {tensor.rows, tensor.cols}},
                           {"data_offsets", {position, position + tensor.bytes.size()}}};
    position += tensor.bytes.size();
  }

  std::string text = header.dump();
  text.resize(round_up(text.size(), sizeof(std::uint64_t)), ' ');
  const std::uint64_t length = text.size();
  contents.insert(contents.begin(), {bytes_of(length), text});
  Checksum checksum;
  for (const std::string_view bytes : contents) checksum.add(bytes);
  std::ranges::copy(checksum.digits(), &text[text.find(kChecksumKey) + kChecksumKey.size()]);

  replace_file(path, [&](File& file) {
    for (const std::string_view bytes : contents) file.write(bytes);
  });
}

Checkpoint read_checkpoint(const fs::path& path, Tensors tensors) {
  return Reader(path).read(tensors);
}

}  // namespace baton::store
