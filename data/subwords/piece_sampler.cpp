#include "data/subwords/piece_sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "data/base/fingerprint.h"
#include "data/text/utf8.h"

namespace baton::data {
namespace {

using Ids = std::span<const std::int32_t>;
using Index = std::unordered_map<std::string_view, std::int32_t>;

constexpr std::uint32_t kAlways = std::numeric_limits<std::uint32_t>::max();

/// `Random::bits` is at most this with the given probability.
std::uint32_t threshold(double probability) {
  return static_cast<std::uint32_t>(std::min(probability, 1.0) * kAlways);
}

Index index_of_free_pieces(const PieceModel& model) {
  Index index;
  for (std::size_t id = 0; id < model.pieces().size(); ++id) {
    if (!model.pieces()[id].fixed) index.emplace(model.pieces()[id].text, id);
  }
  return index;
}

/// Where each letter starts, and then the end.
std::vector<std::size_t> letter_bounds(std::string_view text) {
  std::vector<std::size_t> bounds;
  for (std::size_t at = 0; at <= text.size(); ++at) {
    if (at == text.size() || !is_continuation(text[at])) bounds.push_back(at);
  }
  return bounds;
}

/// A hash table from keys other than zero, for a known number of them.
template <typename Value>
class Table {
 public:
  explicit Table(std::size_t most) : slots_(std::bit_ceil(2 * most + 2)) {}

  void set(std::uint64_t key, const Value& value) { slots_[slot_of(key)] = {key, value}; }
  /// `Value{}` if the key is absent.
  const Value& get(std::uint64_t key) const { return slots_[slot_of(key)].second; }

 private:
  std::size_t slot_of(std::uint64_t key) const {
    const std::size_t mask = slots_.size() - 1;
    std::size_t at = (key * 0x9E3779B97F4A7C15) >> std::countl_zero(mask);
    while (slots_[at].first != key && slots_[at].first != 0) at = (at + 1) & mask;
    return at;
  }

  std::vector<std::pair<std::uint64_t, Value>> slots_;
};

class UnigramSampler : public PieceSampler {
 public:
  UnigramSampler(std::shared_ptr<const PieceModel> model, double alpha, const Sentences& typical)
      : PieceSampler(*model),
        model_(std::move(model)),
        alpha_(alpha),
        index_(index_of_free_pieces(*model_)),
        of_piece_(model_->pieces().size()),
        of_word_(kMostWords) {
    for (const auto& [text, id] : index_) longest_ = std::max(longest_, text.size());
    for (const auto& [text, id] : index_) of_piece_[id] = add_lattice({&id, 1}, edges_);
    Ids rest = typical.ids().first(std::min(typical.ids().size(), kMostTokens));
    // Without word starts, one sentence would run into the next, and none would recur.
    if (!model_->cuts_words_alone()) rest = {};
    for (std::size_t words = 0;
         !rest.empty() && words < kMostWords && edges_.size() < kMostEdges;) {
      const Ids word = take_word(rest);
      if (word.size() == 1 || of_word_.get(key_of(word)) != 0) continue;
      of_word_.set(key_of(word), add_lattice(word, edges_));
      ++words;
    }
  }

 private:
  static constexpr std::size_t kMostWords = std::size_t{1} << 18;
  static constexpr std::size_t kMostEdges = std::size_t{1} << 23;
  static constexpr std::size_t kMostTokens = std::size_t{1} << 24;

  /// The pieces that start at one place in a word lie side by side. Place 0 is the word's end.
  struct Edge {
    std::uint32_t up_to = kAlways;  ///< The chance of this piece or one before it.
    std::int32_t id = 0;
    std::uint32_t next = 0;  ///< The first edge of the place where it ends.
  };

  static std::uint64_t key_of(Ids word) { return extend_fingerprint(0, word) | 1; }

  /// Works from the word's end to its start, whose first edge it returns.
  std::uint32_t add_lattice(Ids word, std::vector<Edge>& edges) const {
    std::string text;
    for (const std::int32_t id : word) text += model_->pieces()[id].text;
    const std::vector<std::size_t> bounds = letter_bounds(text);
    const std::size_t letters = bounds.size() - 1;
    std::vector<double> log_mass(letters + 1);  // Of all ways from a place to the end.
    std::vector<std::uint32_t> first(letters + 1);
    std::vector<double> weights;
    for (std::size_t from = letters; from-- > 0;) {
      const std::size_t begin = edges.size();
      weights.clear();
      for (std::size_t to = from + 1; to <= letters && bounds[to] - bounds[from] <= longest_;
           ++to) {
        if (to < letters && first[to] == 0) continue;
        const auto found = index_.find({&text[bounds[from]], bounds[to] - bounds[from]});
        if (found == index_.end()) continue;
        edges.push_back({.id = found->second, .next = first[to]});
        weights.push_back(alpha_ * model_->pieces()[found->second].score + log_mass[to]);
      }
      if (weights.empty()) continue;
      const double top = std::ranges::max(weights);
      double sum = 0;
      for (double& weight : weights) weight = sum += std::exp(weight - top);
      for (std::size_t i = 0; i < weights.size(); ++i) {
        edges[begin + i].up_to = threshold(weights[i] / sum);
      }
      log_mass[from] = top + std::log(sum);
      first[from] = static_cast<std::uint32_t>(begin);
    }
    return first[0];
  }

  static void walk(const std::vector<Edge>& edges, std::uint32_t at, Random& random,
                   std::vector<std::int32_t>& sample) {
    while (at != 0) {
      const std::uint32_t bits = random.bits();
      while (bits > edges[at].up_to) ++at;
      sample.push_back(edges[at].id);
      at = edges[at].next;
    }
  }

