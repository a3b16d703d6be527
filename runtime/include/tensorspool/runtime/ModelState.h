// What a loaded model needs around its programs, in Python and in a library of its own alike.
#pragma once

#include "tensorspool/runtime/ForkSafeMutex.h"
#include "tensorspool/runtime/LookupTable.h"
#include "tensorspool/runtime/Program.h"

#include <map>

namespace tensorspool::runtime {

struct ModelContents {
  std::vector<Tensor> variables;
  std::vector<Ref<LookupTable>> tables;
  /// The only files that the model can read, by the paths that it is told.
  std::map<std::string, Tensor, std::less<>> assets;

  /// Adds the variables and tables to a library's constants, and finds them there again.
  void appendTo(std::vector<Tensor>& constants) const;
  static ModelContents atEndOf(std::span<const Tensor> constants);
};

/// The variables and tables that a model keeps from one call to the next.
class ModelState : Host {
public:
  /// If the programs can change any of it, calls take turns.
  void start(ModelContents initial, bool changes);
  const ModelContents& initial() const { return initial_; }
  ModelContents current() const;
  void reset();

  /// The program takes the inputs and then the variables.
  std::vector<Tensor> run(const Program& program, std::vector<Tensor> inputs, const RunOptions& options = {});

private:
  void restore();
  /// Gives `_ModelTable` its table, and `_ModelAsset` its file.
  void run(const Site& site, std::span<const Tensor> inputs, std::span<Tensor> outputs) override;

  ModelContents initial_;
  bool changes_ = false;
  std::vector<Tensor> handles_;
  std::vector<Ref<LookupTable>> tables_;
  ForkSafeMutex mutex_;
};

/// Throws InvalidArgument unless the dtype and shape are what the input with this name takes.
void checkInput(std::string_view name, const TensorType& expected, DType dtype, const Shape& shape);

/// The message, with the node that it is about.
std::string describe(const Error& error);

} // namespace tensorspool::runtime
