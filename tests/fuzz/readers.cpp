#include "tests/fuzz/readers.h"

#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cctype>
#include <cmath>
#include <stdexcept>

#include "data/corpus/corpus.h"
#include "data/corpus/pair_reader.h"
#include "data/diacritics/restorer.h"
#include "data/io/line_reader.h"
#include "data/subwords/piece_learning.h"
#include "data/subwords/piece_sampler.h"
#include "data/text/letters.h"
#include "data/text/moses.h"
#include "data/text/utf8.h"
#include "data/vocabulary/embeddings.h"
#include "parallel/plan/checker.h"
#include "parallel/planner/hardware/cluster.h"
#include "parallel/planner/profiling/profile.h"
#include "src/cli/flags.h"
#include "src/store/checkpoint.h"
#include "tests/data/packing.h"
#include "tests/fuzz/tensorflow_reader.h"
#include "tests/support/files.h"

namespace baton::fuzz {
namespace {

namespace fs = std::filesystem;
using Seeds = std::vector<std::string>;
using namespace std::string_literals;

void require(bool holds, const char* rule) {
  if (!holds) throw std::logic_error("broken rule: "s + rule);
}

/// For what follows a reader's acceptance, where a refusal is a fault too.
template <typename Work>
auto without_refusal(const Work& work) {
  try {
    return work();
  } catch (const std::exception& failure) {
    throw std::logic_error("after the input was accepted: "s + failure.what());
  }
}

const testing::TempDir& folder() {
  static const testing::TempDir instance;
  return instance;
}

std::string gzipped(const std::string& text) {
  return testing::pack(".gz", text);
}

const data::Vocabulary& words() {
  static const data::Vocabulary instance({"a", "b", "vi\u1EC7t"},
                                         {.fold_tones = true, .fold_eth = true});
  return instance;
}

const Model& model() {
  static const Model instance(settings::model_config(
      settings::Request(settings::kTrain, cli::parse_flags(settings::kTrain, {{"--preset=gnmt"s}}))
          .resolve(),
      20, 30));
  return instance;
}

// ---- Checkpoints

/// Mends the checksum, or else hardly any changed file would get past it.
std::string sealed(std::string bytes) {
  constexpr std::string_view kKey = R"("xxh3":")";
  constexpr std::size_t kDigits = 16;
  const std::size_t key = bytes.find(kKey);
  if (key == std::string::npos || key + kKey.size() + kDigits > bytes.size()) return bytes;
  bytes.replace(key + kKey.size(), kDigits, kDigits, '0');
  return bytes.replace(key + kKey.size(), kDigits,
                       fmt::format("{:016x}", XXH3_64bits(bytes.data(), bytes.size())));
}

Seeds checkpoints() {
  const std::vector<HostTensor> tensors = {{"a", 2, 2, {1, 2, 3, 4}}, {"b", 1, 1, {5}}};
  parallel::Snapshot state;
  state.weights = state.first_moments = state.second_moments = state.averages = tensors;
  Seeds seeds;
  for (const store::Tensors kept : {store::Tensors::kWeights, store::Tensors::kAll}) {
    store::write_checkpoint(folder() / "seed", state, {.step = 7}, kept);
    seeds.push_back(testing::read_file(folder() / "seed"));
  }
  for (const store::Precision precision : {store::Precision::kBf16, store::Precision::kInt8}) {
    store::write_checkpoint(folder() / "seed", state, {}, store::Tensors::kWeights, precision);
    seeds.push_back(testing::read_file(folder() / "seed"));
  }
  return seeds;
}

void read_checkpoint(const std::string& bytes) {
  const fs::path path = folder().write("checkpoint", sealed(bytes));
  const store::Checkpoint read = store::read_checkpoint(path, store::Tensors::kAll);
  for (const HostTensor& tensor : read.state.weights) {
    require(std::ssize(tensor.values) == tensor.rows * tensor.cols, "a tensor fills its shape");
  }
  require(read.progress.step >= 0, "the step is not negative");
  for (const store::Tensors kept : {store::Tensors::kNone, store::Tensors::kWeights}) {
    without_refusal([&] { return store::read_checkpoint(path, kept); });
  }
}

// ---- Text

Seeds texts() {
  const std::string plain =
      "a b\nvie\u0323\u0302t  \"a\", b's &amp; 3.5\n\nb@@ a @-@ \u00D0_a\u2028a\r\nlast";
  return {plain, "\xEF\xBB\xBF" + plain, gzipped(plain), "\xFF\xFE\x61\0\n\0\x3D\xD8\0\xDE"s,
          "\xFE\xFF\0\x61\0\r\0\n\x1E\xC7"s};
}

void check_side(const data::CorpusSide& side, std::size_t pairs) {
  require(side.sentences.size() == pairs, "both sides have a sentence for each pair");
  for (std::size_t i = 0; i < pairs; ++i) {
    require(!side.sentences[i].empty(), "no training sentence is empty");
    for (const std::int32_t id : side.sentences[i]) {
      require(id >= 0 && id < words().size(), "ids are in the vocabulary");
    }
  }
}

data::ParallelCorpus load_pairs(const char* name) {
  data::ParallelCorpus corpus = data::load_corpus(
      {.prefix = folder() / name, .src = "vi", .tgt = "en", .filters = {.duplicates = true}},
      words(), words());
  check_side(corpus.source, corpus.size());
  check_side(corpus.target, corpus.size());
  return corpus;
}

void read_corpus(const std::string& bytes) {
  folder().write("corpus.en", bytes);
  const std::vector<std::string> lines = data::read_lines(folder().write("corpus.vi", bytes));
  for (std::string line : lines) {
    require(data::find_invalid_utf8(line) == std::string::npos, "lines are valid UTF-8");
    require(line.find('\n') == std::string::npos, "a line has no line feed");
    const std::string round_trip = without_refusal([&] {
      data::normalize_nfc(line);
      return data::moses_detokenize(data::moses_tokenize(line, "en"), "fr");
    });
    require(data::find_invalid_utf8(round_trip) == std::string::npos, "tokens are valid UTF-8");
  }
  const data::ParallelCorpus corpus = load_pairs("corpus");
  require(
      std::ssize(corpus) + corpus.dropped_empty + corpus.dropped_duplicates == std::ssize(lines),
      "every line is kept or counted");
}

struct PieceKit {
  data::Vocabulary vocabulary;
  std::shared_ptr<const data::PieceSampler> sampler;
};

PieceKit learn_kit(data::PieceKind kind) {
  data::WordCounts counts;
  counts.add("a b ab abba vi\u1EC7t vi\u1EBFt last least \"a\", b's 3.5");
  const auto pieces = data::learn_pieces(counts, {.size = 320, .kind = kind});
  return {data::Vocabulary(pieces, {}), kind == data::PieceKind::kBpe
                                            ? data::make_bpe_sampler(*pieces, 0.3)
                                            : data::make_unigram_sampler(pieces, 0.2, {})};
}

/// What a round trip through pieces leaves of a line: all but its spacing and control codes.
std::string spelt_back(std::string line) {
  data::normalize_nfc(line);
  std::erase_if(line, [](unsigned char c) { return c < ' ' && std::isspace(c) == 0; });
  // This noncharacter is the disguise of the sign for a space.
  data::replace_all(line, "\xEF\xB7\x90", data::kWordStart);
  data::normalize_nfc(line);
  return data::join_subwords(line, data::Subwords::kNone);
}

void read_as_pieces(const std::string& bytes) {
  static const PieceKit kKits[] = {learn_kit(data::PieceKind::kUnigram),
                                   learn_kit(data::PieceKind::kBpe)};
  std::vector<std::int32_t> sample;
  for (const std::string& line : data::read_lines(folder().write("text", bytes))) {
    const std::string expected = spelt_back(line);
    for (const PieceKit& kit : kKits) {
      const auto best = without_refusal([&] { return kit.vocabulary.encode(line); });
      require(kit.vocabulary.decode(best) == expected, "pieces lose no letter");
      kit.sampler->draw(best, data::Random(line.size(), 0), sample);
      require(kit.vocabulary.decode(sample) == expected, "a sample spells the same text");
    }
  }
}

Seeds tables() {
  return {"a b\tb\nvi\u1EC7t\ta\n\t\n", "id\ten\tvi\r\n1\ta\tb\r\n2\tb b\ta\r\n",
          "\"vi\"\t\"en\"\n\"a \"\"b\"\"\"\t\"b\"\n"};
}

Seeds spreadsheets() {
  return {"A title,,\r\n,en-US,vi\r\n0,\"a, b\",\"b\na\"\r\n,,\r\n1,a,\"\"\"b\"\"\"\r\n",
          "sep=;\n1;a;b\n2;b, a;a\n",
          "\"vi\",\"en\"\n\"1\",\"a \\\"b\\\"\",NA\n\"2\",\"a\",\"b\"\n"};
}

Seeds json_lines() {
  return {
      "{\"id\": 1, \"translation\": {\"vi\": \"vi\\u1ec7t\", \"en\": \"a\\nb\"}}\n\n"
      "{\"translation\": {\"en\": null, \"vi\": \"b\"}, \"tags\": [1.5, true]}\n",
      "[\"a\", \"b\"]\n[\"b\", 7]\n"};
}

Seeds translation_memories() {
  return {R"(<?xml version="1.0"?><!DOCTYPE tmx [<!ENTITY e "b 1">]>
<tmx version="1.4"><body><tu><tuv xml:lang="vi-VN"><seg>a &e; &amp; <ph x="1">2</ph></seg></tuv>
<tuv lang="EN"><seg><![CDATA[b]]> <hi>a 3</hi></seg></tuv></tu></body></tmx>)"};
}

Seeds archives() {
  Seeds seeds;
  for (const char* suffix : testing::kPackings)
    seeds.push_back(testing::pack(suffix, "a\tb\nb\ta\n"));
  return seeds;
}

void read_pairs(const char* name, const std::string& bytes) {
  data::PairReader reader({.prefix = folder().write(name, bytes), .src = "vi", .tgt = "en"});
  for (std::string source, target; reader.next(source, target);) {
    for (const std::string* text : {&source, &target}) {
      require(data::find_invalid_utf8(*text) == std::string::npos, "pairs are valid UTF-8");
      require(text->find_first_of("\n\0"s) == std::string::npos, "a sentence is one line of text");
    }
    require(reader.place(0).line > 0, "a pair has a line");
  }
  load_pairs(name);
}

Seeds vocabularies() {
  const std::string plain = "<unk>\n<s>\n</s>\na\nvi\u1EC7t\nvie\u0323\u0302t\nlonger_than_eight\n";
  return {plain, gzipped(plain), "\xEF\xBB\xBFx\r\ny\r\nz", "<pad> 0\n</s> 0\na 12\nb 3\n"};
}

void read_vocabulary(const std::string& bytes) {
  const auto vocabulary = data::Vocabulary::load(folder().write("vocabulary", bytes));
  const auto again = without_refusal(
      [&] { return data::Vocabulary::load(folder().write("saved", vocabulary.serialize())); });
  require(again.fingerprint() == vocabulary.fingerprint(), "a saved vocabulary reads back");
  for (std::int32_t id = 0; id < vocabulary.size(); ++id) {
    require(vocabulary.find(vocabulary.token(id)).has_value(), "every token can be found");
  }
}

Seeds embeddings() {
  const std::string vectors = "a 0.5 -1\nb 1e-3 2\nvi\u1EC7t 0 0\nother 1 1\n";
  return {vectors, "4 2\n" + vectors};
}

void read_embeddings(const std::string& bytes) {
  const auto table = data::load_embeddings(folder().write("embeddings", bytes), words());
  require(std::ssize(table.values) == words().size() * table.width, "every word has a vector");
  for (const float value : table.values) require(std::isfinite(value), "vectors are finite");
}

Seeds language_models() {
  const std::vector<std::string> lines(2, "vi\u1EC7t a vi\u1EBFt b .");
  return {data::learn_diacritics(lines, "vi")};
}

void read_language_model(const std::string& bytes) {
  data::LineReader arpa(folder().write("arpa", bytes));
  const data::DiacriticRestorer restorer(data::TrigramModel(arpa), "vi");
  const std::string typed = "Viet a  viet, b c.";
  const std::string restored = without_refusal([&] { return restorer.restore(typed); });
  require(data::without_diacritics(restored) == typed, "restoring only adds diacritics");
}

// ---- JSON

Seeds configurations() {
  return {R"({"preset": "iwslt15", "num_units": 64, "dropout": 0.2, "residual": false,
              "metrics": ["bleu", "chrf"], "src_max_len": null, "sos": "<s>", "best_bleu": 0})",
          store::Record(settings::saved_settings(settings::Request(settings::kTrain, {}).resolve()))
              .pretty()};
}

