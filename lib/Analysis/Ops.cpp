#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/runtime/FlushDenormals.h"

#include "tensorspool/Dialect/Spool/SpoolDialect.h"
#include "tensorspool/Dialect/TF/TFDialect.h"

namespace tensorspool {

using namespace mlir;
using runtime::Tensor;

Operation* producer(Value value, Op op) {
  return is(value.getDefiningOp(), op) ? value.getDefiningOp() : nullptr;
}

Value uncast(Value value) {
  while (auto cast = value.getDefiningOp<spool::CastOp>())
    value = cast.getInput();
  return value;
}

SmallVector<Value, 3> carriedTo(OpOperand& use) {
  bool yields = isa<scf::YieldOp>(use.getOwner());
  Operation* op = yields ? use.getOwner()->getParentOp() : use.getOwner();
  unsigned index = use.getOperandNumber();
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return {loop.getBeforeArguments()[index], loop.getAfterArguments()[index], loop.getResult(index)};
  return yields ? SmallVector<Value, 3>{op->getResult(index)} : SmallVector<Value, 3>();
}

SmallVector<Value, 2> carriedInto(Operation* op, unsigned result) {
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return {loop.getInits()[result], loop.getYieldOp().getOperand(result)};
  return llvm::map_to_vector<2>(op->getRegions(),
                                [&](Region& region) { return region.front().back().getOperand(result); });
}

SmallVector<Operation*> opsWhere(Operation* root, function_ref<bool(Operation*)> holds) {
  SmallVector<Operation*> found;
  root->walk([&](Operation* op) {
    if (holds(op))
      found.push_back(op);
  });
  return found;
}

llvm::SetVector<Operation*> functionsReachedFrom(Operation* function, SymbolTable& symbols) {
  llvm::SetVector<Operation*> functions(llvm::from_range, ArrayRef(function));
  for (size_t next = 0; next < functions.size(); ++next)
    functions[next]->walk([&](Operation* op) {
      op->getAttrDictionary().walk([&](FlatSymbolRefAttr name) {
        if (Operation* callee = symbols.lookup(name.getAttr()))
          functions.insert(callee);
      });
    });
  return functions;
}

Operation* createTf(OpBuilder& builder, Location location, Op op, TypeRange results, ValueRange operands,
                    ArrayRef<NamedAttribute> attributes) {
  return builder.create(location, builder.getStringAttr(liftedName(traitsOf(op).name)), operands, results,
                        attributes);
}

Value createConstant(OpBuilder& builder, Location location, const runtime::Tensor& value) {
  DenseElementsAttr elements = tf::toAttribute(builder.getContext(), value);
  return createTf(builder, location, Op::Const, elements.getType(), {},
                  {{"dtype", TypeAttr::get(elements.getElementType())}, {"value", elements}})
      ->getResult(0);
}

bool boolAttribute(Operation* op, StringRef name, bool otherwise) {
  auto attribute = op->getAttrOfType<BoolAttr>(name);
  return attribute ? attribute.getValue() : otherwise;
}

int64_t intAttribute(Operation* op, StringRef name, int64_t otherwise) {
  auto attribute = op->getAttrOfType<IntegerAttr>(name);
  return attribute ? attribute.getValue().getSExtValue() : otherwise;
}

StringRef stringAttribute(Operation* op, StringRef name) {
  auto attribute = op->getAttrOfType<StringAttr>(name);
  return attribute ? attribute.getValue() : "";
}

Integers intsAttribute(Operation* op, StringRef name) {
  Integers values;
  if (auto items = op->getAttrOfType<ArrayAttr>(name))
    for (Attribute item : items)
      if (auto number = dyn_cast<IntegerAttr>(item))
        values.push_back(number.getValue().getSExtValue());
  return values;
}

runtime::Shape shapeAttribute(Operation* op, StringRef name) {
  return tf::siteOf(op).attributes.getOr(name, runtime::Shape::unranked());
}

runtime::DType itemDType(Operation* maker) {
  auto declared = maker->getAttrOfType<TypeAttr>(is(maker, Family::List)  ? "element_dtype"
                                                 : is(maker, Op::StackV2) ? "elem_type"
                                                                          : "dtype");
  return declared ? tf::dtypeOf(declared.getValue()) : runtime::DType::Invalid;
}

Value accessedValue(Operation* op) {
  if (is(op, Trait::WritesSlots))
    return op->getOperand(is(op, Op::StackPushV2, Op::TensorArraySplitV3) ? 1 : 2);
  return is(op, Trait::ReadsSlots) ? op->getResult(0) : Value();
}

TensorType elementsOf(Value list) { return isHandle(list) ? TensorType() : tf::heldType(list.getType()); }

DenseElementsAttr constantOf(Value value) {
  Operation* op = producer(value, Op::Const);
  return op ? op->getAttrOfType<DenseElementsAttr>("value") : DenseElementsAttr();
}

std::optional<Integers> constantIntegers(Value value) {
  DenseElementsAttr elements = constantOf(value);
  if (!elements || !runtime::isSigned(dtypeOf(value)))
    return std::nullopt;
  return llvm::map_to_vector<4>(elements.getValues<APInt>(), std::mem_fn(&APInt::getSExtValue));
}

std::optional<int> normalAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank)
    return std::nullopt;
  return axis < 0 ? axis + rank : axis;
}

const runtime::Kernel* kernelFor(Operation* op) {
  const runtime::Kernel* kernel = runtime::findKernel(tfName(op));
  return kernel && (!kernel->accepts || kernel->accepts(tf::siteOf(op).attributes)) ? kernel : nullptr;
}

bool runsOnHost(Operation* op) { return !tfName(op).empty() && !is(op, Op::Const) && !kernelFor(op); }

std::optional<std::vector<Tensor>> runKernel(Operation* op, MutableArrayRef<Tensor> operands,
                                             function_ref<void(const runtime::Error&)> failed) {
  const runtime::Kernel* kernel = effectOf(op) == Effect::None ? kernelFor(op) : nullptr;
  if (!kernel)
    return std::nullopt;
  runtime::Site site = tf::siteOf(op);
  llvm::SmallVector<Tensor*> pointers(llvm::make_pointer_range(operands));
  std::vector<Tensor> results(op->getNumResults());
  runtime::KernelCall call(site, pointers, 0, results);
  try {
    runtime::FlushDenormals flush;
    kernel->run(call);
  } catch (const runtime::Error& error) {
    if (failed)
      failed(error);
    return std::nullopt; // The program raises it, if it gets that far.
  }
  return results;
}

Effect effectOf(Operation* op) {
  return !op->hasAttr(tf::kStateful) ? Effect::None
         : is(op, Trait::OnlyReads)  ? Effect::ReadsState
                                     : Effect::ChangesState;
}

bool isBlindToDraws(Operation* op) {
  return is(op, Op::VariableShape) || (is(op, Op::ReadVariableOp) && isFloating(dtypeOf(op->getResult(0))));
}

} // namespace tensorspool
