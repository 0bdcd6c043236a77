#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "src/settings/options.h"

/// Every option of every command. A row is: name, field, default, help, range, choices. Choices
/// that stand for an enumeration are listed in its order.
namespace baton::settings::tables {

using S = Settings;

inline constexpr Range kPositive{.lowest = 1};
inline constexpr Range kLayers{1, 128};
inline constexpr Range kRanks{1, 4096};
inline constexpr Range kLength{1, 65536};
inline constexpr Range kVocabulary{4, data::kMaxVocabularySize};
inline constexpr Range kSeeds{0, 1e18};

class Table {
 public:
  /// Help lists the groups in the order in which they are added.
  void add(std::string_view group, unsigned commands, Role role, std::vector<Option> rows);
  std::span<const Option> options() const { return options_; }

 private:
  std::vector<Option> options_;
};

void add_model_folder(Table& table);
void add_presets(Table& table);
void add_data(Table& table);
void add_mixing(Table& table);
void add_network(Table& table);
void add_training(Table& table);
void add_reports(Table& table);
void add_decoding(Table& table);
void add_machine(Table& table);
void add_parallelism(Table& table);
void add_bench(Table& table);
void add_score(Table& table);
void add_serve(Table& table);  ///< After the options of `baton translate`, some of which it shares.
void add_leftovers(Table& table);
void add_conversion(Table& table);

}  // namespace baton::settings::tables
