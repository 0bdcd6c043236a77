#include "src/settings/corpora.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <stdexcept>
#include <string_view>

#include "data/text/text.h"

namespace baton::settings {
namespace {

constexpr double kMaxWeight = 1e12;
constexpr std::size_t kMaxTagBytes = 32;

/// An item of a list, without the spaces that may have been typed around its commas.
std::string trimmed(std::string_view item) {
  return data::join_subwords(item, data::Subwords::kNone);
}

/// The token for a name, which may have its angle brackets already.
std::string tag_token(const Settings& settings, std::string_view flag, std::string_view typed) {
  std::string name = trimmed(typed);
  if (name.size() > 2 && name.front() == '<' && name.back() == '>') {
    name = name.substr(1, name.size() - 2);
  }
  if (name.empty() || name == "none") return "";
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; };
  if (name.size() > kMaxTagBytes || !std::ranges::all_of(name, fits)) {
    throw std::invalid_argument(
        fmt::format("{}: a tag has up to {} ASCII letters, digits, _ and -, unlike {}", flag,
                    kMaxTagBytes, data::quote(typed)));
  }
  std::string token = "<" + name + ">";
  if (token == data::kUnknownToken || token == settings.sos || token == settings.eos) {
    throw std::invalid_argument(fmt::format("{}: {} is a special token, not a tag", flag, token));
  }
  return token;
}

double parse_weight(std::string_view typed) {
  const std::string text = trimmed(typed);
  const char* const end = text.data() + text.size();
  double weight = -1;
  if (std::from_chars(text.data(), end, weight).ptr == end && weight >= 0 && weight <= kMaxWeight) {
    return weight;
  }
  throw std::invalid_argument(fmt::format("--corpus_weights must be numbers from 0 to {:g}, not {}",
                                          kMaxWeight, data::quote(typed)));
}

bool parse_direction(std::string_view typed) {
  const std::string text = trimmed(typed);
  if (text == "forward" || text == "reversed") return text == "reversed";
  throw std::invalid_argument(
      fmt::format("--corpus_directions must be forward or reversed for each corpus, not {}",
                  data::quote(typed)));
}

void require_one_each(const Settings& settings, std::string_view flag,
                      const std::vector<std::string>& items, std::string_view hint = "") {
  if (items.empty() || items.size() == settings.train_prefix.size()) return;
  throw std::invalid_argument(
      fmt::format("{0}={1} must have an item for each --train_prefix, so {2} and not {3}{4}. An "
                  "empty {0}= drops a saved list",
                  flag, fmt::join(items, ","), settings.train_prefix.size(), items.size(), hint));
}

std::vector<Corpus> all_corpora(const Settings& settings) {
  require_one_each(settings, "--corpus_weights", settings.corpus_weights);
  require_one_each(settings, "--corpus_tags", settings.corpus_tags, "; write none for no tag");
  require_one_each(settings, "--corpus_directions", settings.corpus_directions);
  std::vector<Corpus> all(settings.train_prefix.size());
  for (std::size_t i = 0; i < all.size(); ++i) {
    all[i].prefix = settings.train_prefix[i];
    if (!settings.corpus_weights.empty()) all[i].weight = parse_weight(settings.corpus_weights[i]);
    if (!settings.corpus_tags.empty()) {
      all[i].tag = tag_token(settings, "--corpus_tags", settings.corpus_tags[i]);
    }
    if (!settings.corpus_directions.empty()) {
      all[i].reversed = parse_direction(settings.corpus_directions[i]);
    }
  }
  return all;
}

}  // namespace

std::vector<Corpus> corpora(const Settings& settings) {
  std::vector<Corpus> used = all_corpora(settings);
  if (std::erase_if(used, [](const Corpus& one) { return one.weight == 0.0; }) > 0 &&
      used.empty()) {
    throw std::invalid_argument("--corpus_weights needs a weight above 0");
  }
  return used;
}

std::vector<std::string> model_tags(const Settings& settings) {
  std::vector<std::string> tags;
  const auto add = [&](const std::string& tag) {
    if (!tag.empty() && std::ranges::count(tags, tag) == 0) tags.push_back(tag);
  };
  for (const std::string& name : settings.known_tags) {
    add(tag_token(settings, "--known_tags", name));
  }
  for (const Corpus& corpus : all_corpora(settings)) add(corpus.tag);
  return tags;
}

std::string chosen_tag(const Settings& settings) {
  if (settings.tag.empty()) {
    const std::vector<Corpus> used = corpora(settings);
    return used.empty() ? "" : used.front().tag;
  }
  std::string tag = tag_token(settings, "--tag", settings.tag);
  const std::vector<std::string> known = model_tags(settings);
  if (tag.empty() || std::ranges::count(known, tag) > 0) return tag;
  throw std::invalid_argument(
      known.empty()
          ? fmt::format("--tag={}: the model has no tags, which --corpus_tags gives it "
                        "in training",
                        settings.tag)
          : fmt::format("--tag={}: the model's tags are {}", settings.tag, fmt::join(known, ", ")));
}

bool is_reversed(const Settings& settings, const std::string& tag) {
  const std::vector<Corpus> all = all_corpora(settings);
  const auto first = std::ranges::find(all, tag, &Corpus::tag);
  return first != all.end() && first->reversed;
}

}  // namespace baton::settings
