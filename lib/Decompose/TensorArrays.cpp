#include "Checks.h"
#include "HandleUses.h"
#include "tensorspool/Decompose/Decomposer.h"
#include "tensorspool/Decompose/Passes.h"

#include <llvm/ADT/StringMap.h>
#include <mlir/Transforms/RegionUtils.h>

using namespace mlir;

namespace tensorspool::decompose {
namespace {

/// The parts of an array are its variable, then those of its gradients. Its facts are the sources of those
/// gradients, or a unit for an array that is itself a gradient.
class Array {
public:
  explicit Array(Parts& parts) : parts_(parts) {}

  Value variable() const { return parts_.values[0]; }
  RankedTensorType buffer() const { return cast<RankedTensorType>(subtypeOf(variable())); }
  RankedTensorType element() const { return elementOf(buffer()); }
  bool isGradient() const { return isa<UnitAttr>(parts_.facts); }

  Value gradient(Attribute source) const {
    const auto* found = llvm::find(sources(), source);
    return found == sources().end() ? nullptr : parts_.values[1 + (found - sources().begin())];
  }
  void addGradient(Attribute source, Value variable) {
    SmallVector<Attribute> all(sources());
    all.push_back(source);
    parts_.facts = ArrayAttr::get(source.getContext(), all);
    parts_.values.push_back(variable);
  }

private:
  ArrayRef<Attribute> sources() const { return cast<ArrayAttr>(parts_.facts).getValue(); }

  Parts& parts_;
};

Value zeroedVariable(BufferBuilder& b, RankedTensorType buffer) {
  Value zeros = b.zeros(buffer), variable = b.localVariable(buffer);
  b.assign(variable, zeros);
  return variable;
}

StringAttr sourceOf(Operation* op) {
  return is(op, Op::TensorArrayGradV3) ? op->getAttrOfType<StringAttr>("source") : nullptr;
}

ElementShape elementShapeOf(Operation* array) {
  ElementShape shape;
  shape.learn(array->getAttr("element_shape"));
  for (Operation* user : usersOf(array->getResult(0))) {

    if (is(user, Op::TensorArrayWriteV3)) {
      shape.learn(typeOf(user->getOperand(2)));
    } else if (is(user, Op::TensorArrayReadV3)) {
      shape.learn(typeOf(user->getResult(0)));
    } else if (is(user, Op::TensorArrayScatterV3)) {
      shape.learnFromRows(typeOf(user->getOperand(2)));
    } else if (is(user, Op::TensorArrayGatherV3)) {
      shape.learnFromRows(typeOf(user->getResult(0)));
      shape.learn(user->getAttr("element_shape"));
    } else if (is(user, Op::TensorArraySplitV3)) {
      TensorType joined = typeOf(user->getOperand(1));
      auto lengths = constantIntegers(user->getOperand(2));
      if (lengths && !lengths->empty() && lengths->front() >= 0 && joined.hasRank() && joined.getRank() > 0)
        shape.learn(withRows(joined, lengths->front()));
    }
  }
  shape.learn(subtypeOf(array->getResult(0)));
  return shape;
}

class ArrayDecomposer : public Decomposer {
public:
  explicit ArrayDecomposer(ModuleOp module)
      : Decomposer(module, {.noun = "tensor array",
                            .cloneSuffix = "_tensorarray_decomposed",
                            .isResource = true,
                            .hidesCallees = true}) {}

private:
  LogicalResult rewrite(Operation* op, BufferBuilder& b) override {
    static const llvm::StringMap<LogicalResult (ArrayDecomposer::*)(Operation*, BufferBuilder&, Array)>
        rules = {
            {"TensorArrayReadV3", &ArrayDecomposer::read},
            {"TensorArrayWriteV3", &ArrayDecomposer::write},
            {"TensorArrayGatherV3", &ArrayDecomposer::gather},
            {"TensorArrayScatterV3", &ArrayDecomposer::scatter},
            {"TensorArrayConcatV3", &ArrayDecomposer::concat},
            {"TensorArraySplitV3", &ArrayDecomposer::split},
            {"TensorArraySizeV3", &ArrayDecomposer::size},
            {"TensorArrayGradV3", &ArrayDecomposer::gradient},
        };

    if (is(op, Op::TensorArrayV3))
      return create(op, b);
    if (is(op, Op::TensorArrayCloseV3))
      return retire(op);
    if (is(op, Op::TensorArrayGradWithShape))
      return op->emitOpError("is not supported");
    auto rule = rules.lookup(tfName(op));
    if (!rule)
      return success();
    Parts* parts = partsOf(op->getOperand(0));
    return parts ? (this->*rule)(op, b, Array(*parts)) : op->emitOpError("unknown tensor array");
  }

