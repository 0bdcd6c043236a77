#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "include/baton/translator.h"
#include "src/base/console.h"

// Carries messages from the thread that makes them to the one that should show them.

namespace baton::decode {

/// While it lives, this thread's messages are appended to a list.
class MessageCapture {
 public:
  explicit MessageCapture(std::vector<Message>& messages)
      : redirect_(report::Redirect::Scope::kThread,
                  [&messages](report::Severity severity, std::string_view text) {
                    messages.push_back({level_of(severity), std::string(text)});
                  }) {}

 private:
  static Message::Level level_of(report::Severity severity) {
    if (severity == report::Severity::kInfo) return Message::Level::kInfo;
    return severity == report::Severity::kNotice ? Message::Level::kNotice
                                                 : Message::Level::kWarning;
  }

  report::Redirect redirect_;
};

inline void show(const Message& message) {
  if (message.level == Message::Level::kInfo) report::say(message.text);
  if (message.level == Message::Level::kNotice) report::notice(message.text);
  if (message.level == Message::Level::kWarning) report::warn(message.text);
}

}  // namespace baton::decode
