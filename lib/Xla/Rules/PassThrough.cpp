// Ops that stay as they are.
#include "Step.h"
#include "tensorspool/Analysis/Facts.h"
#include "tensorspool/Analysis/Failures.h"
#include "tensorspool/Xla/ExportGraph.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;

namespace tensorspool::xla {
namespace {

constexpr int64_t kMostFolded = 1024;
constexpr StringLiteral kNoEffects = "it has an effect or a state that XLA does not have";

Operation* copyOp(Step& at, ValueRange data, TypeRange types) {
  NamedAttrList attributes;
  for (NamedAttribute attribute : at.op->getAttrs())
    if (!attribute.getName().strref().starts_with("_"))
      attributes.push_back(attribute);
  return at.b.op(tfName(at.op), types, data, attributes);
}

/// The results of the step's op on constants; empty where it has no kernel or fails. This keeps
/// the kernel's error for the run, as XLA might give a value instead.
SmallVector<DenseElementsAttr> evaluate(Step& at, ArrayRef<DenseElementsAttr> constants) {
  auto isSmall = [](DenseElementsAttr constant) { return constant && constant.size() <= kMostFolded; };
  if (constants.empty() || !llvm::all_of(constants, isSmall))
    return {};
  auto inputs = llvm::map_to_vector<2>(constants, tf::toTensor);
  auto outputs = runKernel(at.op, inputs, [&](const runtime::Error& error) {
    at.check(error.code != runtime::Code::InvalidArgument ||
                 StringRef(error.message).starts_with("The attribute"),
             error.message);
  });
  return llvm::map_to_vector(
      outputs.value_or(std::vector<runtime::Tensor>()),
      [&](const runtime::Tensor& tensor) { return tf::toAttribute(at.b.getContext(), tensor); });
}

/// Only integers and booleans are folded: shapes depend on them, and their results are exact.
Items folded(Step& at, ValueRange data, TypeRange types) {
  for (Type type : types)
    if (auto tensor = cast<TensorType>(type);
        !tensor.getElementType().isInteger() ||
        (tensor.hasStaticShape() && tensor.getNumElements() > kMostFolded))
      return {};
  return llvm::map_to_vector<1>(
      evaluate(at, llvm::map_to_vector(data, constantOf)),
      [&](DenseElementsAttr constant) { return Item::tensor(at.b.constant(constant)); });
}

/// A module whose `@main` is the op alone, with its constants.
OwningOpRef<ModuleOp> isolate(Operation* op) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(op->getLoc());
  auto builder = OpBuilder::atBlockEnd(module->getBody());
  auto main = func::FuncOp::create(builder, op->getLoc(), "main", builder.getFunctionType({}, {}));
  builder.setInsertionPointToStart(main.addEntryBlock());
  IRMapping mapping;
  for (Value operand : op->getOperands())
    if (DenseElementsAttr constant = constantOf(operand); constant && constant.size() <= kMostFolded)
      builder.clone(*operand.getDefiningOp(), mapping);
    else
      mapping.map(operand, main.front().addArgument(operand.getType(), op->getLoc()));
  func::ReturnOp::create(builder, op->getLoc(), builder.clone(*op, mapping)->getResults());
  main.setType(builder.getFunctionType(main.front().getArgumentTypes(), op->getResultTypes()));
  return module;
}

bool hasStaticResults(Operation* op) {
  return llvm::all_of(op->getResults(), [](Value result) { return typeOf(result).hasStaticShape(); });
}

void refine(Value result, const runtime::Shape& shape) {
  if (std::optional<runtime::Shape> both = merge(shapeOf(result), shape))
    result.setType(tf::tensorType(*both, typeOf(result).getElementType()));
}

void inferResults(Operation* op) {
  OwningOpRef<ModuleOp> module = isolate(op);
  auto main = cast<func::FuncOp>(module->getBody()->front());
  FactAnalysis facts(main);
  for (auto [result, copy] : llvm::zip(op->getResults(), main.front().getTerminator()->getOperands()))
    refine(result, facts[copy].shape);
}

/// False if TensorFlow's shape function rejects the operands.
bool askOracle(Operation* op, const ShapeOracle& oracle) {
  OwningOpRef<ModuleOp> module = isolate(op);
  std::vector<runtime::Shape> arguments;
  for (Value argument : cast<func::FuncOp>(module->getBody()->front()).getArguments())
    arguments.push_back(shapeOf(argument));
  std::vector<runtime::Shape> shapes = oracle(exportGraph(*module, "op"), arguments);
  for (auto [result, shape] : llvm::zip(op->getResults(), shapes))
    refine(result, shape);
  return shapes.size() == op->getNumResults();
}

/// Nothing if the shape of a result stays unknown.
Items copyWithPins(Step& at, bool trustsTypes, bool pinsAll) {
  Operation* op = at.op;
  SmallVector<Value> data;
  at.forEach(at.operands.size(), [&](size_t index) {
    bool isShape = (pinsAll && at.in(index).rank() <= 1) || isSizeOperand(op->getOpOperand(index));
    data.push_back((isShape ? at.pinValue(at.in(index)) : at.pinShape(at.in(index))).data);
  });
  Operation* copy = copyOp(at, data, op->getResultTypes());
  if (!trustsTypes)
    for (Value result : copy->getResults())
      result.setType(UnrankedTensorType::get(typeOf(result).getElementType()));
  if (!hasStaticResults(copy))
    inferResults(copy);
  if (Items constants = folded(at, data, copy->getResultTypes()); !constants.empty())
    return constants;
  // XLA never sees an op whose results are unused, so it cannot find fault with its shapes.
  if ((!hasStaticResults(copy) || op->hasAttr(kChecked)) && at.rewrite.oracle &&
      !askOracle(copy, at.rewrite.oracle))
    at.check(!op->hasAttr(kChecked), "The shapes of the inputs are incompatible");
  if (hasStaticResults(copy))
    return llvm::map_to_vector<1>(copy->getResults(), [](Value result) { return Item::tensor(result); });
  copy->erase();
  return {};
}

bool isShortIntegers(const Item& item) {
  return item.kind == Item::Tensor && item.isStatic() &&
         typeOf(item.data).getNumElements() <= kMostElements &&
         (item.dtype.isSignlessInteger(32) || item.dtype.isSignlessInteger(64));
}

/// For an op that moves elements: runs it on their positions.
void followMoves(Step& at, Items& results, size_t movedOperands) {
  SmallVector<Int> sources;
  SmallVector<DenseElementsAttr> constants;
  for (auto [index, operand] : llvm::enumerate(at.operands)) {
    if (!isShortIntegers(operand) || (index >= movedOperands && !constantOf(operand.data)))
      return;
    constants.push_back(constantOf(operand.data));
    if (index >= movedOperands)
      continue;
    SmallVector<APInt> positions;
    for (const Int& element : elementsOf(at.b, operand)) {
      positions.emplace_back(operand.dtype.getIntOrFloatBitWidth(), sources.size());
      sources.push_back(element);
    }
    constants.back() = DenseElementsAttr::get(typeOf(operand.data), positions);
  }
  for (auto [result, positions] : llvm::zip(results, evaluate(at, constants)))
    for (const APInt& position : positions.getValues<APInt>())
      result.elements.push_back(sources[position.getZExtValue()]);
}

void followArithmetic(Step& at, Item& result, Int (*apply)(const Int&, const Int&)) {
  if (!llvm::all_of(at.operands, isShortIntegers))
    return;
  SmallVector<Int> left = elementsOf(at.b, at.operands[0]), right = elementsOf(at.b, at.operands[1]);
  size_t count = typeOf(result.data).getNumElements();
  if (result.rank() > 1 || count == 0)
    return;
  // Elements saturate, so that of an int64 is exact only away from the ends.
  auto isInexact = [&](const Int& number) {
    return result.dtype.isInteger(64) && (number.low == INT32_MIN || number.high == INT32_MAX);
  };
  if (llvm::any_of(llvm::concat<Int>(left, right), isInexact))
    return;
  for (size_t index = 0; index < count; ++index) {
    const Int &x = left[index % left.size()], &y = right[index % right.size()];
    Int element = apply(x, y);
    if (isInexact(element) || (result.dtype.isInteger(64) && x.known() && y.known()))
      return result.elements.clear();
    result.elements.push_back(element);
  }
  if (result.rank() == 0 && result.dtype.isInteger(32))
    result.data = at.b.valueOf(result.elements[0]);
}

} // namespace

