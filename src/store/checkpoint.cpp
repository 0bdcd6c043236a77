#include "src/store/checkpoint.h"

#include <fcntl.h>
#include <fmt/core.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <nlohmann/json.hpp>

#include "src/base/file.h"
#include "src/base/json.h"

namespace baton::store {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

constexpr const char* kMetadata = "__metadata__";
constexpr std::string_view kFirstMoment = "adam.m/";
constexpr std::string_view kSecondMoment = "adam.v/";
constexpr std::string_view kAverage = "average/";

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

std::string_view bytes_of(std::span<const float> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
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
    for (const Entry& entry : entries) read_tensor(entry, tensors, averaged, checkpoint.state);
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
      if (item.value().at("dtype") != "F32" || shape.size() != 2) {
        fail("a tensor is no fp32 matrix");
      }
      entries.push_back({item.key(), count_in(shape.at(0)), count_in(shape.at(1)),
                         count_in(offsets.at(0)), count_in(offsets.at(1))});
    }
    std::ranges::sort(entries, {}, &Entry::begin);
    std::uint64_t position = 0;
    for (const Entry& entry : entries) {
      constexpr std::uint64_t kMaxSide = 1 << 30;
      const bool fits = entry.rows <= kMaxSide && entry.cols <= kMaxSide &&
                        entry.end == position + entry.rows * entry.cols * sizeof(float);
      if (entry.begin != position || !fits) fail("its tensors do not match their offsets");
      if (entry.end > data_bytes) fail("it is truncated");
      position = entry.end;
    }
    if (position != data_bytes) fail("it has bytes after its last tensor");
    return entries;
  }

  void read_values(std::span<float> values) {
    read_bytes(values.data(), values.size_bytes());
    checksum_.add(bytes_of(values));
  }

  void read_tensor(const Entry& entry, Tensors wanted, bool averaged, parallel::Snapshot& state) {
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
    const std::size_t count = entry.rows * entry.cols;
    if (wanted < (stands_for_weights ? Tensors::kWeights : Tensors::kAll)) {
      std::vector<float> chunk(1 << 16);
      for (std::size_t done = 0; done < count; done += chunk.size()) {
        read_values(std::span(chunk).first(std::min(chunk.size(), count - done)));
      }
      return;
    }
    list->push_back({entry.name.substr(prefix.size()), static_cast<std::int64_t>(entry.rows),
                     static_cast<std::int64_t>(entry.cols), std::vector<float>(count)});
    read_values(list->back().values);
  }

  fs::path path_;
  File file_;
  Checksum checksum_;
};

}  // namespace

void require_known_version(std::int64_t version, const fs::path& file) {
  if (version <= kFormatVersion) return;
  throw data::InputError(fmt::format(
      "{} has format version {}, and this Baton reads up to version {}: use a newer one",
      file.string(), version, kFormatVersion));
}

DamagedCheckpoint::DamagedCheckpoint(const fs::path& path, std::string_view problem)
    : InputError(fmt::format("the checkpoint {} is damaged: {}", path.string(), problem)) {}

void write_checkpoint(const fs::path& path, const parallel::Snapshot& state,
                      const Progress& progress, Tensors tensors) {
  Json header;
  header[kMetadata] = {{"format_version", std::to_string(kFormatVersion)},
                       {"xxh3", kBlankChecksum}};
  const auto write_number = [&](const char* key, auto number) {
    header[kMetadata][key] = fmt::format("{}", number);
  };
  for_each_number(state, progress, write_number);
  for_each_optional_number(progress, write_number);

  std::vector<std::string_view> contents;
  std::uint64_t position = 0;
  const auto add = [&](std::string_view prefix, const std::vector<HostTensor>& list) {
    for (const HostTensor& tensor : list) {
      contents.push_back(bytes_of(tensor.values));
      header[std::string(prefix) + tensor.name] = {
          {"dtype", "F32"},
          {"shape", {tensor.rows, tensor.cols}},
          {"data_offsets", {position, position + contents.back().size()}}};
      position += contents.back().size();
    }
  };
  if (tensors == Tensors::kWeights) {
    add("", state.averages.empty() ? state.weights : state.averages);
  }
  if (tensors == Tensors::kAll) {
    add("", state.weights);
    add(kAverage, state.averages);
    add(kFirstMoment, state.first_moments);
    add(kSecondMoment, state.second_moments);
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
