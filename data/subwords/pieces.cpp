#include "data/subwords/pieces.h"

#include <fmt/format.h>
#include <sentencepiece_processor.h>
#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "data/base/input_error.h"
#include "data/io/byte_source.h"
#include "data/text/text.h"

namespace baton::data {
namespace {

constexpr std::size_t kMaxModelBytes = std::size_t{256} << 20;
constexpr std::size_t kCacheSlots = std::size_t{1} << 17;
constexpr int kSpecialIds = 3;

/// A noncharacter, which Unicode sets aside for such private use.
constexpr std::string_view kDisguise = "\xEF\xB7\x90";

void check(const sentencepiece::util::Status& status) {
  if (!status.ok()) throw std::runtime_error(fmt::format("SentencePiece: {}", status.message()));
}

}  // namespace

void disguise_word_starts(std::string& text) {
  replace_all(text, kWordStart, kDisguise);
}

std::shared_ptr<const PieceModel> PieceModel::load(const std::filesystem::path& path) {
  const std::unique_ptr<ByteSource> source = decompress(open_file(path));
  std::string bytes;
  try {
    while (source->read(bytes, true) == ByteSource::Status::kMore) {
      if (bytes.size() > kMaxModelBytes) throw InputError("is too large for a SentencePiece model");
    }
  } catch (const InputError& fault) {
    throw InputError(fmt::format("{}: {}", path.string(), fault.what()));
  }
  return std::make_shared<const PieceModel>(std::move(bytes), path.string());
}

PieceModel::PieceModel(std::string bytes, std::string_view name)
    : bytes_(std::move(bytes)),
      processor_(std::make_unique<sentencepiece::SentencePieceProcessor>()) {
  if (!processor_->LoadFromSerializedProto(bytes_).ok()) {
    throw InputError(
        fmt::format("{}: is not a SentencePiece model, or is damaged; a model is the binary .model "
                    "file, not the .vocab beside it",
                    name));
  }
  kind_ = find_kind();
  list_pieces();
  cuts_words_alone_ = find_whether_words_stand_alone();
}

PieceModel::~PieceModel() = default;

// The library cannot edit a model, and does not install its protobuf classes. But a field that is
// appended to a serialised message joins it: here `pieces { piece: TEXT type: USER_DEFINED }`.
std::shared_ptr<const PieceModel> PieceModel::with_words(std::span<const std::string> words) const {
  const auto first_field = [](const std::string& content) {
    constexpr std::size_t kLongestWithOneLengthByte = 127;
    if (content.size() > kLongestWithOneLengthByte) throw std::length_error("a piece is too long");
    return std::string{'\x0A', static_cast<char>(content.size())} + content;
  };
  constexpr const char* kUserDefined = "\x18\x04";
  std::string bytes = bytes_;
  for (const std::string& word : words) {
    bytes += first_field(first_field(std::string(kWordStart) + word) + kUserDefined);
  }
  return std::make_shared<const PieceModel>(std::move(bytes), "the model with tags");
}

// The library does not say, but only a unigram model has n-best lists, and only BPE ranks pieces.
PieceKind PieceModel::find_kind() const {
  std::vector<std::vector<int>> lists;
  if (processor_->NBestEncode("a", 2, &lists).ok()) return PieceKind::kUnigram;
  for (int id = 0; id < processor_->GetPieceSize(); ++id) {
    const float score = processor_->GetScore(id);
    if (score != std::round(score)) return PieceKind::kOther;
  }
  return PieceKind::kBpe;
}

void PieceModel::list_pieces() {
  pieces_.resize(kSpecialIds);
  id_of_.assign(processor_->GetPieceSize(), 0);
  for (int id = 0; id < processor_->GetPieceSize(); ++id) {
    if (processor_->IsUnknown(id) || processor_->IsControl(id)) continue;
    const float score = processor_->GetScore(id);
    // User-defined symbols score 0, and BPE's first merge -0.
    const bool user_defined = score == 0 && !std::signbit(score);
    has_bytes_ = has_bytes_ || processor_->IsByte(id);
    id_of_[id] = static_cast<std::int32_t>(pieces_.size());
    pieces_.push_back({processor_->IdToPiece(id), score,
                       user_defined || processor_->IsByte(id) || processor_->IsUnused(id)});
  }
}

bool PieceModel::find_whether_words_stand_alone() const {
  const auto spans_words = [](const Piece& piece) {
    return piece.text.find(kWordStart, 1) != std::string::npos;
  };
  if (std::ranges::any_of(pieces_, spans_words)) return false;
  const std::vector<std::string> word = processor_->EncodeAsPieces("a");
  return !word.empty() && word.front().starts_with(kWordStart);
}

std::vector<std::string> PieceModel::parts_of(std::string_view text) const {
  std::string whole = join_subwords(text, Subwords::kNone);
  if (has_bytes_) disguise_word_starts(whole);
  if (!cuts_words_alone_) return {whole};
  const std::vector<std::string_view> words = split_tokens(whole);
  return {words.begin(), words.end()};
}

void PieceModel::encode_parts(std::string_view text, std::vector<std::int32_t>& ids) const {
  std::vector<int> own;
  for (const std::string& part : parts_of(text)) {
    check(processor_->Encode(part, &own));
    for (const int id : own) ids.push_back(id_of_[id]);
  }
}

void PieceModel::encode(std::string_view text, std::vector<std::int32_t>& ids,
                        PieceCache* cache) const {
  if (cache == nullptr || !cuts_words_alone_) return encode_parts(text, ids);
  cache->slots_.resize(kCacheSlots);
  for (auto word = take_token(text); !word.empty(); word = take_token(text)) {
    PieceCache::Slot& slot = cache->slots_[XXH3_64bits(word.data(), word.size()) % kCacheSlots];
    if (word == std::string_view(slot.word.data(), slot.bytes)) {
      for (std::size_t i = 0; i < slot.count; ++i) ids.push_back(slot.ids[i]);
      continue;
    }
    const std::size_t before = ids.size();
    encode_parts(word, ids);
    const auto added = std::span(ids).subspan(before);
    if (word.size() > slot.word.size() || added.size() > slot.ids.size()) continue;
    slot.bytes = static_cast<std::uint8_t>(word.copy(slot.word.data(), word.size()));
    slot.count = static_cast<std::uint8_t>(added.size());
    std::ranges::copy(added, slot.ids.begin());
  }
}

std::vector<std::string> PieceModel::split(std::string_view text) const {
  std::vector<std::string> all;
  std::vector<std::string> pieces;
  for (const std::string& part : parts_of(text)) {
    check(processor_->Encode(part, &pieces));
    all.insert(all.end(), pieces.begin(), pieces.end());
  }
  return all;
}

std::string PieceModel::join(const std::vector<std::string>& pieces) const {
  std::string text;
  check(processor_->Decode(pieces, &text));
  // A copied part keeps its sign, and bytes can spell anything, line ends and control codes too.
  replace_all(text, kWordStart, " ");
  if (has_bytes_) replace_all(text, kDisguise, kWordStart);
  std::erase_if(text, [](unsigned char c) { return c < '\t' || (c > '\r' && c < ' '); });
  return join_subwords(text, Subwords::kNone);
}

}  // namespace baton::data
