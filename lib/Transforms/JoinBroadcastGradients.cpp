// XLA needs the axes of a sum as constants, and those of a broadcast's gradient depend on sizes. So the whole
// gradient becomes one op, whose rule knows which sizes are padded.
#include "Patterns.h"

namespace tensorspool {

using namespace mlir;

void joinBroadcastGradients(func::FuncOp function) {
  auto join = [](Operation* reshape) {
    if (Operation* sum = sumOverBroadcast(reshape))
      TfBuilder(reshape).replace(reshape, Op::SumToShape, {sum->getOperand(0), reshape->getOperand(1)});
  };
  applyPatterns(function, {{Op::Reshape, join}});
}

} // namespace tensorspool
