// What a search costs in memory, launches and graphs.

#include <array>

#include "layers/backend/devices.h"
#include "tests/parallel/mock_gpu.h"
#include "tests/src/plan/fake_card.h"
#include "tests/src/search/subject.h"

namespace baton::decode {
namespace {

using namespace fixtures;
using parallel::fixtures::MockGpu;

TEST(TranslatorWithLittleMemory, TakesFewerSentencesAtATime) {
  const auto sources = random_sources(std::vector(32, 40));
  const SearchOptions options{.beam_width = 3, .max_length = 4};
  const auto cpu = make_cpu_device(1);
  Subject subject(families(30, 12)[1], *cpu);
  const std::size_t weights = cpu->allocated_bytes();
  const Results expected = Subject(families(30, 12)[1], *cpu).translate(sources, options);
  const std::size_t work = cpu->peak_bytes() - 2 * weights;

  cpu->limit_memory(weights + work / 10);
  EXPECT_THROW(subject.translate(sources, options), OutOfMemory);
  EXPECT_EQ(cpu->allocated_bytes(), weights);
  cpu->limit_memory(weights + work / 3);
  const Results found = subject.translate(sources, options);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    EXPECT_EQ(found[i][0].words, expected[i][0].words);
  }
}

TEST(TranslatorOnACpu, SpendsNoRowsOnSentencesThatHaveEnded) {
  testing::FakeCard device("a");  // Like a CPU, it works at once.
  std::int64_t rows = 0;
  device.after_operation = [&](const op::Any& operation) {
    if (const auto* top = std::get_if<op::TopWords>(&operation)) rows += top->logits.rows;
  };
  Subject subject(families(300, 12)[1], device);  // It seldom chooses </s>, so it runs to the cap.
  std::int64_t words = 0;
  for (const auto& found :
       subject.translate(random_sources({3, 40, 8, 20, 5}), {.beam_width = 2})) {
    words += std::ssize(found[0].words);
  }
  EXPECT_EQ(words, 2 * 76);
  EXPECT_EQ(rows, 2 * words);
}

TEST(TranslatorOnAGpu, ShortSentencesPassBesideALongOne) {
  MockGpu gpu(make_cpu_device(1));
  Subject subject(families(300, 12)[1], gpu);  // It seldom chooses </s>, so it runs to the cap.
  const auto launches_for = [&](const std::vector<int>& lengths) {
    const int before = gpu.launches;
    const Results results = subject.translate(random_sources(lengths), {.batch_size = 8});
    EXPECT_EQ(results[0][0].words.size(), 2 * lengths[0]);
    return gpu.launches - before;
  };
  std::vector<int> lengths(29, 10);
  lengths[0] = 60;
  launches_for(lengths);
  const int alone = launches_for({60});
  // One batch after another would take 30 more for steps. These are for encoders and admissions.
  EXPECT_LT(launches_for(lengths), alone + 15);
}

TEST(TranslatorOnAGpu, AKnownShapeCostsOnlyLaunchesAndOneWait) {
  MockGpu gpu(make_cpu_device(1));
  Subject subject(families(30, 12)[1], gpu);
  const SearchOptions options{.beam_width = 3, .batch_size = 8};
  subject.translator.warm_up(options);
  const int allocations = gpu.allocations;
  const Results first = subject.translate(random_sources({25}), options);
  subject.translate(random_sources({26, 4}), options);
  const auto counts = [&] {
    return std::array<int, 3>{gpu.captures, gpu.direct_operations, gpu.stream_synchronizations};
  };
  auto expected = counts();
  ++expected.back();
  EXPECT_EQ(subject.translate(random_sources({25}), options)[0][0].words, first[0][0].words);
  EXPECT_EQ(counts(), expected);
  EXPECT_EQ(gpu.allocations, allocations);
}

TEST(TranslatorOnAGpu, AnotherSearchKeepsTheGraphsOfTheFirst) {
  MockGpu gpu(make_cpu_device(1));
  Subject subject(families(30, 12)[1], gpu);
  const auto sources = random_sources({9, 4});
  const auto both = [&] {
    subject.translate(sources, {.beam_width = 3, .min_length = 2});
    return subject.translate(sources, {})[0][0].words;
  };
  const Words first = both();
  both();
  const int captures = gpu.captures;
  EXPECT_EQ(both(), first);
  EXPECT_EQ(gpu.captures, captures);
}

}  // namespace
}  // namespace baton::decode
