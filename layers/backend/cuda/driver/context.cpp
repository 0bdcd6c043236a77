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

/// Groups must come from one split to be disjoint. The driver keeps a group within whole clusters
/// of multiprocessors, so the largest size that works has to be found by trying.
std::vector<CUdevResource> split_evenly(CUdevice device, int parts) {
  const auto& driver = calls<PartitionDriver>();
  CUdevResource whole{};
  driver.resource(device, &whole, CU_DEV_RESOURCE_TYPE_SM);
  for (unsigned size = whole.sm.smCount / parts; size > 0; --size) {
    std::vector<CUdevResource> groups(parts);
    unsigned made = parts;
    CUdevResource rest{};
    if (driver.split.succeeds(groups.data(), &made, &whole, &rest, 0U, size) &&
        made == groups.size()) {
      return groups;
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
  std::vector<CUdevResource> groups = split_evenly(device, parts);
  for (int i = 0; i < count; ++i) {
    CudaContext& context = *contexts[i];
    CUdevResourceDesc description = nullptr;
    driver.describe(&description, &groups[i], 1U);
    driver.create(&context.partition_, description, device, CU_GREEN_CTX_DEFAULT_STREAM);
    driver.context(&context.context_, context.partition_);
    context.multiprocessors_ = static_cast<int>(groups[i].sm.smCount);
  }
  return contexts;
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