  void append_word(Ids word, Random& random, std::vector<std::int32_t>& sample) const override {
    const std::uint32_t known = word.size() == 1 ? of_piece_[word[0]] : of_word_.get(key_of(word));
    if (known != 0) return walk(edges_, known, random, sample);
    std::vector<Edge> edges(1);
    const std::uint32_t start = add_lattice(word, edges);
    walk(edges, start, random, sample);
  }

  std::shared_ptr<const PieceModel> model_;
  double alpha_;
  Index index_;
  std::size_t longest_ = 0;  // Of the pieces, in bytes.
  std::vector<Edge> edges_{1};
  std::vector<std::uint32_t> of_piece_;  // The first edge for a word of one piece.
  Table<std::uint32_t> of_word_;
};

class BpeSampler : public PieceSampler {
 public:
  BpeSampler(const PieceModel& model, double dropout)
      : PieceSampler(model), dropped_(threshold(dropout)), merges_(0) {
    const Index index = index_of_free_pieces(model);
    const auto id_of = [&](std::string_view text) {
      const auto found = index.find(text);
      return found != index.end() ? found->second : 0;
    };
    std::vector<std::pair<std::uint64_t, Merge>> merges;
    for (std::int32_t id = 0; id < std::ssize(model.pieces()); ++id) {
      const std::string_view text = model.pieces()[id].text;
      const std::vector<std::size_t> bounds = letter_bounds(is_fixed(id) ? "" : text);
      std::vector<std::int32_t> letters;
      for (std::size_t i = 0; i + 1 < bounds.size(); ++i) {
        letters.push_back(id_of(text.substr(bounds[i], bounds[i + 1] - bounds[i])));
        const std::int32_t left = id_of(text.substr(0, bounds[i]));
        const std::int32_t right = id_of(text.substr(bounds[i]));
        if (left == 0 || right == 0) continue;
        merges.push_back({key_of(left, right), {model.pieces()[id].score, id}});
      }
      if (std::ranges::count(letters, 0) > 0) letters = {id};
      letters_.push_back(letters);
    }
    merges_ = Table<Merge>(2 * merges.size());
    for (const auto& [key, merge] : merges) merges_.set(key, merge);
  }

 private:
  struct Merge {
    float score = -std::numeric_limits<float>::infinity();
    std::int32_t id = 0;
  };
  struct Symbol {
    std::int32_t id = 0;
    Merge with_next;
  };

  static std::uint64_t key_of(std::int32_t left, std::int32_t right) {
    return static_cast<std::uint64_t>(left) << 32 | static_cast<std::uint32_t>(right);
  }

  // The best merge is made or dropped, the leftmost first. A dropped one does not come back.
  void append_word(Ids word, Random& random, std::vector<std::int32_t>& sample) const override {
    thread_local std::vector<Symbol> scratch;
    std::vector<Symbol>& symbols = scratch;
    symbols.clear();
    for (const std::int32_t id : word) {
      for (const std::int32_t letter : letters_[id]) symbols.push_back({letter});
    }
    const auto find_merge = [&](std::size_t at) {
      symbols[at].with_next = at + 1 < symbols.size()
                                  ? merges_.get(key_of(symbols[at].id, symbols[at + 1].id))
                                  : Merge{};
    };
    for (std::size_t at = 0; at < symbols.size(); ++at) find_merge(at);
    while (true) {
      const auto best = std::ranges::max_element(
          symbols, {}, [](const Symbol& symbol) { return symbol.with_next.score; });
      if (best->with_next.id == 0) break;
      if (random.bits() < dropped_) {
        best->with_next = {};
        continue;
      }
      const auto at = static_cast<std::size_t>(best - symbols.begin());
      best->id = best->with_next.id;
      symbols.erase(best + 1);
      find_merge(at);
      if (at > 0) find_merge(at - 1);
    }
    for (const Symbol& symbol : symbols) sample.push_back(symbol.id);
  }

  std::uint32_t dropped_;
  Sentences letters_;  // By piece.
  Table<Merge> merges_;
};

}  // namespace

PieceSampler::PieceSampler(const PieceModel& model) {
  for (const PieceModel::Piece& piece : model.pieces()) {
    const bool starts = model.cuts_words_alone() && piece.text.starts_with(kWordStart);
    const Role free = starts ? Role::kStartsWord : Role::kInside;
    roles_.push_back(piece.fixed ? Role::kFixed : free);
  }
}

Ids PieceSampler::take_word(Ids& rest) const {
  std::size_t size = 1;
  if (!is_fixed(rest[0])) {
    while (size < rest.size() && roles_[rest[size]] == Role::kInside) ++size;
  }
  const Ids word = rest.first(size);
  rest = rest.subspan(size);
  return word;
}

void PieceSampler::draw(Ids best, Random random, std::vector<std::int32_t>& sample) const {
  sample.clear();
  while (!best.empty()) {
    const Ids word = take_word(best);
    if (is_fixed(word[0])) {
      sample.push_back(word[0]);
    } else {
      append_word(word, random, sample);
    }
  }
}

std::shared_ptr<const PieceSampler> make_unigram_sampler(std::shared_ptr<const PieceModel> model,
                                                         double alpha, const Sentences& typical) {
  return std::make_shared<UnigramSampler>(std::move(model), alpha, typical);
}

std::shared_ptr<const PieceSampler> make_bpe_sampler(const PieceModel& model, double dropout) {
  return std::make_shared<BpeSampler>(model, dropout);
}

}  // namespace baton::data
