#include "layers/backend/cuda/driver/context.h"

#include <fmt/format.h>

#include <stdexcept>

#include "layers/backend/cuda/driver/driver_call.h"

namespace baton::cuda {
namespace {

struct Driver {
  DriverCall<decltype(cuCtxGetCurrent)> get_current{"cuCtxGetCurrent"};
  DriverCall<decltype(cuCtxSetCurrent)> set_current{"cuCtxSetCurrent"};
  DriverCall<decltype(cuCtxPushCurrent)> push{"cuCtxPushCurrent"};
  DriverCall<decltype(cuCtxPopCurrent)> pop{"cuCtxPopCurrent"};
};

struct PartitionDriver {
  DriverCall<decltype(cuDeviceGet)> device{"cuDeviceGet"};
  DriverCall<decltype(cuDeviceGetDevResource)> resource{"cuDeviceGetDevResource"};
  DriverCall<decltype(cuDevSmResourceSplitByCount)> split{"cuDevSmResourceSplitByCount"};
  DriverCall<decltype(cuDevResourceGenerateDesc)> describe{"cuDevResourceGenerateDesc"};
  DriverCall<decltype(cuGreenCtxCreate)> create{"cuGreenCtxCreate"};
  DriverCall<decltype(cuCtxFromGreenCtx)> context{"cuCtxFromGreenCtx"};
  DriverCall<decltype(cuGreenCtxDestroy)> destroy{"cuGreenCtxDestroy"};
};

template <typename Calls>
const Calls& calls() {
  static const Calls loaded;
  return loaded;
}

struct Split {
  std::vector<CUdevResource> groups;
  CUdevResource leftover{};
};

/// Groups must come from one split to be disjoint. The driver keeps a group within whole clusters
/// of multiprocessors, so the largest size that works has to be found by trying.
Split split_evenly(CUdevice device, int parts) {
  const auto& driver = calls<PartitionDriver>();
  CUdevResource whole{};
  driver.resource(device, &whole, CU_DEV_RESOURCE_TYPE_SM);
  for (unsigned size = whole.sm.smCount / parts; size > 0; --size) {
    Split split{std::vector<CUdevResource>(parts)};
    unsigned made = parts;
    if (driver.split.succeeds(split.groups.data(), &made, &whole, &split.leftover, 0U, size) &&
        made == split.groups.size()) {
      return split;
    }
  }
  throw std::runtime_error(fmt::format("a card with {} multiprocessors cannot be cut into {} parts",
                                       whole.sm.smCount, parts));
}

}  // namespace

CudaContext::CudaContext(int ordinal) : ordinal_(ordinal) {
  const auto& driver = calls<Driver>();
  CUcontext before = nullptr;
  driver.get_current(&before);
  check(cudaSetDevice(ordinal), "cudaSetDevice");
  driver.get_current(&context_);
  if (before != nullptr) driver.set_current(before);
  check(cudaDeviceGetAttribute(&multiprocessors_, cudaDevAttrMultiProcessorCount, ordinal),
        "cudaDeviceGetAttribute");
}

std::vector<std::unique_ptr<CudaContext>> CudaContext::split(int ordinal, int parts, int count) {
  if (count < 1 || count > parts) {
    throw std::invalid_argument(fmt::format("{} ranks do not fit {} partitions", count, parts));
  }
  std::vector<std::unique_ptr<CudaContext>> contexts(count);
  for (auto& context : contexts) context = std::make_unique<CudaContext>(ordinal);
  const auto& driver = calls<PartitionDriver>();
  CUdevice device = 0;
  driver.device(&device, ordinal);
  auto [groups, leftover] = split_evenly(device, parts);
  for (int i = 0; i < count; ++i) {
    CudaContext& context = *contexts[i];
    CUdevResourceDesc description = nullptr;
    driver.describe(&description, &groups[i], 1U);
    driver.create(&context.partition_, description, device, CU_GREEN_CTX_DEFAULT_STREAM);
    driver.context(&context.context_, context.partition_);
    context.multiprocessors_ = static_cast<int>(groups[i].sm.smCount);
    context.leftover_ = leftover;
  }
  return contexts;
}

std::unique_ptr<CudaContext> CudaContext::make_leftover() const {
  if (leftover_.type != CU_DEV_RESOURCE_TYPE_SM || leftover_.sm.smCount == 0) return nullptr;
  const auto& driver = calls<PartitionDriver>();
  CUdevice device = 0;
  driver.device(&device, ordinal_);
  auto context = std::make_unique<CudaContext>(ordinal_);
  CUdevResource resource = leftover_;
  CUdevResourceDesc description = nullptr;
  CUgreenCtx partition = nullptr;
  // The driver promises nothing of a split's remainder, so a refusal is no error.
  if (!driver.describe.succeeds(&description, &resource, 1U) ||
      !driver.create.succeeds(&partition, description, device, CU_GREEN_CTX_DEFAULT_STREAM)) {
    return nullptr;
  }
  context->partition_ = partition;
  driver.context(&context->context_, partition);
  context->multiprocessors_ = static_cast<int>(resource.sm.smCount);
  return context;
}

CudaContext::~CudaContext() {
  if (partition_ == nullptr) return;
  CUcontext current = nullptr;
  if (calls<Driver>().get_current.succeeds(&current) && current == context_) {
    static_cast<void>(cudaSetDevice(ordinal_));
  }
  calls<PartitionDriver>().destroy.succeeds(partition_);
}

void CudaContext::bind() const {
  calls<Driver>().set_current(context_);
}

CudaContext::Scope::Scope(const CudaContext& context) {
  calls<Driver>().push(context.context_);
}

CudaContext::Scope::~Scope() {
  CUcontext popped = nullptr;
  calls<Driver>().pop.succeeds(&popped);
}

}  // namespace baton::cuda
