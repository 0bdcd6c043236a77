#pragma once

#include <string>
#include <string_view>

namespace baton::report {

/// Text for an element or a quoted attribute. Control characters, and bytes that are not UTF-8,
/// become U+FFFD.
std::string escaped(std::string_view text);

/// Three significant digits, such as "0.00125", "48.2", "12K" or "3.41M".
std::string short_number(double number);

/// A whole page around its body, which is HTML. It loads nothing and runs nothing.
std::string html_page(std::string_view title, std::string_view body);

}  // namespace baton::report
