#include "tensorspool/Driver/Compile.h"

#include "CodeCache.h"
#include "Report.h"
#include "tensorspool/Analysis/Demands.h"
#include "tensorspool/Analysis/Tapes.h"
#include "tensorspool/Cuda/Offload.h"
#include "tensorspool/Dialect/Spool/SpoolDialect.h"
#include "tensorspool/Dialect/TF/TFDialect.h"
#include "tensorspool/Dialect/TF/Traits.h"
#include "tensorspool/Native/Emit.h"
#include "tensorspool/Native/Machine.h"
#include "tensorspool/Transforms/LongTapes.h"
#include "tensorspool/Transforms/Transforms.h"
#include "tensorspool/runtime/Tapes.h"

#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/Verifier.h>

#include <chrono>

namespace tensorspool {

namespace {

std::string namesOf(const std::vector<runtime::Origin>& ops) {
  std::set<std::string> names;
  for (const runtime::Origin& origin : ops)
    names.insert(origin.op);
  return llvm::join(names, ", ");
}

template <class Printable>
std::string textOf(const Printable& printable) {
  std::string text;
  llvm::raw_string_ostream(text) << printable;
  return text;
}

/// The IR says all that the program does, so a key made of it cannot go stale.
CodeCache cacheFor(const llvm::Module& module, std::string identity) {
  llvm::raw_string_ostream stream(identity);
  llvm::WriteBitcodeToFile(module, stream);
  return CodeCache(identity);
}

std::string cachedPtx(const llvm::Module& module, const std::string& identity,
                      llvm::function_ref<std::string()> make) {
  CodeCache cache = cacheFor(module, identity);
  std::optional<std::string> ptx = cache.find();
  if (!ptx)
    cache.keep(*(ptx = make()));
  return *ptx;
}

runtime::Tensor loadLoop(runtime::ProgramImage image, llvm::StringRef object) {
  native::LoadedCode loaded = native::load(object, kEntrySymbol);
  runtime::Ref<runtime::LoopCode> code = runtime::make<runtime::LoopCode>();
  code->image = std::move(image);
  code->entry = loaded.entry;
  code->keepAlive = std::move(loaded.keepAlive);
  return runtime::Tensor::ofObject(runtime::DType::Variant, std::move(code));
}

/// Gives each checkpointed loop the code of its steps.
void linkLoops(runtime::ProgramImage& image, const llvm::StringMap<runtime::Tensor>& loops) {
  for (runtime::Site& site : image.sites)
    if (site.origin.op == traitsOf(Op::CheckpointedLoop).name)
      if (const auto* steps = site.attributes.find<runtime::FunctionName>("steps"))
        site.attributes.set("code", {loops.lookup(steps->name)});
}

/// A switch for tests, and for finding out what splitting gains.
bool splitsRows() { return llvm::StringRef(std::getenv("TENSORSPOOL_SPLIT_ROWS")) != "0"; }

ParallelTarget cpuTarget(const native::Machine& machine) {
  return {machine.vectorBytes() / 4, machine.vectorRegisters(), native::hasInlineForm, splitsRows()};
}

/// What the passes need to know of the options.
void annotate(mlir::ModuleOp module, const CompileOptions& options) {
  mlir::Operation* main = module.lookupSymbol("main");
  mlir::Builder builder(module);
  if (main && !options.resultDemands.empty())
    main->setAttr(kResultDemands, builder.getDenseI32ArrayAttr(options.resultDemands));
  if (main && options.gradientMemory > 0)
    main->setAttr(kGradientMemory, builder.getI64IntegerAttr(options.gradientMemory));
}

} // namespace

void registerDialects(mlir::DialectRegistry& registry) {
  registry.insert<mlir::func::FuncDialect, mlir::scf::SCFDialect, spool::SpoolDialect, tf::TFDialect,
                  tf::TFTypeDialect>();
}

std::unique_ptr<mlir::MLIRContext> makeContext() {
  mlir::DialectRegistry registry;
  registerDialects(registry);
  auto context = std::make_unique<mlir::MLIRContext>(registry, mlir::MLIRContext::Threading::DISABLED);
  context->loadAllAvailableDialects();
  return context;
}

UnsupportedOps::UnsupportedOps(std::vector<runtime::Origin> ops)
    : Error(runtime::Code::Unimplemented, "tensorspool does not compile " + namesOf(ops), ops.at(0)),
      ops(std::move(ops)) {}

CompiledObject compileToObject(mlir::ModuleOp module, const CompileOptions& options) {
  auto start = std::chrono::steady_clock::now();
  CompiledObject compiled;
  CompileReport& report = compiled.report;
  auto record = [&](llvm::StringRef stage, const auto& ir) {
    if (options.keepStages)
      report.stages.emplace_back(stage, textOf(ir));
  };
  native::Machine machine(options.cpu, options.target);
  record("imported", *module.getOperation());
  annotate(module, options);
  mlir::func::FuncOp main = lift(module);
  prepare(main, Backend::Native, [&](llvm::StringRef stage) { record(stage, *module.getOperation()); });
  describe(main, report);
  if (!options.fallback && !report.hostOps.empty())
    throw UnsupportedOps(report.hostOps);

  llvm::StringMap<runtime::Tensor> loops;
  auto generate = [&](mlir::func::FuncOp function) {
    std::vector<LoopPlan> plans;
    ParallelTarget cpu = cpuTarget(machine);
    std::optional<cuda::Offloaded> offloaded;
    if (options.gpu) {
      offloaded = cuda::offload(function, cpu, options.keepsOnGpu && function == main, cachedPtx);
      plans = offloaded->plans;
      describe(*offloaded, report);
      for (const cuda::CompiledKernel& kernel : offloaded->kernels)
        record(kernel.image.name, kernel.image.ptx);
    } else if (options.optimize) {
      plans = parallelize(function, cpu);
    }
    verifyIfAsked(function);
    record("parallel", *module.getOperation());
    llvm::LLVMContext context;
    llvm::Module code("program", context);
    machine.prepare(code);
    if (function == main)
      meetThreads(main);
    compiled.image = native::emit(function, code, kEntrySymbol, {machine.vectorBytes(), options.optimize});
    describe(plans, report);
    linkLoops(compiled.image, loops);
    if (offloaded)
      cuda::link(std::move(*offloaded), *options.gpu, compiled.image);
    CodeCache cache = cacheFor(code, machine.description());
    std::optional<std::string> object = options.keepStages ? std::nullopt : cache.find();
    report.fromCache = object.has_value();
    if (!object) {
      std::string problems;
      if (llvm::raw_string_ostream stream(problems); llvm::verifyModule(code, &stream))
        runtime::fail(runtime::Code::Internal, "tensorspool generated invalid code: ", problems);
      machine.optimize(code);
      record("llvm", code);
      object = machine.assemble(code);
      cache.keep(*object);
    }
    compiled.object = std::move(*object);
  };
  // A loop that is split keeps its tapes tile by tile. Otherwise the user is told of the loops as they were
  // written.
  std::vector<LoopPlan> unsplit;
  bool repeats = options.repeatsLongLoops && options.gradientMemory == 0 && options.optimize && !options.gpu;
  if (repeats && hasLongTapes(main)) {
    mlir::OwningOpRef<mlir::ModuleOp> trial = module.clone();
    unsplit = parallelize(trial->lookupSymbol<mlir::func::FuncOp>(main.getName()), cpuTarget(machine));
    if (repeats = llvm::none_of(unsplit, [](const LoopPlan& plan) { return plan.region; }); !repeats)
      unsplit.clear();
  }
  for (mlir::func::FuncOp steps : repeats ? checkpointLongLoops(main) : checkpointLoops(main)) {
    generate(steps);
    loops[steps.getName()] = loadLoop(std::move(compiled.image), compiled.object);
  }
  generate(main);
  if (!unsplit.empty()) {
    report.loops.clear();
    describe(unsplit, report);
  }
  report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return compiled;
}

std::unique_ptr<Executable> compileToMemory(mlir::ModuleOp module, const CompileOptions& options) {
  CompiledObject compiled = compileToObject(module, options);
  native::LoadedCode loaded = native::load(compiled.object, kEntrySymbol);
  return std::make_unique<Executable>(loaded.keepAlive,
                                      runtime::Program(std::move(compiled.image), loaded.entry),
                                      std::move(compiled.report));
}

std::map<std::string, std::vector<std::string>> supportedOps() {
  std::map<std::string, std::vector<std::string>> ops;
  for (const runtime::KernelFamily& family : runtime::kernelFamilies())
    for (const runtime::Kernel& kernel : family.kernels)
      if (!kernel.op.starts_with('_'))
        ops[std::string(family.name)].emplace_back(kernel.op);
  return ops;
}

} // namespace tensorspool
