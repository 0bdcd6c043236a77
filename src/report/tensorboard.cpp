// An event file is a series of TFRecords, each with a tensorflow.Event in protobuf's wire format.

#include "src/report/tensorboard.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <boost/crc.hpp>
#include <charconv>
#include <chrono>
#include <ctime>

namespace baton::report {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFilePrefix = "events.out.tfevents.";

// Field numbers, from event.proto and summary.proto.
enum EventField : std::uint8_t { kTime = 1, kStep = 2, kVersion = 3, kSummary = 5, kSession = 7 };
enum ValueField : std::uint8_t { kTag = 1, kSimpleValue = 2 };
constexpr int kSummaryValue = 1;
constexpr int kSessionStatus = 1;
constexpr int kStatusStart = 1;

template <typename Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string varint(std::uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

std::string integer_field(int field, std::uint64_t number) {
  return varint(field << 3) + varint(number);
}

template <typename Real>
std::string real_field(int field, Real number) {
  return varint(field << 3 | (sizeof number == 8 ? 1 : 5)) + bytes_of(number);
}

std::string bytes_field(int field, std::string_view bytes) {
  return (varint(field << 3 | 2) + varint(bytes.size())).append(bytes);
}

/// The bytes, and then their CRC-32C, masked as TFRecords have it.
std::string with_checksum(const std::string& bytes) {
  boost::crc_optimal<32, 0x1EDC6F41, ~0U, ~0U, true, true> crc32c;
  crc32c.process_bytes(bytes.data(), bytes.size());
  const std::uint32_t crc = crc32c.checksum();
  return bytes + bytes_of<std::uint32_t>((crc >> 15 | crc << 17) + 0xA282EAD8U);
}

/// Readers take files in the order of their names, so the time in a new one must be the latest.
fs::path new_file_in(const fs::path& folder) {
  store::make_folder(folder);
  std::int64_t time = std::time(nullptr);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with(kFilePrefix)) continue;
    std::uint32_t earlier = 0;
    std::from_chars(name.data() + kFilePrefix.size(), name.data() + name.size(), earlier);
    time = std::max(time, std::int64_t{earlier} + 1);
  }
  return folder / fmt::format("{}{}.baton", kFilePrefix, time);
}

}  // namespace

EventFile::EventFile(const fs::path& folder, std::int64_t step)
    : file_(new_file_in(folder), O_WRONLY | O_CREAT | O_APPEND) {
  write_event(0, bytes_field(kVersion, "brain.Event:2"));
  write_event(step + 1, bytes_field(kSession, integer_field(kSessionStatus, kStatusStart)));
}

void EventFile::append(const store::Record& record) {
  std::string summary;
  for (const auto& [key, value] : record.entries()) {
    const auto* real = std::get_if<double>(&value);
    const auto* whole = std::get_if<std::int64_t>(&value);
    if (key == "step" || (real == nullptr && whole == nullptr)) continue;
    const std::string tag = key == "loss" || key == "ppl" ? "train_" + key : key;
    const auto number = real != nullptr ? static_cast<float>(*real) : static_cast<float>(*whole);
    summary +=
        bytes_field(kSummaryValue, bytes_field(kTag, tag) + real_field(kSimpleValue, number));
  }
  write_event(*record.find<std::int64_t>("step"), bytes_field(kSummary, summary));
}

void EventFile::write_event(std::int64_t step, std::string_view fields) {
  const std::chrono::duration<double> time = std::chrono::system_clock::now().time_since_epoch();
  const std::string event =
      (real_field(kTime, time.count()) + integer_field(kStep, step)).append(fields);
  file_.write(with_checksum(bytes_of<std::uint64_t>(event.size())) + with_checksum(event));
}

}  // namespace baton::report