  /// A gradient outlives the callee that first asks for it, so the caller makes it.
  Parts passed(OpOperand& operand, Parts& parts) override {
    if (Array(parts).isGradient())
      return parts;
    BufferBuilder b(operand.getOwner());
    Parts inside{{parts.values[0]}, b.getArrayAttr({})};
    for (Operation* user : usersOf(operand.get(), operand.getOwner()))
      if (StringAttr source = sourceOf(user); source && !Array(inside).gradient(source))
        Array(inside).addGradient(source, gradientOf(b, Array(parts), source));
    return inside;
  }

  /// The same goes for a region, unless nothing can tell.
  void beforeRegions(Operation* op) override {
    llvm::SetVector<Value> captured;
    getUsedValuesDefinedAbove(op->getRegions(), captured);
    BufferBuilder b(op);
    for (Value handle : captured)
      if (Parts* parts = partsOf(handle); parts && !Array(*parts).isGradient())
        for (Operation* user : usersOf(handle, op))
          if (sourceOf(user) && !(op->isAncestor(user) && isNeverRead(user)))
            gradientOf(b, Array(*parts), sourceOf(user));
  }

  /// Whether the op's gradient is only added to, and nothing else in its function can ask for that source.
  static bool isNeverRead(Operation* request) {
    bool alone = true;
    request->getParentOfType<func::FuncOp>().walk([&](Operation* op) {
      alone &= op == request || (sourceOf(op) != sourceOf(request) && !tf::asFunctional(op));
    });
    return alone && llvm::all_of(request->getResult(0).getUsers(),
                                 [](Operation* user) { return is(user, Trait::WritesSlots); });
  }

  static Value gradientOf(BufferBuilder& b, Array array, Attribute source) {
    if (!array.gradient(source))
      array.addGradient(source, zeroedVariable(b, array.buffer()));
    return array.gradient(source);
  }

  /// The flow only orders ops, which the variable now does, so it passes through.
  LogicalResult store(Operation* op, BufferBuilder& b, Array array, Value buffer) {
    b.assign(array.variable(), buffer);
    return giveTensor(op, op->getOperands().back());
  }

  LogicalResult create(Operation* op, BufferBuilder& b) {
    auto dtype = op->getAttrOfType<TypeAttr>("dtype");
    if (!dtype)
      return op->emitOpError("needs a type as its 'dtype'");
    RankedTensorType element = elementShapeOf(op).type(dtype.getValue());
    if (!element)
      return op->emitOpError("unknown element shape");
    if (auto grows = op->getAttrOfType<BoolAttr>("dynamic_size"); grows && grows.getValue())
      return op->emitOpError("dynamic tensor array size is unsupported");
    FailureOr<RankedTensorType> type = checkedBufferType(op, element, op->getOperand(0));
    if (failed(type))
      return failure();
    define(op->getResult(0), {{zeroedVariable(b, *type)}, b.getArrayAttr({})});
    if (op->getResult(1).use_empty())
      return retire(op);
    return giveTensor(op, b.splat(RankedTensorType::get({}, b.getF32Type()), 0), 1);
  }