Item applyOp(Step& at, ValueRange data, ArrayRef<int64_t> bounds, ArrayRef<Int> sizes) {
  auto type = RankedTensorType::get(bounds, at.resultType());
  if (!allKnown(sizes))
    at.b.blank(bounds, at.resultType()); // Only for its limit on the size.
  else if (Items constants = folded(at, data, type); !constants.empty())
    return constants[0];
  return Item::tensor(copyOp(at, data, type)->getResult(0), sizes);
}

Items passThrough(Step& at, bool trustsTypes) {
  Operation* op = at.op;
  auto isOf = [&](runtime::DType dtype) { return [=](Value value) { return dtypeOf(value) == dtype; }; };
  // A string is no trouble until something needs its value.
  if (op->getNumResults() == 1 && isOf(runtime::DType::String)(op->getResult(0)) &&
      effectOf(op) == Effect::None)
    return {Item::of(Item::Foreign, {})};
  if (effectOf(op) != Effect::None)
    refuse(kNoEffects);
  return keepOp(at, trustsTypes);
}

Items keepOp(Step& at, bool trustsTypes) {
  Operation* op = at.op;
  if (op->getAttrDictionary().walk([](SymbolRefAttr) { return WalkResult::interrupt(); }).wasInterrupted())
    refuse(kNoEffects);
  if (llvm::any_of(op->getResults(), [](Value result) { return runtime::holdsObjects(dtypeOf(result)); }))
    refuse("XLA has no tensors of lists, strings or other objects");

  Items results = copyWithPins(at, trustsTypes, /*pinsAll=*/false);
  // The table may not know all of its size operands. Indices are data, and would cost a compilation for each
  // call.
  if (results.size() != op->getNumResults() && !is(op, Family::Indexing, Family::Sparse))
    results = copyWithPins(at, trustsTypes, /*pinsAll=*/true);
  if (results.size() != op->getNumResults())
    refuse("the shape of its result depends on the values of a tensor");
  return results;
}

