// Ops that stay as they are, but whose kernels in TensorFlow reject operands that XLA would take.
#include "Step.h"

using namespace mlir;

namespace tensorspool::xla {
namespace {

Outcome reverseSequence(Step& at) {
  std::optional<int> axis = normalAxis(intAttribute(at.op, "seq_dim"), at.in(0).rank());
  at.check(axis.has_value(), "seq_dim is out of range");
  Int lengths = integersOf(at.b, at.in(1));
  at.check(!inside(at.b, at.in(1)) || (lengths >= 0 && lengths <= at.in(0).numbers[*axis]),
           "A sequence length is negative, or more than the size of its axis");
  return {};
}

Outcome bincount(Step& at) {
  at.check(!inside(at.b, at.in(0)) || integersOf(at.b, at.in(0)) >= 0, "Input arr must be non-negative!");
  at.count(at.scalar(1), "size ({}) must be non-negative");
  // XLA would count each row of a matrix by itself.
  if (tfName(at.op) == "Bincount")
    for (size_t operand : {0, 2})
      at.operands[operand] = at.flattened(operand);
  return {};
}

Outcome bandPart(Step& at) {
  ArrayRef<Int> sizes = at.in(0).numbers;
  at.check(sizes.size() >= 2, "The input must be at least a matrix");
  Int lower = at.scalar(1), upper = at.scalar(2);
  at.check(lower <= sizes.end()[-2], "num_lower must be at most the number of rows, but got {}", lower);
  at.check(upper <= sizes.back(), "num_upper must be at most the number of columns, but got {}", upper);
  return {};
}

Outcome invertPermutation(Step& at) {
  Builder& b = at.b;
  Item order = at.flattened(0);
  int64_t count = order.bounds[0];
  if (count == 0)
    return {};
  Int places = integersOf(b, order);
  at.checkIndices(places, true, count, "a permutation");
  at.check(Int(&b, b.histogram(places, count, count)) <= 1, "An index is duplicated in the permutation");
  return {};
}

Outcome sparseToDense(Step& at) {
  Builder& b = at.b;
  Item indices = at.pinShape(at.in(0));
  Integers dims = at.pinned(1);
  int64_t count = indices.rank() > 0 ? indices.bounds[0] : 1, depth = std::ssize(dims);
  at.check(typeOf(indices.data).getNumElements() == count * depth,
           "The indices do not have a coordinate for each axis");
  if (count == 0)
    return {};
  Value table = b.reshape(indices.data, {count, depth});
  Int places = 0;
  for (auto [axis, dim] : llvm::enumerate(dims)) {
    Int coordinates = b.toInt(b.take(table, 1, static_cast<int64_t>(axis), {}));
    at.checkIndices(coordinates, true, dim, "an axis");
    places = places * dim + coordinates;
  }
  if (count > 1 && boolAttribute(at.op, "validate_indices", true)) {
    Value all = b.valueOf(places, {count});
    at.check(Int(&b, b.fit(all, 0, count - 1)) < Int(&b, b.slice(all, b.vector({1}), {count - 1})),
             "The indices are out of order, or one is repeated");
  }
  return {};
}

Outcome searchSorted(Step& at) {
  at.check(at.in(0).rank() == 2 && at.in(1).rank() == 2, "Both inputs must be matrices");
  at.check(equal(at.in(0).numbers[0], at.in(1).numbers[0]), "Leading dim_size of both tensors must match.");
  return {};
}

Bool isFinite(Builder& b, const Item& tensor) {
  // IsFinite takes no complex numbers.
  Value difference = b.elementwise("Sub", tensor.dtype, {tensor.data, tensor.data});
  return {&b, b.elementwise("Equal", b.getI1Type(), {difference, b.blank({}, tensor.dtype)})};
}

Outcome eigenvalues(Step& at) {
  Builder& b = at.b;
  Item input = at.pinShape(at.in(0));
  if (input.rank() < 2 || input.bounds.back() < 2)
    return {};
  Bool isUnread = widened(b.iota(input.bounds[input.rank() - 2]), 1) < b.iota(input.bounds.back());
  at.check(isUnread || isFinite(b, input),
           "Self-adjoint eigen decomposition was not successful. The input might not be valid.");
  return {};
}

Outcome triangularSolve(Step& at) {
  Builder& b = at.b;
  Item matrix = at.pinShape(at.in(0));
  if (matrix.rank() < 2 || llvm::is_contained(matrix.bounds, 0))
    return {};
  Bool onDiagonal = equal(widened(b.iota(matrix.bounds[matrix.rank() - 2]), 1), b.iota(matrix.bounds.back()));
  at.refuseUnless(!onDiagonal || b.test("NotEqual", {matrix.data, b.blank({}, matrix.dtype)}),
                  "its matrix has a zero on the diagonal, for which XLA has other results than TensorFlow");
  return {};
}

Outcome resize(Step& at) {
  Item images = at.pinShape(at.in(0));
  if (images.rank() == 4 && ArrayRef(images.bounds).slice(1, 2) == ArrayRef<int64_t>(at.pinned(1)) &&
      !llvm::is_contained(images.bounds, 0))
    return give(Item::tensor(at.b.convert(images.data, at.resultType())));
  if (isa<FloatType>(images.dtype))
    at.refuseUnless(isFinite(at.b, images),
                    "XLA would spread a pixel that is not finite further than TensorFlow does");
  return {};
}

Outcome quantize(Step& at) {
  Builder& b = at.b;
  Item input = at.pinShape(at.in(0)), least = at.pinShape(at.in(1)), most = at.pinShape(at.in(2));
  int64_t axis = intAttribute(at.op, "axis", -1);
  at.check(axis >= -1 && axis < input.rank(), "Axis {} is out of range", axis);
  int64_t bits = at.operands.size() > 3 ? at.pin(at.scalar(3)) : intAttribute(at.op, "num_bits", 8);
  at.check(bits > 0 && bits < 63 - boolAttribute(at.op, "signed_input", true), "num_bits is out of range: {}",
           bits);
  if (boolAttribute(at.op, "range_given", at.operands.size() > 3)) {
    Dims dims = axis < 0 ? Dims() : Dims{input.bounds[axis]};
    at.check(least.bounds == dims && most.bounds == dims,
             "input_min and input_max must have an element for each range");
    at.check(b.test("LessEqual", {least.data, most.data}), "Invalid range: input_min > input_max");
  }
  Items results = passThrough(at);
  at.refuseUnless(isFinite(b, input) && isFinite(b, results[0]),
                  "its range is empty or not finite, for which XLA has other results than TensorFlow");
  return results;
}

} // namespace

void refuseNan(Step& at, ArrayRef<Item> tensors) {
  for (const Item& tensor : tensors)
    if (isa<FloatType>(tensor.dtype))
      at.refuseUnless(!inside(at.b, tensor) || !at.b.test("IsNan", tensor.data),
                      "its input holds NaN, which XLA would treat otherwise than TensorFlow does");
}

void addCheckRules(Rules& rules) {
  rules["MatrixTriangularSolve"] = triangularSolve;
  rules["CumulativeLogsumexp"] = [](Step& at) -> Outcome {
    const Item& input = at.in(0);
    at.refuseUnless(!inside(at.b, input) ||
                        at.b.test("Less", {input.data, at.b.number(INFINITY, input.dtype)}),
                    "its input holds NaN or infinity, which XLA would treat otherwise than TensorFlow does");
    return {};
  };
  rules["ResizeBilinear"] = resize;
  // No shape function knows its last result, which only cuDNN fills.
  rules["FusedBatchNormV3"] = [](Step& at) -> Outcome {
    at.op->getResult(5).setType(RankedTensorType::get({}, at.resultType(5)));
    return {};
  };
  rules["ReverseSequence"] = reverseSequence;
  rules["Bincount"] = rules["DenseBincount"] = bincount;
  rules["MatrixBandPart"] = bandPart;
  rules["InvertPermutation"] = invertPermutation;
  rules["SparseToDense"] = sparseToDense;
  rules["LowerBound"] = rules["UpperBound"] = searchSorted;
  rules["SelfAdjointEigV2"] = eigenvalues;
  rules["Svd"] = [](Step& at) -> Outcome {
    at.refuseUnless(isFinite(at.b, at.pinShape(at.in(0))),
                    "XLA would give numbers for a matrix that is not finite");
    return {};
  };
  for (const char* name : {"QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3", "QuantizeAndDequantizeV4"})
    rules[name] = quantize;
  for (const char* name :
       {"UniformQuantize", "UniformDequantize", "UniformRequantize", "UniformQuantizedAdd",
        "UniformQuantizedClipByValue", "UniformQuantizedConvolution", "UniformQuantizedDot"})
    rules[name] = [](Step&) -> Outcome { refuse("XLA would not check its inputs as TensorFlow does"); };
}

} // namespace tensorspool::xla
