// Compiling the parts, and putting their ops in the graph.
#pragma once

#include "Extract.h"

namespace tensorspool::optimizer {

struct CompiledPart {
  const Part& part;
  Extract extract;
  PartSource source;
  std::optional<CompileReport> report;
  /// Whether it is handed the values of its variables, read just before it runs, and not their handles.
  bool takesValues = false;
};

/// The GraphDef with an op for each part.
std::string replace(const Job& job, llvm::ArrayRef<CompiledPart> parts);

} // namespace tensorspool::optimizer
