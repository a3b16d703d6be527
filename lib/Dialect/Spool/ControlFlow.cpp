#include "tensorspool/Dialect/Spool/SpoolDialect.h"

namespace tensorspool::spool {

using namespace mlir;

Value castTo(OpBuilder& builder, Value value, Type type) {
  return value.getType() == type ? value : CastOp::create(builder, value.getLoc(), type, value);
}

SmallVector<Value> castAll(OpBuilder& builder, ValueRange values, TypeRange types) {
  return llvm::map_to_vector(llvm::zip(values, types), [&](auto pair) {
    return castTo(builder, std::get<0>(pair), std::get<1>(pair));
  });
}

scf::IfOp createBranch(OpBuilder& builder, Location location, Value flag, TypeRange results) {
  return scf::IfOp::create(builder, location, results,
                           TruthOp::create(builder, location, builder.getI1Type(), flag),
                           /*addThenBlock=*/true, /*addElseBlock=*/true);
}

scf::WhileOp createLoop(OpBuilder& builder, Location location, ValueRange start,
                        function_ref<Value(ValueRange)> verdict) {
  auto loop = scf::WhileOp::create(builder, location, start.getTypes(), start);
  SmallVector<Location> locations(start.size(), location);
  ValueRange variables =
      builder.createBlock(&loop.getBefore(), {}, start.getTypes(), locations)->getArguments();
  scf::ConditionOp::create(builder, location,
                           TruthOp::create(builder, location, builder.getI1Type(), verdict(variables)),
                           variables);
  builder.createBlock(&loop.getAfter(), {}, start.getTypes(), locations);
  return loop;
}

Operation* withResult(Operation* op, Type type) {
  OperationState state(op->getLoc(), op->getName(), op->getOperands(), op->getResultTypes(),
                       op->getAttrDictionary().getValue());
  state.addTypes(type);
  for (Region& region : op->getRegions())
    state.addRegion()->takeBody(region);
  Operation* wider = OpBuilder(op).create(state);
  op->replaceAllUsesWith(wider->getResults().drop_back());
  op->erase();
  return wider;
}

scf::WhileOp withVariable(scf::WhileOp loop, Type type) {
  loop.getConditionOp().getArgsMutable().append(loop.getBeforeBody()->addArgument(type, loop.getLoc()));
  loop.getAfterBody()->addArgument(type, loop.getLoc());
  return cast<scf::WhileOp>(withResult(loop, type));
}

} // namespace tensorspool::spool
