// In a loop such as tf.map_fn's, each step only sets its own element of some new arrays. Those arrays become
// tensors that are made before the loop, so that threads and the lanes of vectors can fill their rows in any
// order.
#include "Casts.h"
#include "TfBuilder.h"
#include "tensorspool/Analysis/Counters.h"
#include "tensorspool/Transforms/Loops.h"
#include "tensorspool/Transforms/Transforms.h"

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
  WalkResult effects = loop.getAfter().walk([&](Operation* op) {
    for (Value result : op->getResults())
      if (auto type = dyn_cast<TensorType>(result.getType())) {
        int64_t size = type.hasStaticShape() ? std::min(type.getNumElements(), kSmallestStep) : kSmallestStep;
        elements += isa<scf::WhileOp>(op) ? kSmallestStep : size;
        fitsLanes &= size <= kLargestInLane;
      }
    bool isPure =
        tfName(op).empty() || tfName(op) == "Const" || (effectOf(op) == Effect::None && kernelFor(op));
    return isPure ? WalkResult::advance() : WalkResult::interrupt();
  });
  if (effects.wasInterrupted())
    return false;
  int64_t steps = constantIntegers(count).value_or(Integers{kFewestSmallSteps}).front();
  // Inside another loop, each start must pay for the steps' own frames.
  if (loop->getParentOfType<scf::WhileOp>())
    return fitsLanes && steps * elements >= kFewestSmallSteps * kSmallestStep / 4;
  return elements >= kSmallestStep || (fitsLanes && steps >= kFewestSmallSteps);
}

/// Null unless the items can be the rows of one tensor.
Operation* writeOfOwnRow(scf::WhileOp loop, unsigned variable) {
  Operation* write = writeOfOwnSlot(loop, variable);
  runtime::Shape shape = write ? shapeOf(write->getOperand(2)) : runtime::Shape::unranked();
  return shape.isFull() && !llvm::is_contained(shape, 0) && shape.rank() < 7 ? write : nullptr;
}

/// See JoinUnevenItems.cpp.
bool onlyGetsRows(scf::WhileOp loop, unsigned variable) {
  Value before = loop.getAfterArguments()[variable], after = loop.getYieldOp().getOperand(variable);
  Operation* append = producer(after, "_TensorListAppendRows");
  return append && append->getOperand(0) == before && before.hasOneUse() && after.hasOneUse() &&
         loop.getBeforeArguments()[variable].hasOneUse() &&
         producer(loop.getInits()[variable], "EmptyTensorList");
}

void writeRows(scf::WhileOp loop, unsigned variable, Operation* write, Value count) {
  Value item = write->getOperand(2), declaredShape = loop.getInits()[variable].getDefiningOp()->getOperand(0);
  DType dtype = dtypeOf(item);
  TfBuilder builder(loop);
  SmallVector<Value> dims{count};
  for (int64_t dim : shapeOf(item))
    dims.push_back(builder.integer(dim));
  Value zero = createConstant(builder, loop.getLoc(), runtime::Tensor::zeros(dtype, {}));
  loop->setOperand(variable, builder.make("Fill", dtype, {builder.pack(dims), zero}, {}, 1));
  Value result = loop.getResult(variable), rows = loop.getAfterArguments()[variable];
  for (Value version : {result, rows, Value(loop.getBeforeArguments()[variable])})
    version.setType(builder.anyShape(dtype));

  builder.setInsertionPoint(write);
  Value place = builder.pack(builder.pack(write->getOperand(1)));
  loop.getYieldOp().setOperand(variable,
                               builder.make("TensorScatterUpdate", dtype, {rows, place, builder.pack(item)},
                                            builder.typeOf("Tindices", DType::Int32)));
  write->erase();

  builder.setInsertionPointAfter(loop);
  Value list = builder.make("TensorListFromTensor", DType::Variant, {result, declaredShape},
                            builder.typeOf("element_dtype", dtype));
  result.replaceAllUsesExcept(list, list.getDefiningOp());
}

bool isInsideMarkedLoop(Operation* op) {
  Operation* parent = op->getParentOp();
  return parent && (parent->hasAttr(kIndependentSteps) || isInsideMarkedLoop(parent));
}

bool markLoops(func::FuncOp function) {
  WithoutCasts plain(function);
  bool found = false;
  SmallVector<scf::WhileOp> loops;
  function.walk<WalkOrder::PreOrder>([&](scf::WhileOp loop) { loops.push_back(loop); });
  for (scf::WhileOp loop : loops) {
    Value count = stepCount(loop);
    if (!count || isInsideMarkedLoop(loop) || !isWorthSharing(loop, count))
      continue;
    SmallVector<std::pair<unsigned, Operation*>> writes;
    bool appends = false;
    for (unsigned variable = 0; variable < loop.getNumResults(); ++variable)
      if (onlyGetsRows(loop, variable))
        appends = true;
      else if (!countsSteps(loop, variable))
        writes.emplace_back(variable, writeOfOwnRow(loop, variable));
    if ((writes.empty() && !appends) || llvm::is_contained(llvm::make_second_range(writes), nullptr))
      continue;
    for (auto [variable, write] : writes)
      writeRows(loop, variable, write, count);
    loop->setAttr(kIndependentSteps, UnitAttr::get(loop.getContext()));
    found = true;
  }
  return found;
}

} // namespace

void findIndependentSteps(func::FuncOp function) {
  if (markLoops(function)) {
    removeDeadCode(function);
    inferShapes(function);
  }
}

} // namespace tensorspool
