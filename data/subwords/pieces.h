#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/text/text.h"

namespace sentencepiece {
class SentencePieceProcessor;
}

namespace baton::data {

/// In the order of --sentencepiece_type's choices. Other kinds can be used, but not sampled.
enum class PieceKind : std::uint8_t { kUnigram, kBpe, kOther };

/// Remembers how one model cut the words seen last, which spares most of the work on a corpus.
class PieceCache {
 private:
  friend class PieceModel;
  struct Slot {
    std::array<char, 22> word{};
    std::uint8_t bytes = 0;
    std::uint8_t count = 0;
    std::array<std::int32_t, 10> ids{};
  };
  std::vector<Slot> slots_;
};

/// A SentencePiece model. Ids 0, 1 and 2 stand for unknown text and a sentence's start and end, and
/// the pieces follow in their order. For a model with the default ids, these are its own.
///
/// Any number of threads may use it at once.
class PieceModel {
 public:
  struct Piece {
    std::string text;
    float score = 0;
    bool fixed = true;  ///< A byte, or a symbol that is never split or joined.
  };

  static std::shared_ptr<const PieceModel> load(const std::filesystem::path& path);
  /// From the content of a .model file. Throws `InputError`, which calls it `name`.
  PieceModel(std::string bytes, std::string_view name);
  ~PieceModel();
  PieceModel(const PieceModel&) = delete;
  PieceModel& operator=(const PieceModel&) = delete;

  const std::string& bytes() const { return bytes_; }
  PieceKind kind() const { return kind_; }
  const std::vector<Piece>& pieces() const { return pieces_; }
  /// Whether each word is cut without regard to its neighbours.
  bool cuts_words_alone() const { return cuts_words_alone_; }

  /// A model with one more piece for each of these short words, which it never splits.
  std::shared_ptr<const PieceModel> with_words(std::span<const std::string> words) const;

  /// Appends the best segmentation of `text` to `ids`. `cache` may be null.
  void encode(std::string_view text, std::vector<std::int32_t>& ids, PieceCache* cache) const;
  /// The same segmentation as text. Unknown parts are given as they are written.
  std::vector<std::string> split(std::string_view text) const;
  /// The text of these pieces, on one line and without control codes. What is not a piece is
  /// copied.
  std::string join(const std::vector<std::string>& pieces) const;

 private:
  void list_pieces();
  PieceKind find_kind() const;
  bool find_whether_words_stand_alone() const;
  /// What the library is given: each word or the whole text, with any `kWordStart` in disguise.
  std::vector<std::string> parts_of(std::string_view text) const;
  void encode_parts(std::string_view text, std::vector<std::int32_t>& ids) const;

  std::string bytes_;
  std::unique_ptr<sentencepiece::SentencePieceProcessor> processor_;
  std::vector<Piece> pieces_;
  std::vector<std::int32_t> id_of_;  ///< By the library's id.
  PieceKind kind_ = PieceKind::kOther;
  bool has_bytes_ = false;
  bool cuts_words_alone_ = false;
};

/// Hides each `kWordStart` in `text` from SentencePiece, which would turn it into a space.
void disguise_word_starts(std::string& text);

}  // namespace baton::data
