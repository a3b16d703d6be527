#include "tensorspool/runtime/Program.h"

#include "tensorspool/runtime/Abi.h"
#include "tensorspool/runtime/FlushDenormals.h"
#include "tensorspool/runtime/Stopwatch.h"
#include "tensorspool/runtime/Tapes.h"

namespace tensorspool::runtime {
namespace {

[[gnu::noinline]] void enter(const std::function<void(Frame*)>& entry, Frame& frame) {
  if (_setjmp(frame.exit) == 0)
    entry(&frame);
}

} // namespace

void Frame::run(const Program& program, std::span<Tensor> slots, const RunOptions& options,
                const std::function<void(Frame*)>& code) {
  static constexpr std::atomic<bool> kNever = false;
  Buffer scratch(DType::UInt8, program.image().scratchBytes);
  Frame frame{.slots = slots.data(),
              .scratch = scratch.data(),
              .constants = program.image().constants.data(),
              .interrupt = options.interrupt ? options.interrupt : &kNever,
              .program = program,
              .host = options.host};
  FlushDenormals flush;
  enter(code, frame);
  if (frame.error)
    std::rethrow_exception(frame.error);
}

Program::Program(ProgramImage image, Entry entry, std::shared_ptr<Generators> generators)
    : image_(std::move(image)), entry_(entry), generators_(std::move(generators)),
      ownStates_(std::make_unique<SiteState[]>(image_.sites.size())) {
  std::map<std::tuple<std::string, std::string, std::string>, int> copies;
  for (const Site& site : image_.sites) {
    const auto& [op, node, function] = site.origin;
    kernels_.push_back(site.onHost ? nullptr : findKernel(op));
    // The steps of a checkpointed loop are a program of their own, which may have random ops.
    bool draws = site.attributes.find<int64_t>("seed2") || site.attributes.find<FunctionName>("steps");
    states_.push_back(draws ? &(*generators_)[{function, node, copies[{function, node, op}]++}]
                            : &ownStates_[states_.size()]);
  }
}

std::vector<Tensor> Program::run(std::vector<Tensor> arguments, const RunOptions& options) const {
  require(arguments.size() == image_.arguments.size(), "Expected ", image_.arguments.size(),
          " arguments, but got ", arguments.size());
  std::vector<Tensor> slots(image_.slotCount);
  for (size_t index = 0; index < arguments.size(); ++index) {
    const TensorType& type = image_.arguments[index];
    Tensor& argument = arguments[index];
    require(argument.dtype() == type.dtype && compatible(argument.shape(), type.shape), "Argument ", index,
            " should have type ", type.dtype, " and shape ", type.shape, ", but has type ", argument.dtype(),
            " and shape ", argument.shape());
    slots[index] = argument.owner() ? std::move(argument) : argument.clone();
  }
  CallScope scope(options);
  Frame::run(*this, slots, options, Stopwatch::entryOf(*this, entry_));
  slots.resize(image_.results.size());
  return slots;
}

} // namespace tensorspool::runtime
