// From a module of the tf dialect to machine code.
#pragma once

#include "tensorspool/runtime/Program.h"

#include <map>
#include <mlir/IR/BuiltinOps.h>

namespace tensorspool {

void registerDialects(mlir::DialectRegistry& registry);
/// A context with our dialects loaded.
std::unique_ptr<mlir::MLIRContext> makeContext();

struct CompileOptions {
  /// Whether ops that we do not compile go to the runtime::Host, or are an UnsupportedOps error.
  bool fallback = false;
  /// As native::Machine takes them; empty for this machine. Code for another target cannot be loaded.
  std::string cpu, target;
  /// The number of the NVIDIA GPU that runs all loops which have a form for it. Only for code in memory.
  std::optional<int> gpu;
  /// Whether arguments may lie on that GPU, and results are left there.
  bool keepsOnGpu = false;
  /// False runs each op as its kernel, which is what the fused code is tested against.
  bool optimize = true;
  /// Keep the IR of each stage in the report.
  bool keepStages = false;
  /// How deep the callers look into each result, as Analysis/Demands.h spells it. Empty for all the way.
  std::vector<int32_t> resultDemands;
  /// The most bytes that a call keeps for its backward passes; 0 for no limit. Only for code in memory.
  int64_t gradientMemory = 0;
  /// Whether, without a limit, steps may still be repeated where that is faster. Only for code in memory.
  bool repeatsLongLoops = false;
};

/// What the program does with an argument, and so what the caller must pass.
enum class ArgumentUse {
  Value,           ///< A tensor.
  ReadVariable,    ///< A runtime::Variable that is never assigned.
  WrittenVariable, ///< A runtime::Variable to store back afterwards.
  HostHandle,      ///< A resource that an op left to TensorFlow uses, or a result: a runtime::HostObject.
};

struct ArrayReport {
  runtime::Origin origin; ///< The op that creates the array.
  runtime::TensorType element;
  std::string storage; ///< "none", "dense" or "general"
  std::optional<int64_t> length;
  /// Each update that must copy the array, with the later use of the old version that forces it to.
  std::vector<std::pair<runtime::Origin, runtime::Origin>> copies;
};

/// What a loop keeps for its gradient.
struct TapeReport {
  runtime::Origin loop;
  /// The op that computes each value that a step keeps, and its bytes; -1 where only the run knows.
  std::vector<std::pair<runtime::Origin, int64_t>> values;
  /// Under a limit, the ops that a repeated step does not run again, and whose results are kept instead.
  std::vector<runtime::Origin> unrepeated;
};

/// Whether a loop runs in parallel, and how or why not.
struct LoopReport {
  runtime::Origin loop;
  bool isSplit = false;
  /// With a culprit, the rest of a sentence that starts with that op.
  std::string text;
  std::optional<runtime::Origin> culprit;
};

struct CompileReport {
  /// Whether a loop might get a kernel, or a better one, if the sizes of all arguments were known.
  bool gainsFromShapes() const { return fallsShortWithoutShapes && *fallsShortWithoutShapes; }

  std::vector<LoopReport> loops;
  /// What runs on the GPU or is copied back from it, and where not `isSplit`, why a loop does not run there.
  std::vector<LoopReport> onGpu;
  /// Null unless the code is for a GPU, and some argument has an unknown size.
  std::shared_ptr<const std::atomic<bool>> fallsShortWithoutShapes;
  std::vector<TapeReport> tapes;
  std::vector<ArgumentUse> arguments;
  /// What each result is proven to hold, as Feed::elements spells it.
  std::vector<std::vector<runtime::TensorType>> resultElements;
  std::vector<runtime::Origin> hostOps;
  /// For other work of TensorFlow's, such as a dataset's functions or the write that ends a loop.
  bool mayWait = false;
  std::vector<ArrayReport> arrays;
  std::vector<std::pair<std::string, std::string>> stages; ///< Name and IR.
  double seconds = 0;
  bool fromCache = false;
};

/// Code that gainsFromShapes() is compiled again for this many sets of shapes, and then serves all others
/// itself.
inline constexpr size_t kMostExactShapes = 8;

/// Thrown when ops are not compiled and may not be left to TensorFlow.
struct UnsupportedOps : runtime::Error {
  explicit UnsupportedOps(std::vector<runtime::Origin> ops);
  std::vector<runtime::Origin> ops;
};

/// A relocatable object whose one exported symbol, kEntrySymbol, is the image's Program::Entry.
struct CompiledObject {
  runtime::ProgramImage image;
  std::string object;
  CompileReport report;
};
inline constexpr char kEntrySymbol[] = "tensorspool_entry";

/// Code loaded into this process.
struct Executable {
  std::shared_ptr<void> code;
  runtime::Program program;
  CompileReport report;
};

/// These consume the module, may run on several threads at once, and throw runtime::Error.
CompiledObject compileToObject(mlir::ModuleOp module, const CompileOptions& options);
std::unique_ptr<Executable> compileToMemory(mlir::ModuleOp module, const CompileOptions& options);

/// The names of the TensorFlow ops that are compiled, by family.
std::map<std::string, std::vector<std::string>> supportedOps();

} // namespace tensorspool