  LogicalResult gradient(Operation* op, BufferBuilder& b, Array array) {
    StringAttr source = sourceOf(op);
    if (!source)
      return op->emitOpError("needs a string as its 'source'");
    if (array.isGradient())
      return op->emitOpError("cannot take the gradient of a gradient array");
    define(op->getResult(0), {{gradientOf(b, array, source)}, b.getUnitAttr()});
    return giveTensor(op, op->getOperand(1), 1);
  }

  LogicalResult read(Operation* op, BufferBuilder& b, Array array) {
    if (failed(checkIndices(op, op->getOperand(1), 0)))
      return failure();
    Value buffer = b.read(array.variable());
    return giveTensor(op, b.element(buffer, b.position(op->getOperand(1))));
  }

  LogicalResult write(Operation* op, BufferBuilder& b, Array array) {
    Value element = op->getOperand(2);
    if (failed(checkIndices(op, op->getOperand(1), 0)) ||
        failed(checkFits(op, element.getType(), array.element())))
      return failure();
    Value buffer = b.read(array.variable()), position = b.position(op->getOperand(1));
    return store(op, b, array,
                 array.isGradient() ? b.addToElement(buffer, position, element)
                                    : b.setElement(buffer, position, element));
  }

  LogicalResult gather(Operation* op, BufferBuilder& b, Array array) {
    if (failed(checkIndices(op, op->getOperand(1), 1)))
      return failure();
    return giveTensor(op, b.gather(b.read(array.variable()), op->getOperand(1)));
  }

  /// A slot of a forward array is written once and starts at zero, so adding to it is writing it.
  LogicalResult scatter(Operation* op, BufferBuilder& b, Array array) {
    Value indices = op->getOperand(1), rows = op->getOperand(2);
    if (failed(checkIndices(op, indices, 1)))
      return failure();
    int64_t count = typeOf(indices).hasRank() ? typeOf(indices).getDimSize(0) : ShapedType::kDynamic;
    if (failed(checkFits(op, rows.getType(), withRows(array.buffer(), count))))
      return failure();
    return store(op, b, array, b.scatterAdd(b.read(array.variable()), indices, rows));
  }

  static RankedTensorType joinedType(Array array) {
    return withRows(array.element(), array.buffer().getDimSize(0) * array.buffer().getDimSize(1));
  }

  LogicalResult concat(Operation* op, BufferBuilder& b, Array array) {
    if (array.element().getRank() == 0)
      return op->emitOpError("cannot concat on scalar-element tensor array");
    if (failed(giveTensor(op, b.reshape(b.read(array.variable()), joinedType(array).getShape()))))
      return failure();
    auto lengths = RankedTensorType::get({array.buffer().getDimSize(0)}, b.getI64Type());
    return giveTensor(op, b.splat(lengths, array.element().getDimSize(0)), 1);
  }

  LogicalResult split(Operation* op, BufferBuilder& b, Array array) {
    auto lengths = constantIntegers(op->getOperand(2));
    if (!lengths)
      return op->emitOpError("non-constant split lengths");
    if (array.element().getRank() == 0)
      return op->emitOpError("cannot split into a scalar-element tensor array");
    if (std::ssize(*lengths) != array.buffer().getDimSize(0) ||
        llvm::count(*lengths, array.element().getDimSize(0)) != std::ssize(*lengths))
      return op->emitOpError("different split lengths are not supported: each slot takes a ")
             << array.element();
    if (failed(checkFits(op, op->getOperand(1).getType(), joinedType(array))))
      return failure();
    Value rows = b.reshape(op->getOperand(1), array.buffer().getShape());
    return store(op, b, array, b.add(b.read(array.variable()), rows));
  }

  LogicalResult size(Operation* op, BufferBuilder& b, Array array) {
    return giveTensor(op, b.scalar(array.buffer().getDimSize(0)));
  }
};

} // namespace

LogicalResult decomposeTensorArrays(ModuleOp module) { return ArrayDecomposer(module).run(); }

} // namespace tensorspool::decompose
