// The arguments and results of the rewritten function, as Bufferize.h lays them out.
#pragma once

#include "Step.h"

namespace tensorspool::xla {

/// Adds the function's arguments, and starts the state.
Items enterFunction(Step& at, ArrayRef<Argument> arguments);
/// Returns the step's operands, and the variables that were assigned.
std::vector<Result> exitFunction(Step& at, const Signature& signature);

} // namespace tensorspool::xla
