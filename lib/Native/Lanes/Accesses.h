// The loads and stores of all lanes at once. A gather or a scatter takes a few cycles for each lane, so each
// is a last resort: neighbours are one vector, and short rows are shuffled out of whole vectors and into
// them.
#pragma once

#include "Divergence.h"

namespace tensorspool::native {

/// How many elements apart the lanes of a load or a store are, if that is known.
std::optional<int64_t> spacingOf(const Divergence& divergence, const llvm::Instruction& access);

/// Up to this spacing, shuffles are faster than a gather or a scatter.
inline constexpr int64_t kLargestSpacing = 8;

/// Every `spacing`th element from the address on. Reads nothing past the last.
llvm::Value* loadSpaced(llvm::IRBuilderBase& builder, llvm::FixedVectorType* type, llvm::Value* address,
                        int spacing);

/// The stores that begin with this one and together fill a row, in the order of their addresses, if nothing
/// between them reads that memory. Empty if there are none.
llvm::SmallVector<llvm::StoreInst*> storesOfRow(const Divergence& divergence, llvm::StoreInst& first);

} // namespace tensorspool::native
