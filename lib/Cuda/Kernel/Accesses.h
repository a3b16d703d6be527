// Which threads of a team read and write each piece of memory, and where they must wait for each other.
#pragma once

#include "Kernel.h"

#include <llvm/ADT/MapVector.h>

namespace tensorspool::cuda {

struct Access {
  /// A load or a store.
  llvm::Instruction* instruction;
  /// The marker that begins its section. Null where the whole team does the same.
  llvm::CallInst* section;
  /// Whether the address may as well lie in other memory.
  bool isAmbiguous = false;
  /// Whether the address may depend on more than the counters of short loops.
  bool movesWithSteps = false;

  /// If each thread reaches only its own element, the address is `memory + elementBytes * element + within`.
  int64_t elementBytes = 0, within = 0;
  /// Of that element. -1 where only the run knows.
  int64_t round = -1;
};

/// By the marker of a team's memory or of an output. Inputs are left out, as nothing writes to them.
using Accesses = llvm::MapVector<llvm::CallInst*, llvm::SmallVector<Access, 4>>;

/// Refuses a kernel that calls the runtime, or uses memory in any other way.
Accesses findAccesses(const Kernel& kernel, llvm::FunctionAnalysisManager& analyses);
/// Puts a barrier between any two accesses that could otherwise race. Of a store outside sections, only the
/// team's first thread may be left.
void placeBarriers(Kernel& kernel, const Accesses& accesses);

} // namespace tensorspool::cuda
