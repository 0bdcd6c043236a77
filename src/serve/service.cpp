#include "src/serve/service.h"

#include <fmt/format.h>
#include <strings.h>
#include <unicode/locid.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>

#include "data/text/text.h"

namespace baton::serve {
namespace {

using Json = nlohmann::ordered_json;
using Strings = std::vector<std::string>;

constexpr int kMostAlternatives = 10;

bool same_language(const std::string& a, const std::string& b) {
  return strcasecmp(a.c_str(), b.c_str()) == 0;
}

/// In English. A code that ICU does not know stands for itself.
std::string language_name(const std::string& code) {
  icu::UnicodeString name;
  std::string text;
  icu::Locale(code.c_str()).getDisplayName(icu::Locale::getEnglish(), name).toUTF8String(text);
  return text.empty() ? code : text;
}

/// Its time does not tell how much of a guess was right.
bool is_the_key(std::string_view given, std::string_view key) {
  std::size_t difference = given.size() ^ key.size();
  for (std::size_t i = 0; i < given.size(); ++i) {
    difference |= static_cast<unsigned char>(given[i] ^ key[i % key.size()]);
  }
  return difference == 0;
}

std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

/// Null if the field is absent or null.
const store::Value* find_field(const store::Record& fields, std::string_view name) {
  for (const auto& [key, value] : fields.entries()) {
    if (key == name && !std::holds_alternative<std::monostate>(value)) return &value;
  }
  return nullptr;
}

/// Empty if the field is absent.
std::string text_field(const store::Record& fields, std::string_view name) {
  if (const auto* text = fields.find<std::string>(name)) return *text;
  if (find_field(fields, name) == nullptr) return "";
  throw Refusal(400, fmt::format("{} must be one string", name));
}

int count_alternatives(const store::Record& fields) {
  constexpr std::string_view kName = "alternatives";
  if (find_field(fields, kName) == nullptr) return 0;
  const auto* text = fields.find<std::string>(kName);
  if (text != nullptr && text->empty()) return 0;
  for (int count = 0; count <= kMostAlternatives; ++count) {
    if (text != nullptr ? *text == std::to_string(count) : fields.count(kName) == count)
      return count;
  }
  throw Refusal(400,
                fmt::format("alternatives must be a whole number from 0 to {}", kMostAlternatives));
}

/// The texts of `q`, cut into the lines that a translator takes.
class Query {
 public:
  Query(const store::Record& fields, int max_lines) {
    const auto* text = fields.find<std::string>("q");
    const auto* list = fields.find<Strings>("q");
    if (text == nullptr && list == nullptr) {
      throw Refusal(400, "q is required: the text to translate, as a string or a list of strings");
    }
    is_list_ = list != nullptr;
    if (is_list_) {
      for (const std::string& item : *list) add(item, max_lines);
    } else {
      add(*text, max_lines);
    }
  }

  const Strings& lines() const { return lines_; }
  std::size_t texts() const { return starts_.size() - 1; }

  /// A text's translation of this rank, with the line ends that it came with.
  std::string join(std::size_t text, const std::vector<Result>& results, std::size_t rank) const {
    std::string joined;
    for (std::size_t i = starts_[text]; i < starts_[text + 1]; ++i) {
      const std::vector<Translation>& translations = results[i].translations;
      joined += translations[rank < translations.size() ? rank : 0].text;
      if (i + 1 < starts_[text + 1]) joined += lines_[i].ends_with('\r') ? "\r\n" : "\n";
    }
    return joined;
  }

  /// Gives a list with an item for each text the shape of `q`.
  Json shape(Json items) const { return is_list_ ? std::move(items) : std::move(items[0]); }

  /// Where one of `lines` is in the request, such as "q[2], line 1".
  std::string place(std::size_t line) const {
    const auto text = std::ranges::upper_bound(starts_, line) - starts_.begin() - 1;
    return fmt::format("q{}, line {}", is_list_ ? fmt::format("[{}]", text) : "",
                       line - starts_[text] + 1);
  }

 private:
  void add(std::string_view text, int max_lines) {
    for (std::size_t start = 0; start <= text.size();) {
      if (std::ssize(lines_) == max_lines) {
        throw Refusal(413, fmt::format("a request may have at most {} lines of text", max_lines));
      }
      const std::size_t end = std::min(text.find('\n', start), text.size());
      lines_.emplace_back(text.substr(start, end - start));
      start = end + 1;
    }
    starts_.push_back(lines_.size());
  }

