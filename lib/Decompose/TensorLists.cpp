#include "Checks.h"
#include "tensorspool/Decompose/Decomposer.h"
#include "tensorspool/Decompose/Passes.h"

#include <llvm/ADT/StringMap.h>

using namespace mlir;

namespace tensorspool::decompose {
namespace {

struct List {
  Value buffer, size;
  bool fixed; ///< The size is the capacity, for good.

  RankedTensorType element() const { return elementOf(typeOf(buffer)); }
  int64_t capacity() const { return typeOf(buffer).getDimSize(0); }
};

class ListDecomposer : public Decomposer {
public:
  explicit ListDecomposer(ModuleOp module)
      : Decomposer(module,
                   {.noun = "tensor list", .cloneSuffix = "_tensorlist_decomposed", .hidesCallees = true}) {}

private:
  LogicalResult rewrite(Operation* op, BufferBuilder& b) override {
    struct Rule {
      LogicalResult (ListDecomposer::*rewrite)(Operation*, BufferBuilder&, List);
      StringRef nameInError; ///< TensorFlow words an unknown list in two ways.
    };
    static const llvm::StringMap<Rule> rules = {
        {"TensorListPushBack", {&ListDecomposer::push, "tf.TensorListPushBack"}},
        {"TensorListPopBack", {&ListDecomposer::pop, "tf.TensorListPopBack"}},
        {"TensorListGetItem", {&ListDecomposer::get, "tf.TensorListGetItemOp"}},
        {"TensorListSetItem", {&ListDecomposer::set, "tf.TensorListSetItemOp"}},
        {"TensorListLength", {&ListDecomposer::length, "tf.TensorListLength"}},
        {"TensorListElementShape", {&ListDecomposer::elementShape}},
        {"TensorListStack", {&ListDecomposer::stack}},
        {"TensorListGather", {&ListDecomposer::gather}},
        {"TensorListScatterIntoExistingList", {&ListDecomposer::scatter}},
    };

    if (is(op, Op::EmptyTensorList, Op::TensorListReserve))
      return create(op, b, /*fixed=*/is(op, Op::TensorListReserve));
    if (is(op, Op::TensorListFromTensor))
      return fromTensor(op, b);
    if (auto rule = rules.find(tfName(op)); rule != rules.end()) {
      if (partsOf(op->getOperand(0)))
        return (this->*rule->second.rewrite)(op, b, listOf(op->getOperand(0)));
      if (rule->second.nameInError.empty())
        return op->emitOpError("unknown tensor list");
      return op->emitOpError("found ") << rule->second.nameInError << " on unknown TensorList.";
    }
    if (llvm::none_of(op->getOperands(), [&](Value operand) { return partsOf(operand); }))
      return success();
    if (is(op, Op::AddN, Op::ZerosLike))
      return applyToBuffers(op, b);
    if (is(op, Family::List))
      return op->emitOpError(
          "is not supported on a list of fixed capacity; use -spool-bufferize-collections");
    return success();
  }

  Attribute join(Attribute left, Attribute right) override {
    return cast<BoolAttr>(left).getValue() ? right : left;
  }

  List listOf(Value value) const {
    Parts* parts = partsOf(value);
    return {parts->values[0], parts->values[1], cast<BoolAttr>(parts->facts).getValue()};
  }

  LogicalResult giveList(Operation* op, List list) {
    define(op->getResult(0), {{list.buffer, list.size}, BoolAttr::get(op->getContext(), list.fixed)});
    return retire(op);
  }

  LogicalResult create(Operation* op, BufferBuilder& b, bool fixed) {
    ElementShape shape;
    shape.learn(subtypeOf(op->getResult(0)));
    TensorType shapeType = typeOf(op->getOperand(0));
    if (auto dims = constantIntegers(op->getOperand(0));
        dims && shapeType.hasRank() && shapeType.getRank() == 1)
      shape.learn(*dims);
    Type dtype;
    if (TensorType subtype = subtypeOf(op->getResult(0)))
      dtype = subtype.getElementType();
    else if (auto declared = op->getAttrOfType<TypeAttr>("element_dtype"))
      dtype = declared.getValue();
    RankedTensorType element = shape.type(dtype);
    if (!element)
      return op->emitOpError("unknown tensor list element shape");
    FailureOr<RankedTensorType> type = checkedBufferType(op, element, op->getOperand(1));
    if (failed(type) || failed(checkIndices(op, op->getOperand(1), 0)))
      return failure();
    return giveList(op, {b.zeros(*type), fixed ? b.position(op->getOperand(1)) : b.vector({0}), fixed});
  }

  LogicalResult fromTensor(Operation* op, BufferBuilder& b) {
    TensorType type = typeOf(op->getOperand(0));
    if (!type.hasStaticShape())
      return op->emitOpError("TensorListFromTensorOp input has unknown shape.");
    if (type.getRank() == 0)
      return op->emitOpError("cannot make a list of the rows of a scalar");
    return giveList(op, {b.value("Identity", type, op->getOperand(0)), b.vector({type.getDimSize(0)}), true});
  }

