// The choice of kernel as a function of a card's limits, and what real GPUs then run.

#include "layers/backend/gpu/kernel_choice.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string>
#include <vector>

#include "layers/backend/arena.h"
#include "layers/backend/gpu/driver_versions.h"
#include "layers/backend/stepwise_lstm.h"
#include "tests/layers/harness/backends.h"
#include "tests/layers/harness/model_run.h"

namespace baton::gpu {
namespace {

using enum Kernel;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;

/// Operations on imaginary memory.
class KernelChoice : public ::testing::Test {
 protected:
  Tensor take(std::int64_t rows, std::int64_t cols) { return arena_.take(type_, rows, cols); }
  Tensor take_fp32(std::int64_t rows, std::int64_t cols) {
    return arena_.take(DType::kF32, rows, cols);
  }

  op::LstmSequence layer(std::int64_t units, std::int64_t batch, std::int64_t time = 20) {
    return {.batch = batch,
            .input = take(time * batch, units),
            .weights = take(4 * units, 2 * units),
            .bias = take(1, 4 * units),
            .hidden = take((time + 1) * batch, units),
            .training = time > 1,
            .reserve = arena_.take_bytes(1)};
  }

  /// Both passes must agree.
  Kernel for_layer(const Limits& card, std::int64_t units, std::int64_t batch) {
    const Kernel forward = choose(card, lstm_, op::LstmForward{layer(units, batch)});
    EXPECT_EQ(choose(card, lstm_, op::LstmBackward{layer(units, batch)}), forward);
    return forward;
  }

  op::Memory memory(std::int64_t units, std::int64_t batch, std::int64_t length) {
    return {take(length * batch, units), take(length * batch, units),
            arena_.take(DType::kI32, 1, batch), take_fp32(1, units)};
  }

  bool fuses_loop(const Limits& card, std::int64_t units, std::int64_t batch,
                  std::int64_t length = 24, int layers = 2, int heads = 1) {
    const fused::Loop loop{
        .memory = memory(units, batch, length),
        .layers = std::vector(layers, fused::Layer{.hidden = take(21 * batch, units)}),
        .state_weights = take(units, units),
        .contexts = take(20 * batch, units),
        .alignments = take(20 * batch, heads * length)};
    const bool forward = choose(card, lstm_, {loop}) == kFusedLoop;
    EXPECT_EQ(choose(card, lstm_, {fused::LoopBackward{loop}}) == kFusedLoop, forward);
    return forward;
  }

  bool fuses_softmax(const Limits& card, std::int64_t units, std::int64_t words = 17216) {
    const fused::Softmax softmax{.input = take(2816, units),
                                 .weights = take(words, units),
                                 .vocabulary = words,
                                 .scratch = take(2816, words)};
    return choose(card, lstm_, {softmax}) == kFusedSoftmax;
  }

  Kernel for_beams(const Limits& card, std::int64_t units, std::int64_t sentences) {
    return choose(card, op::Attend{.memory = memory(units, sentences, 30),
                                   .query = take(10 * sentences, units),
                                   .context = take(10 * sentences, units)});
  }

  Kernel for_input_gradient(const Limits& card, std::int64_t units, std::int64_t rows) {
    return choose(card, op::Gemm{take(rows, 4 * units), take(4 * units, units), take(rows, units)});
  }

  const Limits h100_ = limits_of(90, 132);
  DType type_ = DType::kBF16;
  LstmKernels lstm_ = LstmKernels::kAuto;

