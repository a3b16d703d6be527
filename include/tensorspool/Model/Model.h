#pragma once

#include "tensorspool/Driver/Compile.h"
#include "tensorspool/Model/SavedGraph.h"
#include "tensorspool/runtime/ModelState.h"

namespace tensorspool {

struct ModelOptions {
  std::string signature = "serving_default";
  /// Tensor names, which replace that side of the signature. For a GraphDef, the outputs are otherwise the
  /// tensors that no node uses, and the inputs the placeholders that they need.
  std::optional<std::vector<std::string>> inputs, outputs;
};

/// The interface that the options select, with the types that the signature gives, if any.
Interface chooseInterface(const SavedGraph& saved, const ModelOptions& options);

/// A saved graph with its variables, which any number of threads may run. Everything here throws
/// runtime::Error.
class Model {
public:
  /// Throws UnsupportedOps if the outputs need any.
  Model(SavedGraph& saved, Interface interface);

  const Interface& interface() const { return interface_; }
  std::vector<runtime::Origin> loops() const;

  /// The first call compiles for the shapes that it is given. A call with other shapes compiles again, for
  /// any size along the axes that have differed so far.
  std::vector<runtime::Tensor> run(std::vector<runtime::Tensor> inputs,
                                   const runtime::RunOptions& options = {});
  /// Gives the variables their saved values again.
  void reset() { state_.reset(); }

  /// For the shapes of the interface. After the image's own constants come the initial values of its
  /// variables.
  CompiledObject compile(const std::string& cpu) const;

private:
  mlir::OwningOpRef<mlir::ModuleOp> specialise(std::span<const runtime::Shape> shapes) const;
  const runtime::Program& programFor(std::span<const runtime::Tensor> inputs);

  Interface interface_;
  std::unique_ptr<mlir::MLIRContext> context_;
  mlir::OwningOpRef<mlir::ModuleOp> module_;
  runtime::ModelState state_;

  std::mutex compiling_;
  std::vector<std::unique_ptr<Executable>> executables_;
  std::vector<runtime::Shape> shapesSeen_;
};

} // namespace tensorspool
