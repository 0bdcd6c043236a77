#include "src/settings/tables/table.h"

#include <utility>

namespace baton::settings {
namespace tables {

void Table::add(std::string_view group, unsigned commands, Role role, std::vector<Option> rows) {
  for (Option& row : rows) {
    row.group = group;
    row.commands = commands;
    row.role = role;
    options_.push_back(std::move(row));
  }
}

namespace {

Table whole_table() {
  Table table;
  for (const auto add : {add_model_folder, add_presets, add_data, add_mixing, add_network,
                         add_training, add_reports, add_decoding, add_machine, add_parallelism,
                         add_bench, add_score, add_serve, add_leftovers, add_conversion}) {
    add(table);
  }
  return table;
}

}  // namespace
}  // namespace tables

std::span<const Option> all_options() {
  static const tables::Table table = tables::whole_table();
  return table.options();
}

}  // namespace baton::settings
