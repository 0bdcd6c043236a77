#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "include/baton/translator.h"
#include "src/base/json.h"

namespace baton::serve {

/// A request that is the client's fault, with its HTTP status.
class Refusal : public std::runtime_error {
 public:
  Refusal(int status, const std::string& message) : std::runtime_error(message), status_(status) {}
  int status() const { return status_; }

 private:
  int status_;
};

/// LibreTranslate's API over some models, apart from HTTP. Replies are JSON text. Once the models
/// are added, any threads may use it at once, and their lines share batches.
class Service {
 public:
  /// An empty key lets every request in.
  Service(std::string api_key, int max_lines);

  /// Loads a model with these flags of `baton translate`. Its pair of languages must be new.
  void add(const std::string& folder, const std::vector<std::string>& flags);

  /// Such as "vi to en, en to vi".
  std::string directions() const;
  bool needs_key() const { return !api_key_.empty(); }
  int max_lines() const { return max_lines_; }

  /// `GET /languages`.
  std::string languages() const;
  /// `POST /translate`, given the fields of its JSON or form. Throws a `Refusal`.
  std::string translate(const store::Record& fields);

 private:
  Translator& choose_model(const std::string& source, const std::string& target);

  std::string api_key_;
  int max_lines_;
  std::vector<Translator> models_;
};

}  // namespace baton::serve