void read_configuration(const std::string& bytes) {
  const fs::path path = folder().write("hparams.json", bytes);
  const settings::Request plain(settings::kTrain, {});
  const settings::Request request(
      settings::kTrain, cli::parse_flags(settings::kTrain, {{"--hparams_path=" + path.string()}}));
  const std::string saved = settings::saved_settings(request.resolve()).line();
  without_refusal([&] { return plain.resolve(store::Record::parse(saved, "saved"), "saved"); });
  // The same text as a model folder's baton.json.
  settings::model_config(plain.resolve(store::Record::read(path), "baton.json"), 20, 30);
}

Seeds plans() {
  Seeds seeds;
  for (const auto strategy :
       {parallel::Strategy::kData, parallel::Strategy::kPipeline, parallel::Strategy::kHybrid}) {
    seeds.push_back(
        to_json(balanced_plan(model(), {16, 5, 5}, strategy, 4, 4, parallel::Schedule::kDeferred),
                model()));
  }
  return seeds;
}

void read_plan(const std::string& bytes) {
  const parallel::Plan plan = parallel::plan_from_json(bytes, model());
  without_refusal([&] {
    require(parallel::plan_from_json(to_json(plan, model()), model()) == plan, "a plan reads back");
    // Larger plans are sound too, but would take most of the time.
    if (plan.micro_batches > 16) return;
    check(compile(plan, model(), parallel::Costs(model().block_count(), {1, 1, 1})), model());
  });
}

