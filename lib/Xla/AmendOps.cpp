#include "Builder.h"
#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/Xla/Passes.h"

#include <llvm/ADT/StringMap.h>
#include <numbers>

using namespace mlir;

namespace tensorspool::xla {
namespace {

/// Gives the value that replaces the op's result, or null to keep the op. The builder stands before the op.
using Amendment = Value (*)(Builder&, Operation*);

Type elementType(Value tensor) { return typeOf(tensor).getElementType(); }

Value worstFinite(Builder& b, Value like, bool negative) {
  auto type = cast<FloatType>(elementType(like));
  return b.number(APFloat::getLargest(type.getFloatSemantics(), negative).convertToDouble(), type);
}

/// The op on another first operand, with a result of another dtype.
Value cloneOn(Builder& b, Operation* op, Value operand, Type dtype) {
  Operation* copy = b.clone(*op);
  copy->setOperand(0, operand);
  copy->getResult(0).setType(typeOf(op->getResult(0)).clone(dtype));
  return copy->getResult(0);
}

/// XLA's minimum and maximum may drop a NaN.
Value keepNan(Builder& b, Operation* op) {
  Value result = b.clone(*op)->getResult(0);
  for (Value operand : op->getOperands())
    result = b.choose(b.test("IsNan", operand), operand, result);
  return result;
}

/// Keeps NaN, and makes 0 of -0.
Value rectify(Builder& b, Operation* op) {
  Value input = op->getOperand(0);
  Type dtype = elementType(input);
  Value zero = b.number(0, dtype), six = b.number(6, dtype),
        result = b.choose(b.test("LessEqual", {input, zero}), zero, input);
  return tfName(op) == "Relu6" ? b.choose(b.test("Greater", {input, six}), six, result) : result;
}

/// Where the first operand is a zero, Sign gives 0, and the others give that zero.
Value signOfZero(Builder& b, Operation* op) {
  Value input = op->getOperand(0), zero = b.blank({}, elementType(input));
  return b.choose(b.test("Equal", {input, zero}), tfName(op) == "Sign" ? zero : input,
                  b.clone(*op)->getResult(0));
}

/// Spelt out, because keepRounding() gives a division a divisor of NaN where its dividend is one.
Value divideUnlessByZero(Builder& b, Operation* op) {
  Value zero = b.blank({}, elementType(op->getResult(0)));
  return b.choose(b.test("Equal", {op->getOperand(1), zero}), zero, b.apply("RealDiv", op->getOperands()));
}

/// XLA goes by erfinv(2p - 1), which loses a small p. There, Newton's method solves log(cdf(x)) = log(p).
Value normalQuantile(Builder& b, Operation* op) {
  constexpr int kSteps = 5;
  Value p = op->getOperand(0);
  auto number = [&](double value) { return b.number(value, elementType(p)); };
  auto times = [&](Value x, double factor) { return b.apply("Mul", {x, number(factor)}); };
  Value goal = b.apply("Log", p), square = times(goal, -2);
  // The first two terms of the expansion for the tail.
  Value x = b.apply(
      "Neg", b.apply("Sqrt", b.apply("Sub", {square, b.apply("Log", times(square, 2 * std::numbers::pi))})));
  for (int step = 0; step < kSteps; ++step) {
    Value cdf = times(b.apply("Erfc", times(x, -1 / std::numbers::sqrt2)), 0.5);
    Value density = times(b.apply("Exp", times(b.apply("Square", x), -0.5)),
                          std::numbers::inv_sqrtpi / std::numbers::sqrt2);
    Value change =
        b.apply("Mul", {b.apply("Sub", {b.apply("Log", cdf), goal}), b.apply("RealDiv", {cdf, density})});
    x = b.choose(b.test("IsFinite", change), b.apply("Sub", {x, change}), x);
  }
  return b.choose(b.test("Less", {p, number(0.05)}) && b.test("NotEqual", {p, number(0)}), x,
                  b.clone(*op)->getResult(0));
}

Value keepNanInReduction(Builder& b, Operation* op) {
  Value hasNan = b.shaped("Any", dimsOf(op->getResult(0)), b.getI1Type(),
                          {b.test("IsNan", op->getOperand(0)).value, op->getOperand(1)},
                          b.getNamedAttr("keep_dims", b.getBoolAttr(boolAttribute(op, "keep_dims"))));
  return b.choose({&b, hasNan}, b.number(NAN, elementType(op->getResult(0))), b.clone(*op)->getResult(0));
}

/// In TensorFlow an element wins only by beating the worst finite number, which a NaN does not.
Value passOverNan(Builder& b, Operation* op) {
  Value input = op->getOperand(0);
  bool isMax = tfName(op) == "ArgMax";
  Value worst = worstFinite(b, input, /*negative=*/isMax);
  return cloneOn(b, op, b.choose(b.test(isMax ? "Greater" : "Less", {input, worst}), input, worst),
                 elementType(op->getResult(0)));
}

/// The lower limit wins where the two cross.
Value clip(Builder& b, Operation* op) {
  Value input = op->getOperand(0), low = op->getOperand(1), high = op->getOperand(2);
  auto fits = [&](Value limit) { return dimsOf(limit).empty() || dimsOf(limit) == dimsOf(input); };
  if (isa<ComplexType>(elementType(input)) || !fits(low) || !fits(high))
    return {};
  input = b.choose(b.test("Less", {high, input}), high, input);
  return b.choose(b.test("Less", {input, low}), low, input);
}

/// TensorFlow sums integers in 64 bits.
Value widenMean(Builder& b, Operation* op) {
  Type dtype = elementType(op->getResult(0));
  if (!dtype.isInteger() || dtype.isInteger(64))
    return {};
  return b.convert(cloneOn(b, op, b.convert(op->getOperand(0), b.getI64Type()), b.getI64Type()), dtype);
}

Value clampShift(Builder& b, Operation* op) {
  Type dtype = elementType(op->getResult(0));
  Value most = b.convert(b.scalar(dtype.getIntOrFloatBitWidth() - 1), dtype);
  Value count = b.elementwise("Maximum", dtype, {op->getOperand(1), b.blank({}, dtype)});
  return b.elementwise(tfName(op), dtype,
                       {op->getOperand(0), b.elementwise("Minimum", dtype, {count, most})});
}

/// XLA reads only the last six bits of an integer exponent.
Value raiseInSteps(Builder& b, Operation* op) {
  constexpr unsigned kBits = 5;
  Type dtype = elementType(op->getResult(0));
  Value base = op->getOperand(0), exponent = op->getOperand(1);
  std::optional<Integers> known = constantIntegers(exponent);
  if (!dtype.isInteger() || (known && llvm::all_of(*known, [](int64_t number) { return number < 64; })))
    return {};
  auto apply = [&](StringRef name, Value x, Value y) { return b.elementwise(name, dtype, {x, y}); };
  auto number = [&](int64_t value) { return b.convert(b.scalar(value), dtype); };
  Value power = number(1);
  for (unsigned bit = 0; bit < dtype.getIntOrFloatBitWidth(); bit += kBits) {
    Value digit = apply("BitwiseAnd", apply("RightShift", exponent, number(bit)), number((1 << kBits) - 1));
    power = apply("Mul", power, apply("Pow", base, digit));
    base = apply("Pow", base, number(1 << kBits));
  }
  return power;
}

/// XLA ranks 0 above -0, where TensorFlow keeps their order. It ranks NaN by its sign, which here puts it
/// last.
Value tieZeros(Builder& b, Operation* op) {
  Value input = op->getOperand(0), values = op->getResult(0);
  if (typeOf(values).getNumElements() == 0)
    return {};
  Value zero = b.blank({}, elementType(input));
  op->setOperand(0, b.choose(b.test("IsNan", input), b.number(-NAN, elementType(input)),
                             b.choose(b.test("Equal", {input, zero}), zero, input)));
  b.setInsertionPointAfter(op);
  int64_t last = typeOf(input).getRank() - 1;
  values.replaceAllUsesWith(b.value("GatherV2", values.getType(), {input, op->getResult(1), b.scalar(last)},
                                    b.getNamedAttr("batch_dims", b.getI64IntegerAttr(last))));
  return {};
}

/// A factorization that fails leaves no numbers.
Value spoilFactor(Builder& b, Operation* op) {
  Dims dims = dimsOf(op->getResult(0));
  int64_t rank = std::ssize(dims);
  if (rank < 2 || dims.back() < 2)
    return {};
  Value factor = b.clone(*op)->getResult(0);
  Bool isLower = widened(b.iota(dims.back()), 1) >= b.iota(dims.back());
  Value failed = b.reduce("Any", b.test("NotEqual", {factor, factor}).value, {rank - 2, rank - 1});
  return b.choose(Bool(&b, failed) && isLower, b.convert(b.number(NAN, b.getF32Type()), elementType(factor)),
                  factor);
}

/// XLA counts the smaller elements, which is the same only without NaN, and takes longer.
Value bisect(Builder& b, Operation* op) {
  Value sorted = op->getOperand(0), sought = op->getOperand(1);
  Dims dims = dimsOf(sought);
  int64_t length = dimsOf(sorted)[1];
  Int place = 0, left = length;
  for (int64_t most = typeOf(sought).getNumElements() > 0 ? length : 0; most > 0; most /= 2) {
    Int half = left / 2;
    Value probe = b.shaped("GatherV2", dims, elementType(sorted),
                           {sorted, b.valueOf(min(place + half, length - 1), dims), b.scalar(1)},
                           b.getNamedAttr("batch_dims", b.getI64IntegerAttr(1)));
    Bool onward = left > 0 && (tfName(op) == "UpperBound" ? !b.test("Less", {sought, probe})
                                                          : b.test("Less", {probe, sought}));
    place = select(onward, place + half + 1, place);
    left = select(onward, left - half - 1, half);
  }
  return b.convert(b.valueOf(place, dims), elementType(op->getResult(0)));
}

Value lastBucketForNan(Builder& b, Operation* op) {
  return b.choose(b.test("IsNan", op->getOperand(0)),
                  b.scalar(op->getAttrOfType<ArrayAttr>("boundaries").size()), b.clone(*op)->getResult(0));
}

/// Nothing is among the best of a row that is not finite, and neither is a class that the row lacks.
Value guardInTopK(Builder& b, Operation* op) {
  Value predictions = op->getOperand(0);
  Dims dims = dimsOf(predictions);
  if (dims.size() != 2 || dimsOf(op->getOperand(1)) != Dims{dims[0]})
    return {};
  Bool isFinite(&b, b.reshape(b.reduce("All", b.test("IsFinite", predictions).value, 1), {dims[0]}));
  Int target = b.toInt(op->getOperand(1));
  return b.broadcast(
      b.valueOf(isFinite && target >= 0 && target < dims[1] && Bool(&b, b.clone(*op)->getResult(0))),
      {dims[0]});
}

/// A window starts from the least finite number, and NaN beats none.
Value poolWithoutNan(Builder& b, Operation* op) {
  Value input = op->getOperand(0), least = worstFinite(b, input, /*negative=*/true);
  op->setOperand(0, b.choose(b.test("Greater", {input, least}), input, least));
  return {};
}

/// TensorFlow multiplies by 0 or 1, which keeps NaN.
Value rectifierGradient(Builder& b, Operation* op) {
  Value gradient = op->getOperand(0), input = op->getOperand(1);
  Type dtype = elementType(input);
  Bool passes = b.test("Greater", {input, b.number(0, dtype)});
  if (tfName(op) == "Relu6Grad")
    passes = passes && b.test("Less", {input, b.number(6, dtype)});
  return b.choose(passes, gradient, b.apply("Mul", {gradient, b.number(0, dtype)}));
}

/// These ask whether the output is negative, where XLA asks whether it is positive.
Value exponentialGradient(Builder& b, Operation* op) {
  constexpr double kSeluScale = 1.0507009873554805, kSeluScaledAlpha = 1.7580993408473768;
  Value output = op->getOperand(1);
  Type dtype = elementType(output);
  bool isScaled = tfName(op) == "SeluGrad";
  Value slope = b.choose(b.test("Less", {output, b.number(0, dtype)}),
                         b.add(output, b.number(isScaled ? kSeluScaledAlpha : 1, dtype)),
                         b.number(isScaled ? kSeluScale : 1, dtype));
  return b.apply("Mul", {op->getOperand(0), slope});
}

/// A gradient of zero stays zero where the slope is infinite.
Value keepZeroGradient(Builder& b, Operation* op) {
  Value zero = b.blank({}, elementType(op->getResult(0)));
  return b.choose(b.test("Equal", {op->getOperand(1), zero}), zero, b.clone(*op)->getResult(0));
}

/// XLA saturates. TensorFlow's conversions are those of x86, to 32 or 64 bits, and give the least integer for
/// a float that does not fit. Only from there do they saturate to 8 or 16 bits.
Value convertAsTensorFlow(Builder& b, Operation* op) {
  Value input = op->getOperand(0);
  Type dtype = elementType(op->getResult(0));
  // XLA computes bfloat16 in float32, and would skip the rounding on the way there and back.
  if (elementType(input).isBF16() && (dtype.isF32() || dtype.isF64())) {
    Value bits = b.convert(b.shaped("Bitcast", dimsOf(input), b.getI16Type(), input), b.getI32Type());
    return b.convert(
        b.shaped("Bitcast", dimsOf(input), b.getF32Type(), b.apply("LeftShift", {bits, b.scalar(16)})),
        dtype);
  }
  if (!isa<FloatType>(elementType(input)) || !dtype.isInteger() || dtype.isInteger(1))
    return {};
  if (!elementType(input).isF64())
    input = b.convert(input, b.getF32Type());
  unsigned bits = dtype.isInteger(64) || dtype.isUnsignedInteger(32) ? 64 : 32;
  Type through = b.getIntegerType(bits);
  auto below = [&](Value number, unsigned power) {
    return b.test("Less", {number, b.number(std::ldexp(1.0, power), elementType(input))});
  };
  Value least =
      b.constant(DenseElementsAttr::get(RankedTensorType::get({}, through), APInt::getSignedMinValue(bits)));
  Value result = b.choose(below(b.apply("Abs", input), bits - 1), b.convert(input, through), least);
  if (unsigned width = dtype.getIntOrFloatBitWidth(); width < 32)
    result = (dtype.isUnsignedInteger() ? clamp(Int(&b, result), 0, llvm::maxUIntN(width))
                                        : clamp(Int(&b, result), llvm::minIntN(width), llvm::maxIntN(width)))
                 .value;
  result = b.convert(result, dtype);
  return dtype.isUnsignedInteger(64)
             ? b.choose(!below(input, 63) && below(input, 64), b.convert(input, dtype), result)
             : result;
}

Value incompleteGamma(Builder& b, Operation* op) {
  Value a = op->getOperand(0), x = op->getOperand(1);
  Type dtype = elementType(a);
  bool isUpper = tfName(op) == "Igammac";
  Value zero = b.number(0, dtype), none = b.number(isUpper, dtype), whole = b.number(!isUpper, dtype);
  Value result = b.choose(b.test("IsInf", x), whole, b.clone(*op)->getResult(0));
  Bool isFar = b.test("IsInf", a);
  result = b.choose(isUpper ? isFar && !b.test("IsInf", x) : isFar, none, result);
  result = b.choose(b.test("Greater", {a, zero}) && b.test("GreaterEqual", {x, zero}), result,
                    b.number(NAN, dtype));
  return isUpper ? result : b.choose(b.test("Equal", {x, zero}), zero, result);
}

Value includeTolerance(Builder& b, Operation* op) {
  Type dtype = elementType(op->getOperand(0));
  auto tolerance = op->getAttrOfType<FloatAttr>("tolerance");
  if (!tolerance || dimsOf(op->getOperand(0)) != dimsOf(op->getOperand(1)))
    return {};
  return b
      .test("LessEqual", {b.apply("Abs", b.apply("Sub", op->getOperands())),
                          b.number(tolerance.getValueAsDouble(), dtype)})
      .value;
}

/// XLA skips rotations that float32 would not notice. To first order, they add up to this.
Value refineEigenvectors(Builder& b, Value lower, Value values, Value vectors) {
  Dims dims = dimsOf(vectors), row = dims, column = dims;
  row.end()[-2] = column.back() = 1;
  Type dtype = elementType(vectors);
  auto product = [&](Value x, Value y, bool flips) {
    return b.shaped("BatchMatMulV2", dims, dtype, {x, y}, b.getNamedAttr("adj_x", b.getBoolAttr(flips)));
  };
  Value zero = b.number(0, dtype),
        strict = b.choose(widened(b.iota(dims.back()), 1) > b.iota(dims.back()), lower, zero);
  Value rest = product(vectors, b.add(product(lower, vectors, false), product(strict, vectors, true)), true);
  // Equal on both sides of the diagonal, so that the vectors stay orthogonal.
  auto order = llvm::to_vector(llvm::seq<int64_t>(dims.size()));
  std::swap(order.end()[-2], order.back());
  rest = b.apply("Mul", {b.add(rest, b.shaped("Transpose", dims, dtype, {rest, b.vector(order)})),
                         b.number(0.5, dtype)});
  Value angles =
      b.apply("RealDiv", {rest, b.apply("Sub", {b.reshape(values, row), b.reshape(values, column)})});
  angles = b.choose(b.test("Less", {b.apply("Abs", angles), b.number(1e-7, dtype)}), angles, zero);
  return b.add(vectors, product(vectors, angles, false));
}

/// XLA's iteration stops at about 1e-6 whatever the dtype, and some of its tests ignore the matrix's scale.
Value convergeFully(Builder& b, Operation* op) {
  constexpr int64_t kMostSweeps = 60;
  Value input = op->getOperand(0);
  auto dtype = cast<FloatType>(elementType(input));
  Dims dims = dimsOf(input);
  int64_t rank = std::ssize(dims);
  if (dtype.getWidth() < 32 || rank < 2 || llvm::is_contained(dims, 0))
    return {};
  int64_t rows = dims[rank - 2], columns = dims[rank - 1];
  auto ofBatch = [&](ArrayRef<int64_t> last) {
    return RankedTensorType::get(concatenated(ArrayRef(dims).drop_back(2), last), dtype);
  };
  SmallVector<NamedAttribute> attributes{{"max_iter", b.getI64IntegerAttr(kMostSweeps)},
                                         {"epsilon", b.getF32FloatAttr(dtype.isF64() ? 2e-16 : 1e-6)}};
  bool isSvd = tfName(op) == "Svd";
  if (!isSvd)
    input = b.choose(widened(b.iota(rows), 1) >= b.iota(columns), input, b.number(0, dtype));
  // A power of two, by which the elements are divided exactly.
  Value largest = b.reduce("Max", b.apply("Abs", input), {rank - 2, rank - 1}), two = b.number(2, dtype);
  Value power =
      b.apply("Floor", b.apply("Mul", {b.apply("Log", largest), b.number(std::numbers::log2e, dtype)}));
  Value scale = b.choose(b.test("IsFinite", power), b.apply("Pow", {two, power}), b.number(1, dtype));
  input = b.apply("RealDiv", {input, scale});
  attributes.push_back(
      isSvd ? b.getNamedAttr("precision_config",
                             b.getStringAttr(StringRef("\x08\x02\x08\x02"))) // The highest, twice.
            : b.getNamedAttr("lower", b.getBoolAttr(true)));
  SmallVector<Type> types{ofBatch(std::min(rows, columns)), ofBatch({rows, rows})};
  if (isSvd)
    types.push_back(ofBatch({columns, columns}));
  Operation* factors = b.op(isSvd ? "XlaSvd" : "XlaSelfAdjointEig", types, input, attributes);
  op->getResult(0).replaceAllUsesWith(
      b.apply("Mul", {factors->getResult(0), b.reshape(scale, ofBatch(1).getShape())}));
  if (!isSvd && dtype.isF64() && boolAttribute(op, "compute_v", true))
    op->getResult(1).replaceAllUsesWith(
        refineEigenvectors(b, input, factors->getResult(0), factors->getResult(1)));
  else if (boolAttribute(op, isSvd ? "compute_uv" : "compute_v", true))
    for (auto [vectors, full] : llvm::drop_begin(llvm::zip(op->getResults(), factors->getResults())))
      vectors.replaceAllUsesWith(b.fit(full, dimsOf(vectors)));
  return {};
}

/// XLA's time and memory for a transpose beside a reshape grow exponentially with its rank. So axes that stay
/// neighbours become one, and if many are left, the program works out each element's place itself.
Value transposeFewAxes(Builder& b, Operation* op) {
  constexpr int kMostAxes = 6;
  Value input = op->getOperand(0);
  Dims dims = dimsOf(input);
  Integers order = constantIntegers(op->getOperand(1)).value_or(Integers());
  int64_t size = llvm::product_of(dims);
  if (dims.size() <= kMostAxes || size == 0 || size > INT32_MAX ||
      !std::ranges::is_permutation(order, llvm::to_vector(llvm::seq<int64_t>(dims.size()))))
    return {};
  struct Run {
    int64_t length, stride;
  };
  SmallVector<Run> runs; // In the order of the result.
  for (int64_t axis : order) {
    int64_t stride = llvm::product_of(ArrayRef(dims).drop_front(axis + 1));
    if (!runs.empty() && runs.back().stride == stride * dims[axis])
      runs.back() = {runs.back().length * dims[axis], stride};
    else if (dims[axis] > 1)
      runs.push_back({dims[axis], stride});
  }
  Value moved;
  if (runs.size() <= kMostAxes) {
    Dims merged(runs.size());
    SmallVector<Int> sources;
    for (const Run& run : runs)
      merged[sources.emplace_back(llvm::count_if(runs, [&](Run other) { return other.stride > run.stride; }))
                 .low] = run.length;
    moved = runs.size() < 2 ? input
                            : b.shaped("Transpose", llvm::map_to_vector(runs, std::mem_fn(&Run::length)),
                                       elementType(input), {b.reshape(input, merged), b.pack(sources)});
  } else {
    Int rest = b.iota(size), source = 0;
    for (const Run& run : llvm::reverse(runs)) {
      Int outer = rest / run.length;
      source = source + (rest - outer * run.length).within(0, run.length - 1) * run.stride;
      rest = outer;
    }
    moved = b.take(b.reshape(input, {size}), 0, source, {size});
  }
  return b.reshape(moved, dimsOf(op->getResult(0)));
}

/// Leaves an op on any other dtype as it is.
template <Amendment amend>
Value onFloats(Builder& b, Operation* op) {
  return isa<FloatType>(elementType(op->getOperand(0))) ? amend(b, op) : Value();
}

llvm::StringMap<Amendment> allAmendments() {
  llvm::StringMap<Amendment> all;
  all["Maximum"] = all["Minimum"] = onFloats<keepNan>;
  all["Relu"] = all["Relu6"] = onFloats<rectify>;
  all["DivNoNan"] = onFloats<divideUnlessByZero>;
  all["Ndtri"] = normalQuantile;
  all["Sign"] = all["Xdivy"] = all["Xlogy"] = all["Xlog1py"] = onFloats<signOfZero>;
  all["Max"] = all["Min"] = onFloats<keepNanInReduction>;
  all["ArgMax"] = all["ArgMin"] = onFloats<passOverNan>;
  all["ClipByValue"] = clip;
  all["Mean"] = widenMean;
  all["LeftShift"] = all["RightShift"] = clampShift;
  all["Cholesky"] = spoilFactor;
  all["Pow"] = raiseInSteps;
  all["TopKV2"] = onFloats<tieZeros>;
  all["LowerBound"] = all["UpperBound"] = bisect;
  all["Bucketize"] = onFloats<lastBucketForNan>;
  all["InTopKV2"] = guardInTopK;
  all["MaxPool"] = all["MaxPoolV2"] = all["MaxPool3D"] = onFloats<poolWithoutNan>;
  all["ReluGrad"] = all["Relu6Grad"] = onFloats<rectifierGradient>;
  all["EluGrad"] = all["SeluGrad"] = exponentialGradient;
  all["SqrtGrad"] = all["RsqrtGrad"] = all["ReciprocalGrad"] = keepZeroGradient;
  all["Cast"] = convertAsTensorFlow;
  all["Igamma"] = all["Igammac"] = incompleteGamma;
  all["ApproximateEqual"] = onFloats<includeTolerance>;
  all["Transpose"] = transposeFewAxes;
  all["Svd"] = all["SelfAdjointEigV2"] = onFloats<convergeFully>;
  return all;
}

} // namespace

void amendOps(func::FuncOp function) {
  static const llvm::StringMap<Amendment> amendments = allAmendments();
  function.walk([](Operation* op) {
    Amendment amend = amendments.lookup(tfName(op));
    if (!amend)
      return;
    Builder b(op);
    if (Value result = amend(b, op)) {
      op->getResult(0).replaceAllUsesWith(result);
      op->erase();
    }
  });
}

} // namespace tensorspool::xla
