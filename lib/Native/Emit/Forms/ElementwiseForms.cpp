// Elementwise ops that fuse. Any other, and any other dtype, runs its kernel.
#include "Complex.h"
#include "Recipes.h"
#include "tensorspool/Native/VectorMath.h"

#include <numeric>

namespace tensorspool::native {

namespace {

using M = const Arithmetic&;
using X = llvm::ArrayRef<Ir>;
namespace Intrinsic = llvm::Intrinsic;

enum Types {
  Floats = 1,
  Ints = 2,
  Bools = 4,
  Complexes = 8,
  Reals = Floats | Ints,
  Inexact = Floats | Complexes,
  Numbers = Reals | Complexes,
  Any = Numbers | Bools
};
/// The result's dtype, given the last operand's.
enum Gives { Same, Bool, Byte, Part, Pair };

struct Row {
  llvm::StringRef name;
  int operands;
  Types types; ///< Of the last operand.
  Ir (*formula)(M, X);
  int cost = 1;
  Gives gives = Same;
};

constexpr int kDivision = 4, kFunction = 16;
constexpr double kSeluScale = 1.0507009873554804934193349852946,
                 kSeluScaleAlpha = 1.7580993408473768599402175208123;

template <Ir (Arithmetic::*method)(Ir, Ir) const>
Ir binary(M m, X x) {
  return (m.*method)(x[0], x[1]);
}
template <Ir (*function)(llvm::IRBuilderBase&, Ir)>
Ir special(M m, X x) {
  return m.round(function(m.code, x[0]));
}
template <Intrinsic::ID name>
Ir builtIn(M m, X x) {
  return m.intrinsic(name, x[0]);
}

template <Ir (*function)(M, Ir)>
Ir ofParts(M m, X x) {
  return function(m.parts(), x[0]);
}

Ir zero(M m, X x) { return m.number(x[0], 0); }
Ir one(M m, X x) { return m.number(x[0], 1); }
Ir square(M m, Ir x) { return m.mul(x, x); }
Ir reciprocal(M m, Ir x) { return m.divide(m.number(x, 1), x); }
Ir isPositive(M m, Ir x) { return m.less(m.number(x, 0), x); }
Ir isNegative(M m, Ir x) { return m.less(x, m.number(x, 0)); }
Ir unlessZero(M m, Ir test, Ir value) {
  return m.select(m.equal(test, m.number(test, 0)), m.number(test, 0), value);
}
Ir masked(M m, Ir keep, Ir value) {
  return m.mul(value, Arithmetic{m.code, DType::Bool}.convert(keep, m.dtype));
}
Ir shiftCount(M m, Ir count) {
  return m.minimum(m.maximum(count, m.number(count, 0)), m.number(count, 8 * sizeOf(m.dtype) - 1));
}
Ir bitAnd(M m, X x) { return m.code.CreateAnd(x[0], x[1]); }
Ir bitOr(M m, X x) { return m.code.CreateOr(x[0], x[1]); }
Ir bitNot(M m, X x) { return m.code.CreateNot(x[0]); }

template <Ir (*ofReal)(llvm::IRBuilderBase&, Ir), Ir (*ofComplex)(M, Ir)>
Ir analytic(M m, X x) {
  return m.isComplex() ? ofParts<ofComplex>(m, x) : special<ofReal>(m, x);
}
Ir root(M m, X x) {
  return m.isComplex() ? ofParts<complexSqrt>(m, x) : m.round(m.intrinsic(Intrinsic::sqrt, x[0]));
}
Ir power(M m, X x) {
  return m.isComplex() ? complexPower(m.parts(), x[0], x[1]) : m.round(math::pow(m.code, x[0], x[1]));
}
Ir countOnes(M m, X x) {
  return m.code.CreateTrunc(m.intrinsic(Intrinsic::ctpop, x[0]),
                            m.code.typeOf(DType::UInt8, Code::lanesOf(x[0])));
}
Ir reciprocalRoot(M m, X x) {
  return m.round(reciprocal({m.code, widened(m.dtype)}, m.intrinsic(Intrinsic::sqrt, x[0])));
}
template <Ir (*function)(llvm::IRBuilderBase&, Ir)>
Ir timesFunction(M m, X x) {
  return unlessZero(m, x[0], m.mul(x[0], m.round(function(m.code, x[1]))));
}

/// For float32 and float64, which are all that the op takes.
Ir nextAfter(M m, X x) {
  Code& code = m.code;
  Arithmetic n{code, m.dtype == DType::Float64 ? DType::Int64 : DType::Int32};
  llvm::Type* type = code.typeOf(n.dtype, Code::lanesOf(x[0]));
  Ir from = code.CreateBitCast(x[0], type), to = code.CreateBitCast(x[1], type), unit = n.number(from, 1);
  // The bits of floats with one sign are in the order of their sizes.
  Ir hasSameSign = code.CreateIsNotNeg(code.CreateXor(from, to)),
     grows = code.CreateAnd(hasSameSign, n.less(from, to));
  Ir next = n.add(from, n.select(grows, unit, n.number(from, -1)));
  Ir smallest =
      code.CreateOr(code.CreateAnd(to, llvm::APInt::getSignMask(type->getScalarSizeInBits())), unit);
  next = code.CreateBitCast(n.select(code.CreateIsNull(code.CreateShl(from, 1)), smallest, next),
                            x[0]->getType());
  next = m.select(m.equal(x[0], x[1]), x[1], next);
  return m.select(code.CreateFCmpUNO(x[0], x[1]), m.number(x[0], NAN), next);
}

Ir sign(M m, X x) {
  Ir rest = m.isFloat() ? m.select(m.isNan(x[0]), x[0], zero(m, x)) : zero(m, x);
  return m.select(isPositive(m, x[0]), one(m, x), m.select(isNegative(m, x[0]), m.number(x[0], -1), rest));
}

const Row kRows[] = {
    {"Add", 2, Numbers, binary<&Arithmetic::add>},
    {"AddV2", 2, Numbers, binary<&Arithmetic::add>},
    {"Sub", 2, Numbers, binary<&Arithmetic::sub>},
    {"Mul", 2, Numbers, binary<&Arithmetic::mul>},
    {"RealDiv", 2, Inexact, binary<&Arithmetic::divide>, kDivision},
    {"Div", 2, Numbers, binary<&Arithmetic::divide>, kDivision},
    {"TruncateDiv", 2, Ints, binary<&Arithmetic::divide>, kDivision},
    {"TruncateMod", 2, Ints, binary<&Arithmetic::remainder>, kDivision},
    {"FloorDiv", 2, Reals, binary<&Arithmetic::floorDivide>, kDivision},
    {"FloorMod", 2, Reals, binary<&Arithmetic::floorRemainder>, kDivision},
    {"DivNoNan", 2, Floats, [](M m, X x) { return unlessZero(m, x[1], m.divide(x[0], x[1])); }, kDivision},
    {"MulNoNan", 2, Inexact, [](M m, X x) { return unlessZero(m, x[1], m.mul(x[0], x[1])); }, 2},
    {"Maximum", 2, Reals, binary<&Arithmetic::maximum>, 2},
    {"Minimum", 2, Reals, binary<&Arithmetic::minimum>, 2},
    {"SquaredDifference", 2, Reals, [](M m, X x) { return square(m, m.sub(x[0], x[1])); }, 2},
    {"Pow", 2, Inexact, power, 2 * kFunction},
    {"NextAfter", 2, Floats, nextAfter, 8},
    {"Xdivy", 2, Floats, [](M m, X x) { return unlessZero(m, x[0], m.divide(x[0], x[1])); }, kDivision},
    {"Xlogy", 2, Floats, timesFunction<math::log>, kFunction},
    {"Xlog1py", 2, Floats, timesFunction<math::log1p>, kFunction},
    {"Neg", 1, Numbers, [](M m, X x) { return m.negate(x[0]); }},
    {"Abs", 1, Reals, [](M m, X x) { return m.abs(x[0]); }},
    {"Sign", 1, Reals, sign, 3},
    {"Square", 1, Numbers, [](M m, X x) { return square(m, x[0]); }},
    {"Reciprocal", 1, Inexact, [](M m, X x) { return reciprocal(m, x[0]); }, kDivision},
    {"Sqrt", 1, Inexact, root, kDivision},
    {"Rsqrt", 1, Floats, reciprocalRoot, 2 * kDivision},
    {"Floor", 1, Floats, builtIn<Intrinsic::floor>},
    {"Ceil", 1, Floats, builtIn<Intrinsic::ceil>},
    {"Round", 1, Floats, builtIn<Intrinsic::rint>},
    {"Rint", 1, Floats, builtIn<Intrinsic::rint>},
    {"Exp", 1, Inexact, analytic<math::exp, complexExp>, kFunction},
    {"Expm1", 1, Floats, special<math::expm1>, kFunction},
    {"Log", 1, Inexact, analytic<math::log, complexLog>, kFunction},
    {"Log1p", 1, Floats, special<math::log1p>, kFunction},
    {"Tanh", 1, Inexact, analytic<math::tanh, complexTanh>, kFunction},
    {"Sigmoid", 1, Floats, special<math::sigmoid>, kFunction},
    {"Softplus", 1, Floats, special<math::softplus>, 2 * kFunction},
    {"Erf", 1, Floats, special<math::erf>, kFunction},
    {"Sin", 1, Inexact, analytic<math::sin, complexSin>, kFunction},
    {"Cos", 1, Inexact, analytic<math::cos, complexCos>, kFunction},
    {"Tan", 1, Inexact, analytic<math::tan, complexTan>, 2 * kFunction},
    {"Asin", 1, Floats, special<math::asin>, kFunction},
    {"Acos", 1, Floats, special<math::acos>, kFunction},
    {"Atan", 1, Floats, special<math::atan>, kFunction},
    {"Sinh", 1, Inexact, analytic<math::sinh, complexSinh>, kFunction},
    {"Cosh", 1, Inexact, analytic<math::cosh, complexCosh>, kFunction},
    {"Asinh", 1, Floats, special<math::asinh>, 2 * kFunction},
    {"Acosh", 1, Floats, special<math::acosh>, 2 * kFunction},
    {"Atanh", 1, Floats, special<math::atanh>, 2 * kFunction},
    {"Erfc", 1, Floats, special<math::erfc>, 2 * kFunction},
    {"Erfinv", 1, Floats, special<math::erfinv>, 2 * kFunction},
    {"Ndtri", 1, Floats, special<math::ndtri>, 2 * kFunction},
    {"Lgamma", 1, Floats, special<math::lgamma>, 3 * kFunction},
    {"Digamma", 1, Floats, special<math::digamma>, 3 * kFunction},
    {"Atan2", 2, Floats, [](M m, X x) { return m.round(math::atan2(m.code, x[0], x[1])); }, kFunction},
    {"Relu", 1, Reals, [](M m, X x) { return m.maximum(x[0], zero(m, x)); }},
    {"Relu6", 1, Reals, [](M m, X x) { return m.minimum(m.maximum(x[0], zero(m, x)), m.number(x[0], 6)); },
     2},
    {"Softsign", 1, Floats, [](M m, X x) { return m.divide(x[0], m.add(m.abs(x[0]), one(m, x))); },
     kDivision},
    {"Elu", 1, Floats,
     [](M m, X x) { return m.select(isNegative(m, x[0]), special<math::expm1>(m, x), x[0]); }, kFunction},
    {"Selu", 1, Floats,
     [](M m, X x) {
       Ir below = m.mul(m.number(x[0], kSeluScaleAlpha), special<math::expm1>(m, x));
       return m.select(isNegative(m, x[0]), below, m.mul(m.number(x[0], kSeluScale), x[0]));
     },
     kFunction},

    {"Complex", 2, Floats, [](M m, X x) { return m.code.complex(x[0], x[1]); }, 0, Pair},
    {"Real", 1, Complexes, [](M m, X x) { return m.code.real(x[0]); }, 0, Part},
    {"Imag", 1, Complexes, [](M m, X x) { return m.code.imaginary(x[0]); }, 0, Part},
    {"Conj", 1, Complexes, [](M m, X x) { return m.conjugate(x[0]); }},
    {"ComplexAbs", 1, Complexes, ofParts<complexAbs>, 2 * kDivision, Part},
    {"Angle", 1, Complexes, ofParts<complexAngle>, kFunction, Part},

    {"Less", 2, Reals, binary<&Arithmetic::less>, 1, Bool},
    {"LessEqual", 2, Reals, binary<&Arithmetic::lessEqual>, 1, Bool},
    {"Greater", 2, Reals, [](M m, X x) { return m.less(x[1], x[0]); }, 1, Bool},
    {"GreaterEqual", 2, Reals, [](M m, X x) { return m.lessEqual(x[1], x[0]); }, 1, Bool},
    {"Equal", 2, Any, binary<&Arithmetic::equal>, 1, Bool},
    {"NotEqual", 2, Any, [](M m, X x) { return m.code.CreateNot(m.equal(x[0], x[1])); }, 1, Bool},
    {"IsNan", 1, Floats, [](M m, X x) { return m.isNan(x[0]); }, 1, Bool},
    {"IsInf", 1, Floats, [](M m, X x) { return m.equal(m.abs(x[0]), m.number(x[0], INFINITY)); }, 2, Bool},
    {"IsFinite", 1, Floats, [](M m, X x) { return m.less(m.abs(x[0]), m.number(x[0], INFINITY)); }, 2, Bool},
    {"LogicalAnd", 2, Bools, bitAnd},
    {"LogicalOr", 2, Bools, bitOr},
    {"LogicalNot", 1, Bools, bitNot},
    {"BitwiseAnd", 2, Ints, bitAnd},
    {"BitwiseOr", 2, Ints, bitOr},
    {"BitwiseXor", 2, Ints, [](M m, X x) { return m.code.CreateXor(x[0], x[1]); }},
    {"Invert", 1, Ints, bitNot},
    {"PopulationCount", 1, Ints, countOnes, 2, Byte},
    {"LeftShift", 2, Ints, [](M m, X x) { return m.code.CreateShl(x[0], shiftCount(m, x[1])); }, 2},
    {"RightShift", 2, Ints,
     [](M m, X x) {
       return m.code.CreateBinOp(isSigned(m.dtype) ? llvm::Instruction::AShr : llvm::Instruction::LShr, x[0],
                                 shiftCount(m, x[1]));
     },
     2},
    {"SelectV2", 3, Any, [](M m, X x) { return m.select(x[0], x[1], x[2]); }},

    // Gradients, whose operands do not broadcast.
    {"SigmoidGrad", 2, Floats, [](M m, X x) { return m.mul(m.mul(x[1], x[0]), m.sub(one(m, x), x[0])); }, 3},
    {"TanhGrad", 2, Floats, [](M m, X x) { return m.mul(x[1], m.sub(one(m, x), square(m, x[0]))); }, 2},
    {"SqrtGrad", 2, Floats,
     [](M m, X x) { return unlessZero(m, x[1], m.divide(m.mul(m.number(x[0], 0.5), x[1]), x[0])); },
     kDivision},
    {"RsqrtGrad", 2, Floats,
     [](M m, X x) {
       return unlessZero(m, x[1], m.mul(m.mul(m.number(x[0], -0.5), m.mul(x[1], x[0])), square(m, x[0])));
     },
     4},
    {"ReciprocalGrad", 2, Floats,
     [](M m, X x) { return unlessZero(m, x[1], m.mul(m.negate(x[1]), square(m, x[0]))); }, 3},
    {"ReluGrad", 2, Floats, [](M m, X x) { return masked(m, isPositive(m, x[1]), x[0]); }, 3},
    {"SoftplusGrad", 2, Floats, [](M m, X x) { return m.mul(x[0], m.round(math::sigmoid(m.code, x[1]))); }, kFunction},
};

llvm::SmallVector<Array, 0> operandsOf(Emitter& emitter) {
  return llvm::map_to_vector<0>(emitter.op->getOperands(), [&](mlir::Value value) { return emitter[value]; });
}

void checkSameShapes(Emitter& emitter, llvm::MutableArrayRef<Array> arrays) {
  for (Array& array : arrays) {
    emitter.check(sameDims(emitter.code, arrays[0].dims, array.dims));
    array.dims = arrays[0].dims;
  }
}

bool defineMapped(Emitter& emitter, llvm::ArrayRef<Array> inputs, const Dims& dims, int cost,
                  std::function<Ir(M, X)> formula) {
  mlir::Value result = emitter.op->getResult(0);
  Arithmetic arithmetic{emitter.code, inputs.back().dtype};
  return emitter.define(
      mapped(emitter, dtypeOf(result), dims, inputs,
             isComplex(arithmetic.dtype) || isHalf(arithmetic.dtype) ? 2 * cost : cost,
             [arithmetic, formula = std::move(formula)](X x) { return formula(arithmetic, x); }));
}

/// A recipe runs later or never, so it must not fail. Checks the divisors now, where they are few.
bool checkDivisors(Emitter& emitter, const Array& divisors, const Dims& dims) {
  Code& code = emitter.code;
  if (!code.fitsRegisters(divisors.dtype, divisors.shape()))
    return false;
  Ir allFine = code.getTrue();
  for (int64_t position = 0; position < divisors.size(); ++position)
    allFine = code.both(allFine, code.CreateIsNotNull(code.scalar(divisors, position)));
  // With no numerators nothing is divided. And the lanes past the end of a row would divide by zero.
  if (Array{.dims = dims}.size().value_or(0) == 0 && (!known(allFine) || divisors.size() != 1))
    return false;
  emitter.check(allFine);
  return true;
}

Types typesOf(DType dtype) {
  return isFloating(dtype) ? Floats : isComplex(dtype) ? Complexes : dtype == DType::Bool ? Bools : Ints;
}

bool givesResult(const Row& row, DType operand, DType result) {
  if (row.gives == Pair)
    return isComplex(result) && partOf(result) == operand;
  if (row.gives == Byte)
    return result == DType::UInt8;
  return result == (row.gives == Bool ? DType::Bool : row.gives == Part ? partOf(operand) : operand);
}

bool elementwise(Emitter& emitter) {
  llvm::StringRef name = tfName(emitter.op);
  const Row& row = *llvm::find_if(kRows, [&](const Row& candidate) { return candidate.name == name; });
  auto inputs = operandsOf(emitter);
  if (std::ssize(inputs) != row.operands)
    return false;
  // Python's == and != answer shapes that do not broadcast with a scalar, so that must be settled by now.
  if (!boolAttribute(emitter.op, "incompatible_shape_error", true) && inputs[0].size() != 1 &&
      inputs[1].size() != 1 && !(inputs[0].size() && inputs[1].size()))
    return false;
  DType dtype = inputs.back().dtype;
  if (!(row.types & typesOf(dtype)) || !givesResult(row, dtype, dtypeOf(emitter.op->getResult(0))) ||
      inputs[0].dtype != (row.operands == 3 ? DType::Bool : dtype))
    return false;
  if (name.ends_with("Grad"))
    checkSameShapes(emitter, inputs);
  Dims dims = broadcastDims(emitter, inputs);
  if (isInteger(dtype) && row.cost == kDivision && !checkDivisors(emitter, inputs[1], dims))
    return false;
  // A complex root has branches, so its copies could not be merged as those of a short formula are.
  int cost = isComplex(dtype) && row.formula == root ? kFunction : row.cost;
  return defineMapped(emitter, inputs, dims, cost, row.formula);
}

bool cast(Emitter& emitter) {
  Array input = emitter.in(0);
  DType to = dtypeOf(emitter.op->getResult(0));
  bool saturates = isFloating(input.dtype) && sizeOf(to) < 4;
  if (boolAttribute(emitter.op, "Truncate") || (typesOf(input.dtype) & Inexact && isInteger(to) &&
                                                !saturates && to != DType::Int32 && to != DType::Int64))
    return false;
  return emitter.define(converted(emitter, input, to));
}

/// Between integers of one width, as for the state of a tf.random.Generator, it is a cast.
bool bitcast(Emitter& emitter) {
  DType from = emitter.in(0).dtype, to = dtypeOf(emitter.op->getResult(0));
  return isInteger(from) && isInteger(to) && sizeOf(from) == sizeOf(to) && cast(emitter);
}

bool addN(Emitter& emitter) {
  auto inputs = operandsOf(emitter);
  checkSameShapes(emitter, inputs);
  return defineMapped(emitter, inputs, inputs[0].dims, inputs.size() - 1, [](M m, X x) {
    return std::accumulate(x.begin() + 1, x.end(), x[0], [&](Ir a, Ir b) { return m.add(a, b); });
  });
}

bool biasAdd(Emitter& emitter) {
  Array value = emitter.in(0), bias = emitter.in(1);
  if (value.rank() < 2 || bias.rank() != 1 || stringAttribute(emitter.op, "data_format") == "NCHW")
    return false;
  emitter.check(emitter.code.equal(value.dims.back(), bias.dims[0]));
  bias.dims[0] = known(bias.dims[0]) ? bias.dims[0] : value.dims.back();
  Dims dims = value.dims;
  dims.back() = bias.dims[0];
  return defineMapped(emitter, {value, bias}, dims, 1, binary<&Arithmetic::add>);
}

/// The first operand of Select may be a scalar or choose rows, and the bounds of ClipByValue may be scalars.
/// Nothing else broadcasts.
bool selectOrClip(Emitter& emitter) {
  auto inputs = operandsOf(emitter);
  bool selects = tfName(emitter.op) == "Select";
  if (!selects && isComplex(inputs[0].dtype))
    return false;
  Dims dims = inputs[selects].dims;
  for (auto [position, input] : llvm::enumerate(inputs)) {
    if (input.rank() == 0 && (position == 0) == selects)
      continue;
    if (selects && position == 0 && input.rank() == 1 && dims.size() > 1) {
      emitter.check(emitter.code.equal(input.dims[0], dims[0]));
      llvm::SmallVector<ViewAxis> column(dims.size(), {emitter.code.index(1)});
      column[0] = {dims[0], 0};
      input = view(emitter, input, column);
      continue;
    }
    if (input.rank() != std::ssize(dims))
      return false;
    emitter.check(sameDims(emitter.code, dims, input.dims));
    input.dims = dims;
  }
  return defineMapped(emitter, inputs, dims, 2, [selects](M m, X x) {
    if (selects)
      return m.select(x[0], x[1], x[2]);
    Ir capped = m.select(m.less(x[2], x[0]), x[2], x[0]); // A bound of NaN is no bound.
    return m.select(m.less(capped, x[1]), x[1], capped);
  });
}

bool leakyRelu(Emitter& emitter) {
  Array input = emitter.in(0);
  double alpha = emitter.op->getAttrOfType<mlir::FloatAttr>("alpha").getValueAsDouble();
  return isFloating(input.dtype) && defineMapped(emitter, input, input.dims, 2, [alpha](M m, X x) {
           return m.select(isPositive(m, x[0]), x[0], m.mul(x[0], m.number(x[0], alpha)));
         });
}

} // namespace

void addElementwiseForms(InlineForms& forms) {
  for (const Row& row : kRows)
    forms[row.name] = elementwise;
  forms["Cast"] = cast;
  forms["Bitcast"] = bitcast;
  forms["AddN"] = addN;
  forms["BiasAdd"] = biasAdd;
  forms["Select"] = forms["ClipByValue"] = selectOrClip;
  forms["LeakyRelu"] = leakyRelu;
}

} // namespace tensorspool::native
