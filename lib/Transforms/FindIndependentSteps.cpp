// In a loop such as tf.map_fn's, each step only sets its own element of some new arrays. Those arrays become
// tensors that are made before the loop, so that threads and the lanes of vectors can fill their rows in any
// order.
#include "Patterns.h"

namespace tensorspool {

using namespace mlir;
using runtime::DType;

namespace {

/// Steps that compute fewer elements than this are not worth threads by themselves.
constexpr int64_t kSmallestStep = 512;
/// A larger value fills vectors by itself.
constexpr int64_t kLargestInLane = 16;
/// Fewer small steps than this are quicker left as they are.
constexpr int64_t kFewestSmallSteps = 32;

bool isWorthSharing(scf::WhileOp loop, Value count) {
  int64_t elements = 0;
  bool fitsLanes = true;
  loop.getAfter().walk([&](Operation* op) {
    for (Value result : op->getResults())
      if (auto type = dyn_cast<TensorType>(result.getType())) {
        int64_t size = type.hasStaticShape() ? std::min(type.getNumElements(), kSmallestStep) : kSmallestStep;
        elements += isa<scf::WhileOp>(op) ? kSmallestStep : size;
        fitsLanes &= size <= kLargestInLane;
      }
  });
  int64_t steps = constantIntegers(count).value_or(Integers{kFewestSmallSteps}).front();
  // Inside another loop, each start must pay for the steps' own frames.
  if (loop->getParentOfType<scf::WhileOp>())
    return fitsLanes && steps * elements >= kFewestSmallSteps * kSmallestStep / 4;
  return elements >= kSmallestStep || (fitsLanes && steps >= kFewestSmallSteps);
}

bool canBeRows(Operation* write) {
  runtime::Shape shape = shapeOf(write->getOperand(2));
  return shape.isFull() && !llvm::is_contained(shape, 0) && shape.rank() < 7;
}

void writeRows(scf::WhileOp loop, unsigned variable, Operation* write, Value count) {
  Value item = write->getOperand(2), declaredShape = loop.getInits()[variable].getDefiningOp()->getOperand(0);
  DType dtype = dtypeOf(item);
  TfBuilder builder(loop);
  SmallVector<Value> dims{count};
  for (int64_t dim : shapeOf(item))
    dims.push_back(builder.integer(dim));
  Value zero = createConstant(builder, loop.getLoc(), runtime::Tensor::zeros(dtype, {}));
  loop->setOperand(variable, builder.make(Op::Fill, dtype, {builder.pack(dims), zero}, {}, 1));
  Value result = loop.getResult(variable), rows = loop.getAfterArguments()[variable];
  for (Value version : {result, rows, Value(loop.getBeforeArguments()[variable])})
    version.setType(builder.anyShape(dtype));

  builder.setInsertionPoint(write);
  Value place = builder.pack(builder.pack(write->getOperand(1)));
  loop.getYieldOp().setOperand(variable,
                               builder.make(Op::TensorScatterUpdate, dtype, {rows, place, builder.pack(item)},
                                            builder.typeOf("Tindices", DType::Int32)));
  write->erase();

  builder.setInsertionPointAfter(loop);
  Value list = builder.make(Op::TensorListFromTensor, DType::Variant, {result, declaredShape},
                            builder.typeOf("element_dtype", dtype));
  result.replaceAllUsesExcept(list, list.getDefiningOp());
}

/// Returns whether the loop is now marked.
bool mark(scf::WhileOp loop) {
  if (!hasIndependentSteps(loop) || !isWorthSharing(loop, stepCount(loop)))
    return false;
  SmallVector<std::pair<unsigned, Operation*>> writes;
  bool onlyCounts = true;
  for (unsigned variable : llvm::seq(loop.getNumResults())) {
    onlyCounts &= countsSteps(loop, variable);
    if (roleOf(loop, variable) == Role::OwnSlot)
      writes.emplace_back(variable, onlyUpdate(loop, variable));
  }
  if (onlyCounts || !llvm::all_of(llvm::make_second_range(writes), canBeRows))
    return false;
  for (auto [variable, write] : writes)
    writeRows(loop, variable, write, stepCount(loop));
  loop->setAttr(kIndependentSteps, UnitAttr::get(loop.getContext()));
  return true;
}

} // namespace

void findIndependentSteps(func::FuncOp function) {
  WithoutCasts plain(function);
  bool found = false;
  function.walk<WalkOrder::PreOrder>([&](scf::WhileOp loop) {
    if (!mark(loop))
      return WalkResult::advance();
    found = true;
    return WalkResult::skip();
  });
  if (found) {
    removeDeadCode(function);
    inferShapes(function);
  }
}

} // namespace tensorspool