void check_topology(const parallel::Topology& topology) {
  const int last = topology.ranks() - 1;
  if (last == 0) return;
  for (const double bytes : {0.0, 1e3, 1e9}) {
    require(!std::isnan(topology.send_seconds(0, last, bytes)), "a send has a time");
    require(!std::isnan(topology.all_reduce_seconds({0, last}, bytes)), "a sum has a time");
  }
}

Seeds profiles() {
  const parallel::SizeTimes times{{{1, 2, 3}, {4, 5, 6}}, {{{0, 2}, {1, 2, 3}, 4}}};
  const parallel::Curve curve = {{1, 1e-5}, {1e6, 1e-3}};
  const parallel::Link link{curve, {{2, curve}}};
  parallel::Profile profile{.device = "CPU",
                            .cores = 2,
                            .memory_bytes = 1 << 30,
                            .subject = "a model",
                            .positions = 9,
                            .sizes = {{4, times}, {8, times}}};
  Seeds seeds = {to_json(profile)};
  profile.topology = {
      .machines = {0, 0, 1}, .inner = link, .network = link, .crowding = {{2, 0.1}}};
  seeds.push_back(to_json(profile));
  return seeds;
}

void read_profile(const std::string& bytes) {
  const parallel::Profile profile = parallel::profile_from_json(bytes);
  without_refusal([&] {
    parallel::profile_from_json(to_json(profile));
    for (const double sentences : {1.0, 6.0, 1000.0}) {
      for (const parallel::BlockCost& block : profile.times_at(sentences).blocks) {
        require(std::isfinite(block.total()) && block.total() >= 0, "a block has a time");
      }
    }
    if (profile.topology) check_topology(*profile.topology);
  });
}

