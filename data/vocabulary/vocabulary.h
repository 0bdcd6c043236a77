#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/base/input_error.h"
#include "data/base/notes.h"

namespace baton::data {

class PieceCache;
class PieceModel;

inline constexpr std::string_view kUnknownToken = "<unk>";
inline constexpr std::int32_t kUnknownId = 0;
inline constexpr std::int32_t kMaxVocabularySize = 1 << 22;
inline constexpr std::size_t kMaxVocabularyBytes = std::size_t{256} << 20;

struct VocabularyOptions {
  std::string sos = "<s>";
  std::string eos = "</s>";
  /// Put `<unk>`, `sos` and `eos` in front, moving those that the entries have. Without the
  /// check, the first entry stands for unknown words, and `sos` and `eos` may be anywhere.
  bool check_special_token = true;
  bool escaped = false;      ///< Text has the entities of Moses, which pieces are without.
  bool fold_tones = false;   ///< Text is given to `fold_vietnamese_tones` first.
  bool fold_spaces = false;  ///< Pieces take a no-break space for a plain one.
  bool fold_eth = false;     ///< Text is given to `fold_vietnamese_eth` first.
};

/// Brings `line` into the form in which it is looked up, or with `for_pieces`, cut into pieces.
void prepare_line(std::string& line, const VocabularyOptions& options, bool for_pieces);

/// Tokens and their ids, which are line numbers from 0. Tokens are held in NFC. Where two entries
/// differ only in their normal form, both keep their ids, and text maps to the composed one.
class Vocabulary {
 public:
  /// Reads one token a line, with or without a count or score beside it.
  static Vocabulary load(const std::filesystem::path& path, const VocabularyOptions& options = {});

  /// The same from a list. Messages call it `name`, and count its entries as lines.
  explicit Vocabulary(std::vector<std::string> tokens, const VocabularyOptions& options = {},
                      std::string_view name = "the vocabulary");

  /// The pieces of a SentencePiece model, which then cuts and joins the text.
  Vocabulary(std::shared_ptr<const PieceModel> pieces, const VocabularyOptions& options);

  /// Null for a vocabulary of words.
  const std::shared_ptr<const PieceModel>& pieces() const { return pieces_; }

  std::int32_t size() const { return static_cast<std::int32_t>(tokens_.size()); }
  std::int32_t sos_id() const { return sos_id_; }
  std::int32_t eos_id() const { return eos_id_; }
  /// Whether the three special tokens were put in front of the entries that were given.
  bool specials_prepended() const { return specials_prepended_; }
  /// The counts that were left out of its file, and the tokens that were moved.
  const Notes& notes() const { return notes_; }

  /// Throws `std::out_of_range` for an id that is not in the vocabulary.
  const std::string& token(std::int32_t id) const;
  /// The id of exactly this spelling.
  std::optional<std::int32_t> find(std::string_view token) const;

  /// Normalises `line`, splits it, and maps its tokens to ids. It adds neither `sos` nor `eos`.
  /// An unknown word is split again where it has a no-break space or the like.
  std::vector<std::int32_t> encode(std::string line) const;
  /// The same for loops: changes `line` as `prepare_line` does, and overwrites `ids`.
  void encode(std::string& line, std::vector<std::int32_t>& ids, PieceCache* cache = nullptr) const;
  /// The text of the tokens before the first `eos`.
  std::string decode(std::span<const std::int32_t> ids) const;

  /// The tokens that `encode` finds in `line`, with the unknown ones as they are written.
  std::vector<std::string> split(std::string line) const;
  /// The tokens before the first `eos`.
  std::vector<std::string> tokens_of(std::span<const std::int32_t> ids) const;
  /// The text of these tokens, which need not be known.
  std::string join(const std::vector<std::string>& tokens) const;

  /// The content of a file that `load`, given the same options, reads back with the same ids.
  std::string serialize() const;
  /// A hash of the tokens, their order and the boundary ids. It is stable between versions.
  std::uint64_t fingerprint() const;

 private:
  /// A place in the open-addressed index. It settles most look-ups without a visit to `tokens_`.
  struct Slot {
    std::uint64_t head = 0;  ///< The token's first eight bytes.
    std::uint32_t size = 0;  ///< Its length in bytes. 0 is a free slot.
    std::int32_t id = kUnknownId;
  };

  std::size_t slot_of(std::string_view token, std::uint64_t head) const;
  void move_specials_to_front(std::span<const std::string> specials, std::string_view name);
  std::int64_t line_of(std::int32_t id) const;
  void build_index(std::string_view name);
  bool normalize_tokens();
  std::int32_t boundary_id(std::string_view name, std::string_view flag,
                           const std::string& token) const;

  VocabularyOptions options_;
  std::shared_ptr<const PieceModel> pieces_;
  std::vector<std::string> tokens_;
  std::vector<Slot> slots_;
  std::int32_t sos_id_ = 0;
  std::int32_t eos_id_ = 0;
  bool specials_prepended_ = false;
  std::vector<std::int64_t> moved_lines_;  ///< Where special tokens stood, in ascending order.
  Notes notes_;
};

}  // namespace baton::data
