// The flags of tensorspool-opt.
#include "tensorspool/Decompose/Passes.h"
#include "tensorspool/Analysis/Loops.h"

#include "Programs.h"
#include "tensorspool/Analysis/Arrays.h"
#include "tensorspool/Analysis/Rows.h"
#include "tensorspool/Cuda/CudaOps.h"
#include "tensorspool/Cuda/Offload.h"
#include "tensorspool/Driver/Compile.h"
#include "tensorspool/Import/Signatures.h"
#include "tensorspool/Native/Emit.h"
#include "tensorspool/Opt/Opt.h"
#include "tensorspool/Transforms/Parallelize.h"
#include "tensorspool/Transforms/Transforms.h"
#include "tensorspool/Xla/Passes.h"

#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/Pass/Pass.h>

using namespace mlir;

namespace tensorspool::opt {
namespace {

using Rewrite = std::function<LogicalResult(ModuleOp)>;

struct Flag {
  std::string name;
  StringRef description;
  Rewrite rewrite;
};

class FlagPass : public PassWrapper<FlagPass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(FlagPass)

  explicit FlagPass(Flag flag) : flag_(std::move(flag)) {}
  StringRef getName() const override { return flag_.name; }
  StringRef getArgument() const override { return flag_.name; }
  StringRef getDescription() const override { return flag_.description; }
  void getDependentDialects(DialectRegistry& registry) const override {
    registerDialects(registry);
    registry.insert<cuda::CudaDialect, tensor::TensorDialect>();
  }
  void runOnOperation() override {
    if (failed(flag_.rewrite(getOperation())))
      signalPassFailure();
  }

private:
  Flag flag_;
};

/// Runs a part of the compiler, which trusts its input to be as the importer makes it, and throws its errors.
LogicalResult compiling(ModuleOp module, function_ref<void()> work) {
  if (failed(verifySignatures(module)))
    return failure();
  try {
    work();
    return success();
  } catch (const runtime::Error& error) {
    return emitError(locationOf(module, error.origin), error.message);
  }
}

Rewrite onModule(void (*step)(ModuleOp)) {
  return [step](ModuleOp module) { return compiling(module, [&] { step(module); }); };
}

Rewrite onLifted(void (*step)(func::FuncOp)) {
  return [step](ModuleOp module) { return compiling(module, [&] { step(liftedMain(module)); }); };
}

Rewrite onStatic(void (*step)(func::FuncOp)) {
  return [step](ModuleOp module) {
    auto isDynamic = [](Type type) {
      return isa<TensorType>(type) && !cast<TensorType>(type).hasStaticShape();
    };
    for (Operation* op : opsWhere(module, [](Operation*) { return true; }))
      if (llvm::any_of(op->getOperandTypes(), isDynamic) || llvm::any_of(op->getResultTypes(), isDynamic))
        return LogicalResult(
            op->emitOpError("must have static shapes, as after -spool-bufferize-collections"));
    return onLifted(step)(module);
  };
}

void remarkOnArrays(func::FuncOp function) {
  for (const ArrayUse& array : findArrays(function)) {
    InFlightDiagnostic remark = emitRemark(array.creator->getLoc())
                                << array.storage << " array of " << array.elements;
    if (array.length)
      remark << ", length " << *array.length;
    for (auto [update, laterUse] : array.copies)
      remark.attachNote(update->getLoc()) << "copied here, for a later " << laterUse->getName();
  }
}

void remarkOnLoop(scf::WhileOp loop) {
  static constexpr const char* kRoles[] = {"invariant", "counter", "own slot",  "rows",
                                           "pushed",    "popped",  "reduction", "state"};
  InFlightDiagnostic remark = emitRemark(loop.getLoc());
  Value count = stepCount(loop);
  if (std::optional<Integers> steps = count ? constantIntegers(count) : std::nullopt)
    remark << steps->front() << " ";
  remark << (hasIndependentSteps(loop) ? "independent" : count ? "counted" : "uncounted") << " steps";
  for (unsigned variable : llvm::seq(loop.getNumResults())) {
    remark << (variable == 0 ? ": " : ", ") << kRoles[static_cast<int>(roleOf(loop, variable))];
    if (int64_t stride = strideOf(loop, variable))
      remark << " by " << stride;
    for (const Limits::Limit& limit : limitsOf(loop).each)
      if (limit.variable == variable)
        remark << (limit.isUpper ? " below a limit" : " above a limit");
  }
}

void remarkOnAxis(scf::WhileOp loop, const Rows& rows) {
  InFlightDiagnostic remark = emitRemark(loop.getLoc());
  remark << (rows.count < 0 ? "?" : std::to_string(rows.count)) << " rows";
  for (OpResult result : loop.getResults()) {
    remark << (result.getResultNumber() == 0 ? ": " : ", ");
    if (std::optional<int> axis = rows.axisOf(result))
      remark << "axis " << *axis;
    else
      remark << (rows.isPartial(result) ? "partial" : rows.longest.contains(result) ? "longest" : "shared");
  }
  if (rows.ownExits.contains(loop))
    remark << "; own exit";
}

void remarkOnRows(func::FuncOp function) {
  function.walk([](scf::WhileOp loop) {
    try {
      Span span(loop);
      for (const Rows& rows : findRows(loop, span))
        remarkOnAxis(loop, rows);
    } catch (const Obstacle& obstacle) {
      emitRemark(obstacle.op ? obstacle.op->getLoc() : loop.getLoc()) << obstacle.reason;
    }
  });
}

void offload(ModuleOp module) {
  func::FuncOp main = lift(module);
  prepare(main, Backend::Native);
  auto uncached = [](const auto&, const auto&, function_ref<std::string()> make) { return make(); };
  cuda::Offloaded offloaded = cuda::offload(main, {.isInline = native::hasInlineForm}, true, uncached);
  for (const cuda::CompiledKernel& kernel : offloaded.kernels)
    llvm::outs() << kernel.image.ptx;
}

std::string flagOf(StringRef pass) {
  std::string flag = "spool-" + llvm::convertToSnakeFromCamelCase(pass);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

struct BufferizePass : PassWrapper<BufferizePass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(BufferizePass)

  BufferizePass() = default;
  BufferizePass(const BufferizePass& other) : PassWrapper(other) {}
  StringRef getArgument() const override { return "spool-bufferize-collections"; }
  StringRef getDescription() const override {
    return "Turn lists, arrays and stacks of any size into checked buffers";
  }
  void getDependentDialects(DialectRegistry& registry) const override { registerDialects(registry); }
  void runOnOperation() override {
    std::optional<int64_t> guess = capacity > 0 ? std::optional<int64_t>(capacity) : std::nullopt;
    if (failed(compiling(getOperation(), [&] { bufferizeCollections(getOperation(), guess); })))
      signalPassFailure();
  }

  Option<int> capacity{*this, "capacity",
                       llvm::cl::desc("The room for a list whose length has no proven bound")};
};

} // namespace

