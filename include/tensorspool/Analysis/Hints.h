// The shapes that tracing recorded are hints. Those that come of a `set_shape` may be wrong, and TensorFlow
// then goes on with the real ones. Generated code checks what it takes from a hint, and a call whose check
// fails can be made again, with code that takes less, as long as it has had no effect.
#pragma once

#include "tensorspool/runtime/Shape.h"

#include <mlir/IR/Operation.h>

namespace tensorspool {

struct Fact;

/// The ops of which only what is safe is taken from a hint.
enum class Doubted { None, AfterEffects, All };

/// Holds until the module's shapes have been inferred once. From then on its types are facts.
void doubtHints(mlir::Operation* module, Doubted doubted);
llvm::DenseSet<mlir::Operation*> opsWithDoubtedHints(mlir::Operation* function);

/// As much of a result's hint as follows from the operands, which leaves nothing for a `set_shape` to add.
runtime::Shape safeHint(mlir::OpResult result, llvm::ArrayRef<const Fact*> operands);

} // namespace tensorspool
