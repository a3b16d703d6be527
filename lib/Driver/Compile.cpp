#include "tensorspool/Driver/Compile.h"

#include "CodeCache.h"
#include "Report.h"
#include "tensorspool/Driver/Pipeline.h"
#include "tensorspool/Native/Emit.h"
#include "tensorspool/Native/Machine.h"

#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/Config/llvm-config.h>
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
CodeCache cacheFor(const llvm::Module& module, const native::Machine& machine) {
  std::string identity = TENSORSPOOL_VERSION " " LLVM_VERSION_STRING " " + machine.description();
  llvm::raw_string_ostream stream(identity);
  llvm::WriteBitcodeToFile(module, stream);
  return CodeCache(identity);
}

} // namespace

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
  native::Machine machine(options.cpu);
  record("imported", *module.getOperation());
  mlir::func::FuncOp main =
      prepare(module, [&](llvm::StringRef stage) { record(stage, *module.getOperation()); });
  describe(main, report);
  if (!options.fallback && !report.hostOps.empty())
    throw UnsupportedOps(report.hostOps);

  llvm::LLVMContext context;
  llvm::Module code("program", context);
  machine.prepare(code);
  compiled.image = native::emit(main, code, kEntrySymbol, {machine.vectorBytes(), options.optimize});
  CodeCache cache = cacheFor(code, machine);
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
