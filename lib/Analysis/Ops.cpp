#include "tensorspool/Analysis/Ops.h"

#include "tensorspool/Dialect/TF/TFDialect.h"

namespace tensorspool {

using namespace mlir;

namespace {

llvm::StringSet<> namesIn(StringRef text) {
  return llvm::StringSet<>(llvm::from_range, llvm::split(text, ' '));
}

} // namespace

StringRef tfName(Operation* op) {
  StringRef name = op ? op->getName().getStringRef() : "";
  return name.consume_front("tf.") ? name : "";
}

Operation* producer(Value value, StringRef name) {
  return tfName(value.getDefiningOp()) == name ? value.getDefiningOp() : nullptr;
}

Operation* createTf(OpBuilder& builder, Location location, StringRef name, TypeRange results,
                    ValueRange operands, ArrayRef<NamedAttribute> attributes) {
  return builder.create(location, builder.getStringAttr("tf." + name), operands, results, attributes);
}

Value createConstant(OpBuilder& builder, Location location, const runtime::Tensor& value) {
  DenseElementsAttr elements = tf::toAttribute(builder.getContext(), value);
  return createTf(builder, location, "Const", elements.getType(), {},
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

TensorType elementsOf(Value list) {
  auto variant = dyn_cast<tf::VariantType>(getElementTypeOrSelf(list));
  return variant && variant.getSubtypes().size() == 1 ? variant.getSubtypes()[0] : TensorType();
}

DenseElementsAttr constantOf(Value value) {
  Operation* op = producer(value, "Const");
  return op ? op->getAttrOfType<DenseElementsAttr>("value") : DenseElementsAttr();
}

std::optional<Integers> constantIntegers(Value value) {
  DenseElementsAttr elements = constantOf(value);
  if (!elements || !runtime::isSigned(dtypeOf(value)))
    return std::nullopt;
  Integers values;
  for (const APInt& number : elements.getValues<APInt>())
    values.push_back(number.getSExtValue());
  return values;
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

Effect effectOf(Operation* op) {
  static const auto readers = namesIn(
      "ReadVariableOp ResourceGather ResourceGatherNd VariableShape VarIsInitializedOp Empty "
      "RandomUniform RandomUniformInt RandomStandardNormal TruncatedNormal Multinomial RandomShuffle");
  if (!op->hasAttr(tf::kStateful))
    return Effect::None;
  return readers.contains(tfName(op)) ? Effect::ReadsState : Effect::ChangesState;
}

bool isElementwise(StringRef name) {
  static const auto names = namesIn(
      "Abs Acos Acosh Add AddV2 Angle Asin Asinh Atan Atan2 Atanh BitwiseAnd BitwiseOr BitwiseXor Cast Ceil "
      "Complex ComplexAbs Conj Cos Cosh Digamma Div DivNoNan Elu EluGrad Equal Erf Erfc Erfinv Exp Expm1 "
      "Floor FloorDiv FloorMod Greater GreaterEqual Imag Inv Invert IsFinite IsInf IsNan LeakyRelu "
      "LeakyReluGrad LeftShift Less LessEqual Lgamma Log Log1p LogicalAnd LogicalNot LogicalOr Maximum "
      "Minimum Mod Mul MulNoNan Ndtri Neg NotEqual Pow Real RealDiv Reciprocal ReciprocalGrad Relu Relu6 "
      "Relu6Grad ReluGrad RightShift Rint Round Rsqrt RsqrtGrad SelectV2 Selu SeluGrad Sigmoid SigmoidGrad "
      "Sign Sin Sinh Softplus SoftplusGrad Softsign Sqrt SqrtGrad Square SquaredDifference Sub Tan Tanh "
      "TanhGrad TruncateDiv TruncateMod Xdivy Xlog1py Xlogy");
  return names.contains(name);
}

bool updatesFirstOperand(Operation* op) {
  static const auto names =
      namesIn("TensorListSetItem TensorListPushBack TensorListPopBack TensorListResize "
              "TensorListScatterIntoExistingList TensorScatterUpdate TensorScatterAdd TensorScatterSub "
              "TensorScatterMin TensorScatterMax TensorStridedSliceUpdate _AddScattered _AddSegments "
              "_AddPadded _AddToSlots _AddZeros _TensorListAppendRows");
  return names.contains(tfName(op));
}

} // namespace tensorspool