 private:
  Arena arena_ = Arena::measuring();
};

TEST_F(KernelChoice, AnH100TakesEachKernelUpToItsDocumentedSize) {
  EXPECT_EQ(for_layer(h100_, 128, 4096), kResidentLstm);
  EXPECT_EQ(for_layer(h100_, 124, 128), kStepwiseLstm);
  EXPECT_EQ(for_layer(h100_, 192, 128), kPersistentLstm);
  EXPECT_EQ(for_layer(h100_, 500, 128), kStepwiseLstm);
  EXPECT_EQ(for_layer(h100_, 512, 256), kPersistentLstm);
  EXPECT_EQ(for_layer(h100_, 512, 257), kStepwiseLstm);
  EXPECT_EQ(for_layer(h100_, 1024, 128), kPersistentLstm);
  EXPECT_EQ(for_layer(h100_, 1024, 129), kStepwiseLstm);
  EXPECT_EQ(for_layer(h100_, 1088, 32), kStepwiseLstm);

  EXPECT_TRUE(fuses_loop(h100_, 512, 256, 512));
  EXPECT_FALSE(fuses_loop(h100_, 512, 257));
  EXPECT_FALSE(fuses_loop(h100_, 512, 128, 513));
  EXPECT_TRUE(fuses_loop(h100_, 512, 128, 24, 3));
  EXPECT_FALSE(fuses_loop(h100_, 512, 128, 24, 4));
  EXPECT_TRUE(fuses_loop(h100_, 1024, 128, 24, 1));
  EXPECT_FALSE(fuses_loop(h100_, 576, 128));

  EXPECT_TRUE(fuses_softmax(h100_, 128));
  EXPECT_FALSE(fuses_softmax(h100_, 136));
  EXPECT_FALSE(fuses_softmax(h100_, 128, 256)) << "the scratch has no room for one split";

  EXPECT_EQ(for_input_gradient(h100_, 128, 256), kNarrowGemm);
  EXPECT_EQ(for_input_gradient(h100_, 128, 255), kCublasGemm);
  EXPECT_EQ(for_input_gradient(h100_, 136, 256), kCublasGemm);
  EXPECT_EQ(for_beams(h100_, 512, 14), kBeamAttention);
  EXPECT_EQ(for_beams(h100_, 512, 13), kAttention);
}

TEST_F(KernelChoice, TheLoopTakesHeadsOfWholePanelsUpTo512Units) {
  EXPECT_TRUE(fuses_loop(h100_, 512, 128, 24, 2, 8));
  EXPECT_FALSE(fuses_loop(h100_, 512, 128, 24, 2, 16));
  EXPECT_TRUE(fuses_loop(h100_, 1024, 128, 24, 1, 1));
  EXPECT_FALSE(fuses_loop(h100_, 1024, 128, 24, 1, 2));
}

TEST_F(KernelChoice, Fp32AndCudnnTakeNoFusedKernel) {
  lstm_ = LstmKernels::kCudnn;
  EXPECT_EQ(for_layer(h100_, 128, 128), kCudnnLstm);
  EXPECT_EQ(choose(h100_, lstm_, op::LstmForward{layer(128, 128, 1)}), kStepwiseLstm);
  EXPECT_FALSE(fuses_loop(h100_, 512, 128));
  lstm_ = LstmKernels::kAuto;
  type_ = DType::kF32;
  EXPECT_EQ(for_layer(h100_, 128, 128), kStepwiseLstm);
  EXPECT_FALSE(fuses_loop(h100_, 512, 128));
  EXPECT_FALSE(fuses_softmax(h100_, 128));
}

TEST_F(KernelChoice, MixedGivesCudnnAllPassesOfJustTheLayersThatWouldRunStepwise) {
  for (const Limits& card : {h100_, limits_of(80, 108), limits_of(75, 40)}) {
    for (const int units : {100, 128, 500, 512, 1024, 1088}) {
      for (const int batch : {1, 128, 513}) {
        SCOPED_TRACE(::testing::PrintToString(std::vector{card.architecture, units, batch}));
        lstm_ = LstmKernels::kBaton;
        const Kernel own = for_layer(card, units, batch);
        lstm_ = LstmKernels::kMixed;
        const bool cudnn = own == kStepwiseLstm;
        EXPECT_EQ(for_layer(card, units, batch), cudnn ? kCudnnLstm : own);
        const op::LstmSequence whole = layer(units, batch);
        EXPECT_EQ(choose(card, lstm_, op::LstmWeightGradient{whole}) == kCudnnLstm, cudnn);
        EXPECT_EQ(uses_cudnn(card, lstm_, stepwise::shape_of(whole)), cudnn) << "for the reserve";
      }
    }
  }
  EXPECT_TRUE(fuses_loop(h100_, 512, 128));
  EXPECT_TRUE(fuses_softmax(h100_, 128));
}

TEST_F(KernelChoice, MixedLeavesDecodingSlicesAndSinglePositionsAlone) {
  const LstmShape usual{20, 128, 500, 500, DType::kBF16, true};
  const auto with = [&](auto field, auto value) {
    LstmShape shape = usual;
    shape.*field = value;
    return uses_cudnn(h100_, LstmKernels::kMixed, shape);
  };
  EXPECT_TRUE(with(&LstmShape::time, 2));
  EXPECT_FALSE(with(&LstmShape::time, 1));
  EXPECT_FALSE(with(&LstmShape::training, false));
  EXPECT_FALSE(with(&LstmShape::separate_gates, true));
}

TEST_F(KernelChoice, AKernelDeclinesIfSharedMemoryIsShort) {
  Limits card = h100_;
  card.shared_bytes = limits_of(89, 128).shared_bytes;
  EXPECT_TRUE(fuses_loop(card, 512, 128)) << "with its recurrent weights streamed";
  EXPECT_FALSE(fuses_loop(card, 512, 128, 24, 3));
  EXPECT_FALSE(fuses_softmax(card, 128));
  EXPECT_EQ(for_layer(card, 1024, 128), kPersistentLstm);
  EXPECT_EQ(for_beams(card, 2048, 64), kAttention);
  card.shared_bytes = limits_of(75, 40).shared_bytes;
  EXPECT_EQ(for_input_gradient(card, 128, 256), kCublasGemm);
  card.shared_bytes = limits_of(61, 28).shared_bytes;
  EXPECT_EQ(for_layer(card, 512, 128), kStepwiseLstm);
  EXPECT_FALSE(fuses_loop(card, 512, 128));
}

TEST_F(KernelChoice, CooperativeKernelsKeepOffNcclsMultiprocessors) {
  const Limits card = restricted(h100_, {.nccl_multiprocessors = 16});
  EXPECT_TRUE(fuses_loop(card, 512, 192));
  EXPECT_FALSE(fuses_loop(card, 512, 193));
  EXPECT_EQ(for_layer(card, 1024, 64), kPersistentLstm);
  EXPECT_EQ(for_layer(card, 1024, 65), kStepwiseLstm);
  for (const int left : {31, 0, -8}) {
    const Limits small = restricted(limits_of(90, 48), {.nccl_multiprocessors = 48 - left});
    EXPECT_FALSE(fuses_loop(small, 64, 1));
    EXPECT_EQ(for_layer(small, 512, 1), kStepwiseLstm);
  }
}

GpuOptions imitating(int capability, int multiprocessors) {
  return {.limits = ImitatedCard{"card", capability, multiprocessors}};
}

TEST_F(KernelChoice, AnotherCardsLimitsOnlyTakeAway) {
  for (const int capability : {61, 70, 75, 80, 86, 89, 100, 120}) {
    const Limits card = restricted(h100_, imitating(capability, 140));
    EXPECT_EQ(for_layer(card, 128, 128), capability >= 80 ? kResidentLstm : kStepwiseLstm);
    EXPECT_EQ(for_layer(card, 512, 128), capability >= 80 ? kPersistentLstm : kStepwiseLstm);
    EXPECT_FALSE(fuses_softmax(card, 128)) << capability;
    EXPECT_EQ(card.multiprocessors, 132);
  }
  EXPECT_EQ(for_layer(restricted(limits_of(75, 40), imitating(90, 132)), 128, 128), kStepwiseLstm);
  EXPECT_THAT(working_types(90, imitating(61, 28)), ElementsAre(DType::kF32, DType::kF16));
  EXPECT_THAT(working_types(75, imitating(90, 132)), ElementsAre(DType::kF16, DType::kF32));
}

TEST(KernelRecord, TellsEachFamilyOnceAndThenForgets) {
  KernelRecord record;
  for (const Kernel kernel : {kAttention, kResidentLstm, kAttention}) record.note(kernel);
  EXPECT_THAT(record.take(), ElementsAre(kResidentLstm, kAttention));
  EXPECT_THAT(record.take(), IsEmpty());
}

TEST(DriverVersions, AnR535DriverLacksOnlyPartitions) {
  constexpr int kR535 = 12020;
  int function = 0;
  const auto find = [&](const char* name, int installed) {
    return find_driver_function(name, installed, [&](const char* /*name*/, int version) {
      return version <= installed ? &function : nullptr;
    });
  };
  for (const char* name : {"cuCtxPushCurrent", "cuDeviceGet", "cuTensorMapEncodeTiled"}) {
    EXPECT_EQ(find(name, kR535), &function) << name;
  }
  for (const char* name : {"cuGreenCtxCreate", "cuCtxFromGreenCtx", "cuDeviceGetDevResource",
                           "cuDevSmResourceSplitByCount", "cuDevResourceGenerateDesc"}) {
    EXPECT_EQ(find(name, 12040), &function) << name;
    EXPECT_THAT([&] { find(name, kR535); },
                ThrowsMessage<std::runtime_error>(
                    AllOf(HasSubstr("--gpu_partitions"), HasSubstr("R550"), HasSubstr("12.2"))));
  }
  EXPECT_THAT(explain_old_driver(kR535, 13020), AllOf(HasSubstr("13.2"), HasSubstr("R580")));
}

TEST(CardLimits, cuda_ModelsRunOnEachCardsKernelsAndMatchTheReference) {
  const GpuCensus gpus = find_gpus();
  if (gpus.count == 0) GTEST_SKIP() << gpus.why_none;
  const int present = make_gpu_device({})->info().compute_capability;
  const Model model(ModelConfig{.source_vocabulary = 101,
                                .target_vocabulary = 1001,
                                .units = 64,
                                .encoder = EncoderType::kBi,
                                .attention = AttentionType::kScaledLuong});
  const testing::Sentences batch(model.config(), {{7, 5}, {1, 1}, {4, 3}, {7, 5}});
  const testing::Parameters parameters = testing::random_parameters(model, DType::kF16);
  const testing::RunOptions options{.loss_scale = 256};
  const testing::Outcome expected =
      testing::ModelRun(model, parameters, testing::reference_station(), DType::kF64, options)
          .run(batch.pairs());
  for (const int capability : {61, 70, 75, 80, 89, 90, 120}) {
    SCOPED_TRACE(capability);
    testing::Station station(make_gpu_device(imitating(capability, 132)));
    const testing::Outcome actual =
        testing::ModelRun(model, parameters, station, DType::kF16, options).run(batch.pairs());
    EXPECT_EQ(testing::differences(model, expected, actual, testing::tolerance_of(DType::kF16)),
              "");

    // A build from older PTX has fewer kernels than the card could run.
    if (!station.device->info().native_code) continue;
    const std::vector<Kernel> ran = station.device->kernel_record()->take();
    const auto has = [&](Kernel kernel) { return std::ranges::count(ran, kernel) > 0; };
    const bool ampere = capability >= 80 && present >= 80;
    const bool hopper = capability == 90 && present == 90;
    EXPECT_EQ(has(kResidentLstm), ampere);
    EXPECT_EQ(has(kNarrowWeightGradient), ampere);
    EXPECT_EQ(has(kStepwiseLstm), !ampere);
    EXPECT_EQ(has(kFusedLoop), ampere);
    EXPECT_EQ(has(kFusedSoftmax), hopper);
  }
}

TEST(MixedKernels, cuda_LayersThatNoFusedKernelFitsGoToCudnnAndMatchTheReference) {
  const GpuCensus gpus = find_gpus();
  if (gpus.count == 0) GTEST_SKIP() << gpus.why_none;
  testing::Station station(make_gpu_device({}));
  station.device->use_lstm_kernels(LstmKernels::kMixed);
  const Model model(ModelConfig{.source_vocabulary = 101, .target_vocabulary = 1001, .units = 136});
  const testing::Sentences batch(model.config(), {{7, 5}, {1, 1}, {4, 3}, {7, 5}});
  const testing::Parameters parameters = testing::random_parameters(model, DType::kF16);
  const auto run = [&](testing::Station& on, DType type) {
    return testing::ModelRun(model, parameters, on, type, {.loss_scale = 256}).run(batch.pairs());
  };
  EXPECT_EQ(testing::differences(model, run(testing::reference_station(), DType::kF64),
                                 run(station, DType::kF16), testing::tolerance_of(DType::kF16)),
            "");
  EXPECT_THAT(station.device->kernel_record()->take(), ::testing::Contains(kCudnnLstm));
}

TEST(Tf32, cuda_RoundsTheFactorsOfAGemmAndFp32DoesNot) {
  const GpuCensus gpus = find_gpus();
  if (gpus.count == 0) GTEST_SKIP() << gpus.why_none;
  constexpr int kSide = 512;
  // TF32 keeps ten bits of a fraction, so to it this is 1.
  const std::vector<float> factors(std::size_t{kSide} * kSide, 1 + 0x1p-13F);
  for (const bool tf32 : {false, true}) {
    testing::Station station(make_gpu_device({.tf32 = tf32}));
    Device& device = *station.device;
    if (tf32 && !has_tf32(device.info().compute_capability, {})) continue;
    Arena arena(station.memory.get(), testing::Station::kMemoryBytes);
    const Tensor factor = arena.take(DType::kF32, kSide, kSide);
    const Tensor product = arena.take(DType::kF32, kSide, kSide);
    upload(device, *station.stream, factors.data(), factor);
    station.stream->run(op::Gemm{factor, factor, product});
    std::vector<float> sums(factors.size());
    download(device, *station.stream, product, sums.data());
    EXPECT_NEAR(sums.back(), tf32 ? kSide : kSide * (1 + 0x1p-12), 0.01) << tf32;
  }
}

/// The product of two fixed matrices of small integers, which fp32 sums exactly in any order.
std::vector<float> product_on(testing::Station& station, DType type, int m, int n, int k,
                              int form) {
  Arena arena(station.memory.get(), testing::Station::kMemoryBytes);
  const auto matrix = [&](DType of, int rows, int cols, bool transposed) {
    const Tensor tensor = transposed ? arena.take(of, cols, rows) : arena.take(of, rows, cols);
    std::vector<float> values(tensor.size());
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 7) - 3;
    upload(*station.device, *station.stream, values.data(), tensor);
    return tensor;
  };
  const bool ta = (form & 1) != 0;
  const bool tb = (form & 2) != 0;
  const Tensor product = matrix(DType::kF32, m, n, false);
  station.stream->run(
      op::Gemm{matrix(type, m, k, ta), matrix(type, k, n, tb), product, ta, tb, (form & 4) != 0});
  std::vector<float> sums(product.size());
  download(*station.device, *station.stream, product, sums.data());
  return sums;
}

TEST(NcclBudget, cuda_ChangesNoProductOfAGemm) {
  const GpuCensus gpus = find_gpus();
  if (gpus.count == 0) GTEST_SKIP() << gpus.why_none;
  testing::Station whole(make_gpu_device({}));
  testing::Station shared(make_gpu_device({.nccl_multiprocessors = 16}));
  for (const DType type : whole.device->info().working_types) {
    for (const auto& [m, n, k] : {std::array{3, 37, 5}, {128, 64, 4096}, {904, 520, 72}}) {
      for (int form = 0; form < 8; ++form) {
        EXPECT_TRUE(product_on(shared, type, m, n, k, form) ==
                    product_on(whole, type, m, n, k, form))
            << name_of(type) << ' ' << m << ' ' << form;
      }
    }
  }
}

}  // namespace
}  // namespace baton::gpu
