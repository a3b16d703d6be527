#pragma once

#include "tensorspool/Driver/MarkedCode.h"
#include "tensorspool/Model/SavedGraph.h"
#include "tensorspool/runtime/ModelState.h"

#include <deque>

namespace tensorspool {

struct ModelOptions {
  std::string signature = "serving_default";
  /// Tensor names, which replace that side of the signature. For a GraphDef, the outputs are otherwise the
  /// tensors that no node uses, and the inputs the placeholders that they need.
  std::optional<std::vector<std::string>> inputs, outputs;
};

/// The interface that the options select, with the types that the signature gives, if any.
Interface chooseInterface(const SavedGraph& saved, const ModelOptions& options);

class Setup;

/// A saved graph with its variables and tables, which any number of threads may run. Everything here throws
/// runtime::Error.
class Model {
public:
  /// Throws UnsupportedOps if the outputs need any. With a `gpu`, inputs and outputs may lie there.
  Model(SavedGraph& saved, Interface interface, std::optional<int> gpu = std::nullopt);
  ~Model();

  const Interface& interface() const { return interface_; }
  std::optional<int> gpu() const { return gpu_; }
  std::vector<runtime::Origin> loops() const;

  /// The first call runs the init op, and compiles for the shapes that it is given. A call with other shapes
  /// compiles again, for any size along the axes that have differed so far. See also
  /// kMostExactShapes.
  std::vector<runtime::Tensor> run(std::vector<runtime::Tensor> inputs,
                                   const runtime::RunOptions& options = {});
  /// For a profile: the program that runs for these inputs, and its MarkedCode.
  std::pair<const runtime::Program*, runtime::Program::Entry>
  withMarks(std::span<const runtime::Tensor> inputs, const runtime::RunOptions& options);
  /// Gives the variables and tables their first values again.
  void reset() { state_.reset(); }

  /// For the shapes of the interface. Runs nothing.
  CompiledObject compile(const CompileOptions& how) const;
  /// The same, with the first contents of the model after the image's own constants. Runs the init op.
  CompiledObject compileWithContents(const CompileOptions& how, const runtime::RunOptions& options);

private:
  /// A list that calls read while another compiles.
  struct Compiled {
    std::unique_ptr<Executable> executable;
    runtime::Program program;
    std::atomic<const Compiled*> next = nullptr;
  };

  const runtime::Program& programFor(std::span<const runtime::Tensor> inputs,
                                     const runtime::RunOptions& options);
  std::unique_lock<runtime::ForkSafeMutex> lockAndSetUp(const runtime::RunOptions& options);
  mlir::OwningOpRef<mlir::ModuleOp> specialise(std::span<const runtime::Shape> shapes) const;
  /// Null if more is to be compiled for these inputs.
  const runtime::Program* compiledFor(std::span<const runtime::Tensor> inputs) const;
  void addCompiled(std::span<const runtime::Shape> shapes);
  const runtime::Program& compileFor(std::span<const runtime::Tensor> inputs,
                                     const runtime::RunOptions& options);

  Interface interface_;
  std::optional<int> gpu_;
  std::unique_ptr<mlir::MLIRContext> context_;
  mlir::OwningOpRef<mlir::ModuleOp> module_;

  runtime::ForkSafeMutex compiling_;
  std::unique_ptr<Setup> setup_;
  bool isSetUp_ = false;
  std::deque<Compiled> compiled_;
  std::atomic<const Compiled*> firstCompiled_ = nullptr;
  std::atomic<size_t> exactShapes_ = 1;
  std::map<const runtime::Program*, MarkedCode> marked_;
  std::vector<runtime::Shape> shapesSeen_;
  runtime::ModelState state_;
};

} // namespace tensorspool