void followElements(Step& at, Items& results) {
  if (results.empty() || !llvm::all_of(results, isShortIntegers) || !results[0].elements.empty() ||
      llvm::all_of(at.operands, [](const Item& operand) { return operand.elements.empty(); }))
    return;
  using Apply = Int (*)(const Int&, const Int&);
  static const llvm::StringMap<Apply> arithmetic = {
      {"AddV2", operator+ },
       {"Add", operator+ }, {"Sub", operator- }, {"Mul", operator* }, {"Minimum", min}, {"Maximum", max}};
  if (Apply apply = arithmetic.lookup(tfName(at.op)))
    followArithmetic(at, results[0], apply);
  else if (is(at.op, Op::Pack, Op::ConcatV2))
    followMoves(at, results, at.operands.size() - is(at.op, Op::ConcatV2));
  else if (is(at.op, Op::Unpack, Op::StridedSlice, Op::Slice, Op::GatherV2, Op::Reshape, Op::ExpandDims,
              Op::Squeeze))
    followMoves(at, results, 1);
  else if (is(at.op, Op::Cast) &&
           (at.in(0).dtype.isInteger(32) || llvm::none_of(at.in(0).elements, [](const Int& element) {
              return element.low == INT32_MIN || element.high == INT32_MAX;
            })))
    llvm::append_range(results[0].elements, elementsOf(at.b, at.in(0)));
}

} // namespace tensorspool::xla
