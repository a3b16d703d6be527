#include "Checks.h"
#include "HandleUses.h"
#include "tensorspool/Decompose/Decomposer.h"
#include "tensorspool/Decompose/Passes.h"

using namespace mlir;

namespace tensorspool::decompose {
namespace {

/// The parts of a stack are the variables of its buffer and of its size.
class StackDecomposer : public Decomposer {
public:
  explicit StackDecomposer(ModuleOp module)
      : Decomposer(module, {.noun = "stack", .cloneSuffix = "_stack_decomposed", .isResource = true}) {}

private:
  LogicalResult rewrite(Operation* op, BufferBuilder& b) override {

    if (is(op, Op::StackV2))
      return create(op, b);
    if (!is(op, Op::StackPushV2, Op::StackPopV2, Op::StackCloseV2))
      return success();
    if (is(op, Op::StackCloseV2))
      return retire(op);
    Parts* stack = partsOf(op->getOperand(0));
    if (!stack)
      return op->emitOpError("unknown stack");

    Value bufferVariable = stack->values[0], sizeVariable = stack->values[1];
    Value buffer = b.read(bufferVariable), size = b.read(sizeVariable), element;
    if (is(op, Op::StackPushV2)) {
      element = op->getOperand(1);
      if (failed(checkFits(op, element.getType(), elementOf(typeOf(buffer)))))
        return failure();
      b.assign(bufferVariable, b.setElement(buffer, size, element));
      size = b.add(size, b.vector({1}));
    } else {
      size = b.value("Sub", size.getType(), {size, b.vector({1})});
      element = b.element(buffer, size);
    }
    b.assign(sizeVariable, size);
    return giveTensor(op, element);
  }

  LogicalResult create(Operation* op, BufferBuilder& b) {
    ElementShape shape;
    auto declared = op->getAttrOfType<TypeAttr>("elem_type");
    Type dtype = declared ? declared.getValue() : nullptr;
    for (Operation* user : usersOf(op->getResult(0)))
      if (is(user, Op::StackPushV2)) {
        shape.learn(typeOf(user->getOperand(1)));
        dtype = dtype ? dtype : typeOf(user->getOperand(1)).getElementType();
      }
    RankedTensorType element = shape.type(dtype);
    if (!element)
      return op->emitOpError("cannot infer element shape of stack");
    FailureOr<RankedTensorType> type = checkedBufferType(op, element, op->getOperand(0));
    if (failed(type))
      return failure();

    Value buffer = b.zeros(*type);
    Value bufferVariable = b.localVariable(*type);
    Value sizeVariable = b.localVariable(RankedTensorType::get({1}, b.getI32Type()));
    b.assign(sizeVariable, b.vector({0}));
    b.assign(bufferVariable, buffer);
    define(op->getResult(0), {{bufferVariable, sizeVariable}});
    return retire(op);
  }
};

} // namespace

LogicalResult decomposeStacks(ModuleOp module) { return StackDecomposer(module).run(); }

} // namespace tensorspool::decompose