  LogicalResult push(Operation* op, BufferBuilder& b, List list) {
    if (list.fixed)
      return op->emitError("cannot push on a fixed-size tensor list");
    if (failed(checkFits(op, op->getOperand(1).getType(), list.element())))
      return failure();
    return giveList(
        op, {b.setElement(list.buffer, list.size, op->getOperand(1)), b.add(list.size, b.vector({1}))});
  }

  LogicalResult pop(Operation* op, BufferBuilder& b, List list) {
    if (list.fixed)
      return op->emitError("cannot pop on a fixed-size tensor list");
    Value buffer = b.value("Identity", list.buffer.getType(), list.buffer);
    Value size = b.value("Sub", list.size.getType(), {list.size, b.vector({1})});
    define(op->getResult(0), {{buffer, size}, b.getBoolAttr(false)});
    return giveTensor(op, b.element(buffer, size), 1);
  }

  LogicalResult get(Operation* op, BufferBuilder& b, List list) {
    if (failed(checkIndices(op, op->getOperand(1), 0)))
      return failure();
    return giveTensor(op, b.element(list.buffer, b.position(op->getOperand(1))));
  }

  LogicalResult set(Operation* op, BufferBuilder& b, List list) {
    if (auto grows = op->getAttrOfType<BoolAttr>("resize_if_index_out_of_bounds");
        grows && grows.getValue()) {
      std::optional<int64_t> index = constantInteger(op->getOperand(1));
      if (!list.fixed || !index || *index >= list.capacity())
        return op->emitOpError("may grow the tensor list; use -spool-bufferize-collections");
    }
    if (failed(checkIndices(op, op->getOperand(1), 0)) ||
        failed(checkFits(op, op->getOperand(2).getType(), list.element())))
      return failure();
    list.buffer = b.setElement(list.buffer, b.position(op->getOperand(1)), op->getOperand(2));
    return giveList(op, list);
  }

  LogicalResult length(Operation* op, BufferBuilder& b, List list) {
    return giveTensor(op, list.fixed ? b.scalar(list.capacity()) : b.reshape(list.size, {}));
  }

  LogicalResult elementShape(Operation* op, BufferBuilder& b, List list) {
    bool wide = typeOf(op->getResult(0)).getElementType().isInteger(64);
    return giveTensor(op, b.vector(list.element().getShape(), wide ? 64 : 32));
  }

  LogicalResult stack(Operation* op, BufferBuilder& b, List list) {
    TensorType result = typeOf(op->getResult(0));
    if (list.fixed || result == list.buffer.getType())
      return giveTensor(op, list.buffer);
    // The rows past the size are not part of the list.
    RankedTensorType type = withRows(typeOf(list.buffer), ShapedType::kDynamic);
    Value shape = b.value("ConcatV2", RankedTensorType::get({type.getRank()}, b.getI32Type()),
                          {list.size, b.vector(list.element().getShape()), b.scalar(0)});
    return giveTensor(
        op, b.value("Slice", type, {list.buffer, b.vector(SmallVector<int64_t>(type.getRank())), shape}));
  }

  LogicalResult gather(Operation* op, BufferBuilder& b, List list) {
    if (failed(checkIndices(op, op->getOperand(1), 1)))
      return failure();
    return giveTensor(op, b.gather(list.buffer, op->getOperand(1)));
  }

  LogicalResult scatter(Operation* op, BufferBuilder& b, List list) {
    Value rows = op->getOperand(1), indices = op->getOperand(2);
    if (failed(checkIndices(op, indices, 1)) ||
        failed(checkFits(op, rows.getType(), withRows(typeOf(list.buffer), ShapedType::kDynamic))))
      return failure();
    list.buffer = b.scatter(list.buffer, indices, rows);
    if (!list.fixed) {
      // A scatter lengthens a list to fit.
      Value last = b.value("Max", RankedTensorType::get({}, b.getI32Type()), {indices, b.scalar(0)});
      list.size =
          b.value("Maximum", list.size.getType(), {list.size, b.add(b.position(last), b.vector({1}))});
    }
    return giveList(op, list);
  }

  LogicalResult applyToBuffers(Operation* op, BufferBuilder& b) {
    SmallVector<Value> buffers;
    for (Value operand : op->getOperands()) {
      if (!partsOf(operand))
        return op->emitOpError("unknown tensor list");
      buffers.push_back(listOf(operand).buffer);
      if (failed(checkFits(op, buffers.back().getType(), buffers.front().getType())))
        return failure();
    }
    List list = listOf(op->getOperand(0));
    list.buffer = b.value(tfName(op), list.buffer.getType(), buffers);
    return giveList(op, list);
  }
};

} // namespace

LogicalResult decomposeTensorLists(ModuleOp module) { return ListDecomposer(module).run(); }

} // namespace tensorspool::decompose
