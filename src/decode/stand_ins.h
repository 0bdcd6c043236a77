#pragma once

#include <map>
#include <string>
#include <vector>

#include "src/document/spans.h"

namespace baton::decode {

class TextCodec;
struct Sentence;

/// What a model reads in place of an address or a name: a number, or a name that it knows.
class StandIns {
 public:
  StandIns(TextCodec& source, TextCodec& target);

  /// Gives each hidden word of the sentence one of its own, while they last.
  void choose(Sentence& sentence, bool in_capitals) const;

 private:
  std::map<document::Referent, std::vector<std::string>> choices_;  // The best first.
};

}  // namespace baton::decode
