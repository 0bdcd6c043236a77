// Options of `baton serve`.

#include <algorithm>
#include <string_view>
#include <vector>

#include "src/settings/tables/table.h"

namespace baton::settings::tables {
namespace {

/// Options of `baton translate` that belong to one model, one input or one form of output.
constexpr std::string_view kNotForServing[] = {
    "ckpt",          "ensemble",   "num_translations_per_input",
    "output_format", "alignments", "prefixes",
    "score_targets", "benchmark"};

/// Offers a group of the options of `baton translate`, which the server passes on to its models.
void add_from_translate(Table& table, std::string_view group) {
  std::vector<Option> rows;
  for (const Option& option : table.options()) {
    const bool fits = option.group == group && (option.commands & kTranslate) != 0;
    if (fits && std::ranges::count(kNotForServing, option.name) == 0) rows.push_back(option);
  }
  table.add(group, kServe, Role::kLocal, rows);
}

}  // namespace

// clang-format off

void add_serve(Table& table) {
  table.add("Serving", kServe, Role::kLocal, {
    {"model", &S::served_models, "",
     "A model folder or checkpoint. Repeat the flag for other pairs of languages.", {}, {}, true},
    {"host", &S::host, "127.0.0.1", "The address to listen on; 0.0.0.0 lets other machines in."},
    {"port", &S::port, "5000", "The port to listen on; 0 takes a free one.", {0, 65535}},
    {"api_key", &S::api_key, "",
     "Translate only for requests with this key. By default $BATON_API_KEY, which ps does not "
     "show."},
    {"allow_origin", &S::allow_origin, "",
     "Let web pages of this origin, such as https://example.org or *, read the replies."},
    {"max_requests", &S::max_requests, "128",
     "Requests that may wait or run at once. Further ones get status 429.", {1, 4096}},
    {"max_request_bytes", &S::max_request_bytes, "1048576", "A larger body gets status 413.",
     {1, store::kMaxJsonBytes}},
    {"max_request_lines", &S::max_request_lines, "5000",
     "A request with more lines of text gets status 413.", kPositive},
  });
  add_from_translate(table, "Decoding");
  add_from_translate(table, "Device");
}

// clang-format on

}  // namespace baton::settings::tables