void registerPasses() {
  const Flag flags[] = {
      {"tf-tensor-array-ops-decomposition", "Turn each tensor array into a variable that holds a buffer",
       decompose::decomposeTensorArrays},
      {"tf-tensor-list-ops-decomposition", "Turn each tensor list into a buffer and a size",
       decompose::decomposeTensorLists},
      {"tf-stack-ops-decomposition", "Turn each stack into variables that hold a buffer and a size",
       decompose::decomposeStacks},
      {"spool-lift", "Inline calls into @main, and turn its control flow into scf",
       onModule([](ModuleOp module) { lift(module); })},
#define PASS(name, description) {flagOf(#name), description, onLifted(name)},
#include "tensorspool/Transforms/Passes.def"
#define PASS(name, description) {flagOf(#name), description, onStatic(xla::name)},
#include "tensorspool/Xla/Passes.def"
      {"spool-checkpoint-loops", "Let the runtime repeat steps in place of keeping their tapes",
       onLifted([](func::FuncOp function) { checkpointLoops(function); })},
      {"spool-parallelize", "Turn loops whose steps or rows are independent into parallel regions",
       onLifted([](func::FuncOp function) { parallelize(function, {}); })},
      {"spool-report-rows", "Remark on each loop's independent axes, or on the op that mixes its rows",
       onLifted(remarkOnRows)},
      {"spool-report-arrays", "Remark on each array's elements, length, storage and copies",
       onLifted(remarkOnArrays)},
      {"spool-report-loops", "Remark on each loop's steps, and on what each of its variables does",
       onLifted([](func::FuncOp function) { function.walk(remarkOnLoop); })},
      {"spool-prepare", "All that runs before the native back end",
       onModule([](ModuleOp module) { prepare(lift(module), Backend::Native); })},
      {"spool-offload", "Move loops to a GPU, and print the PTX of their kernels", onModule(offload)},
      {"spool-evaluate", "Run @main, and replace it by its results", onModule(evaluate)},
  };
  for (const Flag& flag : flags)
    registerPass([flag] { return std::make_unique<FlagPass>(flag); });
  PassRegistration<BufferizePass>();
}

} // namespace tensorspool::opt
