#include "tensorspool/Analysis/LastUses.h"

namespace tensorspool {

using namespace mlir;

LastUses::LastUses(Block& block, ArrayRef<Value> handed) {
  auto record = [&](Value value, Operation* last) {
    for (Operation* user : value.getUsers())
      if (Operation* here = block.findAncestorOpInBlock(*user);
          here && (!last || last->isBeforeInBlock(here)))
        last = here;
    ending_[last].push_back(value);
  };
  for (Value value : handed)
    record(value, nullptr);
  for (Value value : block.getArguments())
    record(value, nullptr);
  for (Operation& op : block)
    for (Value value : op.getResults())
      record(value, &op);
}

ArrayRef<Value> LastUses::endingAt(Operation* op) const {
  auto found = ending_.find(op);
  return found == ending_.end() ? ArrayRef<Value>() : found->second;
}

} // namespace tensorspool