  bool is_list_ = false;
  Strings lines_;
  std::vector<std::size_t> starts_ = {0};  ///< Each text's first line, and then the count of lines.
};

std::vector<Result> search(Translator& model, const Query& query, int results, Strings& warnings) {
  TranslateOptions options = model.options();
  options.results = results;
  const Hooks hooks{.on_message = [&](const Message& message) {
    if (message.level == Message::Level::kWarning &&
        std::ranges::count(warnings, message.text) == 0) {
      warnings.push_back(message.text);
    }
  }};
  try {
    return model.translate(query.lines(), options, hooks);
  } catch (const BadLine& failure) {
    // The translator's message starts with its own count of the line.
    const std::string_view message = failure.what();
    throw Refusal(400, fmt::format("{}{}", query.place(failure.index()),
                                   message.substr(std::min(message.find(": "), message.size()))));
  } catch (const std::invalid_argument& failure) {
    throw Refusal(400, failure.what());
  }
}

/// Up to `count` translations of a text that differ from `best` and from each other.
Strings alternatives_of(const Query& query, std::size_t text, const std::vector<Result>& results,
                        const std::string& best, int count) {
  Strings others;
  for (int rank = 0; rank <= count && std::ssize(others) < count; ++rank) {
    std::string other = query.join(text, results, rank);
    if (other != best && std::ranges::count(others, other) == 0) others.push_back(std::move(other));
  }
  return others;
}

}  // namespace

Service::Service(std::string api_key, int max_lines)
    : api_key_(std::move(api_key)), max_lines_(max_lines) {}

void Service::add(const std::string& folder, const std::vector<std::string>& flags) {
  Translator model(folder, flags);
  const ModelInfo& info = model.info();
  for (const Translator& other : models_) {
    if (same_language(other.info().source_language, info.source_language) &&
        same_language(other.info().target_language, info.target_language)) {
      throw std::invalid_argument(fmt::format(
          "{} is the second --model from {} to {}; requests choose a model by its languages, so "
          "serve it on another --port",
          folder, info.source_language, info.target_language));
    }
  }
  models_.push_back(std::move(model));
}

std::string Service::directions() const {
  std::string text;
  for (const Translator& model : models_) {
    text += fmt::format("{}{} to {}", text.empty() ? "" : ", ", model.info().source_language,
                        model.info().target_language);
  }
  return text;
}

std::string Service::languages() const {
  std::map<std::string, Strings> targets;
  for (const Translator& model : models_) {
    targets[model.info().source_language].push_back(model.info().target_language);
    targets.try_emplace(model.info().target_language);
  }
  Json list = Json::array();
  for (const auto& [code, codes] : targets) {
    list.push_back({{"code", code}, {"name", language_name(code)}, {"targets", codes}});
  }
  return dump(list);
}

Translator& Service::choose_model(const std::string& source, const std::string& target) {
  const auto fits = [&](const Translator& model) {
    const ModelInfo& info = model.info();
    return (source.empty() || source == "auto" || same_language(source, info.source_language)) &&
           (target.empty() || same_language(target, info.target_language));
  };
  const auto count = std::ranges::count_if(models_, fits);
  if (count == 1) return *std::ranges::find_if(models_, fits);
  const std::string problem = count == 0 ? fmt::format("there is no model from {} to {}",
                                                       data::quote(source), data::quote(target))
                                         : "several models fit, so name the source and the target";
  throw Refusal(400, fmt::format("{}; this server translates {}", problem, directions()));
}

std::string Service::translate(const store::Record& fields) {
  if (needs_key() && !is_the_key(text_field(fields, "api_key"), api_key_)) {
    throw Refusal(403, "the api_key is missing or wrong");
  }
  if (const std::string format = text_field(fields, "format");
      !format.empty() && format != "text") {
    throw Refusal(400, "format can only be text, in which tags are copied unchanged");
  }
  const Query query(fields, max_lines_);
  const int alternatives = count_alternatives(fields);
  const std::string source = text_field(fields, "source");
  Translator& model = choose_model(source, text_field(fields, "target"));

  // A search for several results widens the beam and keeps a line whole. So the translation has a
  // search of its own, and does not depend on whether alternatives are asked for.
  Strings warnings;
  const std::vector<Result> best = search(model, query, 1, warnings);
  std::vector<Result> ranked;
  if (alternatives > 0) ranked = search(model, query, alternatives + 1, warnings);

  Json texts = Json::array();
  Json others = Json::array();
  Json languages = Json::array();
  for (std::size_t i = 0; i < query.texts(); ++i) {
    const std::string text = query.join(i, best, 0);
    texts.push_back(text);
    if (alternatives > 0) others.push_back(alternatives_of(query, i, ranked, text, alternatives));
    // Clients that send "auto" read this. The language is the model's: nothing is detected.
    languages.push_back({{"confidence", 0}, {"language", model.info().source_language}});
  }
  Json reply = {{"translatedText", query.shape(std::move(texts))}};
  if (alternatives > 0) reply["alternatives"] = query.shape(std::move(others));
  if (source == "auto") reply["detectedLanguage"] = query.shape(std::move(languages));
  if (!warnings.empty()) reply["warnings"] = warnings;
  return dump(reply);
}

}  // namespace baton::serve
