#include "Repeat.h"

#include "tensorspool/Dialect/Spool/SpoolDialect.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

using namespace mlir;

namespace tensorspool::xla {

SmallVector<Value> repeat(Builder& b, int64_t count, ValueRange start, LoopStep step) {
  SmallVector<Value> first(start);
  first.push_back(b.scalar(0));
  auto loop = scf::WhileOp::create(b, ValueRange(first).getTypes(), first, nullptr, nullptr);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBeforeBody());
  Bool more = Int(&b, loop.getBeforeArguments().back()) < count;
  scf::ConditionOp::create(b, spool::TruthOp::create(b, b.getI1Type(), more.value),
                           loop.getBeforeArguments());
  b.setInsertionPointToStart(loop.getAfterBody());
  Int counter(&b, loop.getAfterArguments().back());
  SmallVector<Value> next = step(counter.within(0, count - 1), loop.getAfterArguments().drop_back());
  next.push_back((counter + 1).value);
  scf::YieldOp::create(b, next);
  return loop.getResults().drop_back();
}

} // namespace tensorspool::xla