Seeds clusters() {
  return {R"({"format_version": 1, "card": "a100", "cards_per_machine": 8, "link": "nvlink"})",
          R"({"format_version": 1, "cards_per_machine": 2, "machines": 3, "network": "10gbe",
              "card": {"name": "A card", "compute_capability": 8.6, "multiprocessors": 80,
                       "fp32_tflops": 30, "half_tflops": 70, "memory_gib": 24,
                       "memory_gb_per_s": 900, "cache_mib": 6},
              "link": {"latency_us": 10, "gb_per_s": 12, "gb_per_s_by_mb": [[1, 5], [64, 11]],
                       "ports": 2}})",
          "4x1xv100-10gbe", "8xa100-nvlink"};
}

void read_cluster(const std::string& bytes) {
  const std::optional<parallel::Cluster> named = parallel::cluster_preset(bytes);
  const parallel::Cluster cluster = named ? *named : parallel::cluster_from_json(bytes);
  require(cluster.topology.ranks() <= parallel::kMaxRanks, "ranks are within their limit");
  without_refusal([&] { check_topology(cluster.topology); });
}

constexpr Reader kReaders[] = {
    {"checkpoint", checkpoints, read_checkpoint},
    {"corpus", texts, read_corpus},
    {"subwords", texts, read_as_pieces},
    {"table", tables, [](const std::string& bytes) { read_pairs("table.tsv", bytes); }},
    {"csv", spreadsheets, [](const std::string& bytes) { read_pairs("table.csv", bytes); }},
    {"jsonl", json_lines, [](const std::string& bytes) { read_pairs("pairs.jsonl", bytes); }},
    {"tmx", translation_memories, [](const std::string& bytes) { read_pairs("pairs.tmx", bytes); }},
    {"archive", archives, [](const std::string& bytes) { read_pairs("packed", bytes); }},
    {"vocabulary", vocabularies, read_vocabulary},
    {"embeddings", embeddings, read_embeddings},
    {"arpa", language_models, read_language_model},
    {"configuration", configurations, read_configuration},
    {"plan", plans, read_plan},
    {"profile", profiles, read_profile},
    {"cluster", clusters, read_cluster},
    {"tensorflow", tensorflow_indexes, read_tensorflow_index},
};

}  // namespace

bool Reader::accepts(const std::string& bytes) const {
  try {
    read(bytes);
    return true;
  } catch (const data::InputError& refusal) {
    require(*refusal.what() != '\0', "a refusal has a message");
  } catch (const std::invalid_argument& refusal) {
    require(*refusal.what() != '\0', "a refusal has a message");
  }
  return false;
}

std::span<const Reader> readers() {
  return kReaders;
}

}  // namespace baton::fuzz
