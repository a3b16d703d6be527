#include "tensorspool/Analysis/Sharing.h"

#include "tensorspool/Analysis/Ops.h"

namespace tensorspool {

using namespace mlir;

bool mayWait(Operation* op) {
  if (is(op, Op::MutexLock, Family::Callback) || op->hasAttr(kPolls))
    return true;
  auto namesFunction = [&] {
    return op->getAttrDictionary()
        .walk([](SymbolRefAttr) { return WalkResult::interrupt(); })
        .wasInterrupted();
  };
  return runsOnHost(op) && (effectOf(op) != Effect::None || namesFunction());
}

} // namespace tensorspool
