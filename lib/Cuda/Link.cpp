// What the ops of CudaOps.td do when they run.
#include "RegionKernel.h"
#include "tensorspool/runtime/Delegate.h"
#include "tensorspool/runtime/Tapes.h"
#include "tensorspool/runtime/cuda/Device.h"

namespace tensorspool::cuda {

using namespace runtime;

namespace {

class Launch final : public Delegate {
public:
  Launch(int gpu, CompiledKernel kernel)
      : gpu_(gpu), inputs_(kernel.inputs), shapes_(std::move(kernel.outputs)),
        launcher_(gpu, std::move(kernel.image)) {}

  void run(KernelCall& call) override {
    int next = 1;
    std::vector<Tensor> operands;
    while (next <= inputs_)
      operands.push_back(call.input(next++));
    auto withOutputs = [&, firstSize = next](int64_t room) -> std::span<const Tensor> {
      next = firstSize;
      operands.resize(inputs_);
      for (auto [index, partial] : llvm::enumerate(shapes_)) {
        Shape shape;
        for (int64_t dim : partial)
          shape.append(dim == CompiledKernel::kRoom ? room
                       : dim < 0                    ? std::max<int64_t>(call.input(next++).integer(), 0)
                                                    : dim);
        call.setOutput(1 + index, Tensor());
        operands.push_back(
            call.setOutput(1 + index, runtime::cuda::allocateOn(gpu_, call.outputType(1 + index), shape)));
      }
      return operands;
    };
    const CallScope* scope = CallScope::current();
    // Without tiles, nothing would fill the outputs that have no rows.
    int64_t tiles = call.input(0).integer();
    if (tiles <= 0)
      withOutputs(0);
    bool succeeded =
        tiles > 0 && launcher_.run(tiles, withOutputs, scope ? scope->options.interrupt : nullptr);
    *call.output(0, {}).data<bool>() = succeeded;
  }

private:
  int gpu_, inputs_;
  std::vector<Shape> shapes_;
  runtime::cuda::Launcher launcher_;
};

class Copy final : public Delegate {
public:
  explicit Copy(std::optional<int> gpu) : gpu_(gpu) {}

  void run(KernelCall& call) override {
    call.setOutput(0,
                   gpu_ ? runtime::cuda::toDevice(*gpu_, call.take(0)) : runtime::cuda::toHost(call.take(0)));
  }

private:
  std::optional<int> gpu_;
};

class FirstRows final : public Delegate {
public:
  void run(KernelCall& call) override {
    Shape shape = call.input(0).shape();
    shape[0] = call.input(1).integer();
    call.setOutput(0, call.input(0).view(shape));
  }
};

class FellShort final : public Delegate {
public:
  explicit FellShort(std::shared_ptr<std::atomic<bool>> flag) : flag_(std::move(flag)) {}

  void run(KernelCall& call) override {
    if (call.input(0).integer() > 0)
      *flag_ = true;
  }

private:
  std::shared_ptr<std::atomic<bool>> flag_;
};

Ref<Delegate> delegateFor(const Site& site, int gpu, Offloaded& offloaded) {
  if (site.origin.op == "_FellShort")
    return make<FellShort>(offloaded.fallsShort);
  if (site.origin.op == "_FirstRows")
    return make<FirstRows>();
  if (site.origin.op == "_ToDevice" || site.origin.op == "_ToHost")
    return make<Copy>(site.origin.op == "_ToDevice" ? std::optional(gpu) : std::nullopt);
  return make<Launch>(gpu, std::move(offloaded.kernels.at(site.attributes.get<int64_t>("kernel"))));
}

} // namespace

void link(Offloaded offloaded, int gpu, ProgramImage& image) {
  image.arguments = std::move(offloaded.arguments);
  image.results = std::move(offloaded.results);
  for (Site& site : image.sites)
    if (const auto* name = site.attributes.find<std::string>(kSiteName)) {
      site.origin.op = *name;
      site.attributes.set("code", {Tensor::ofObject(DType::Variant, delegateFor(site, gpu, offloaded))});
    }
}

} // namespace tensorspool::cuda
