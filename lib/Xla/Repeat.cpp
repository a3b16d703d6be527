#include "Repeat.h"

#include "tensorspool/Dialect/Spool/SpoolDialect.h"

using namespace mlir;

namespace tensorspool::xla {

SmallVector<Value> repeatWhile(Builder& b, ValueRange start, function_ref<Bool(ValueRange)> goesOn,
                               function_ref<SmallVector<Value>(ValueRange)> step) {
  scf::WhileOp loop = spool::createLoop(b, b.getLoc(), start,
                                        [&](ValueRange variables) { return b.valueOf(goesOn(variables)); });
  scf::YieldOp::create(b, step(loop.getAfterArguments()));
  b.setInsertionPointAfter(loop);
  return loop.getResults();
}

SmallVector<Value> repeat(Builder& b, int64_t count, ValueRange start, LoopStep step) {
  SmallVector<Value> first(start);
  first.push_back(b.scalar(0));
  SmallVector<Value> last = repeatWhile(
      b, first, [&](ValueRange variables) { return Int(&b, variables.back()) < count; },
      [&](ValueRange variables) {
        Int counter(&b, variables.back());
        SmallVector<Value> next = step(counter.within(0, count - 1), variables.drop_back());
        next.push_back((counter + 1).value);
        return next;
      });
  last.pop_back();
  return last;
}

} // namespace tensorspool::xla
