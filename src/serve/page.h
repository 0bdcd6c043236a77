#pragma once

#include <string_view>

// The page for trying a model. Both parts are fixed text: the script gets all else from the API,
// and puts it into the page as text alone.

namespace baton::serve {

std::string_view page_html();
std::string_view page_script();

}  // namespace baton::serve
