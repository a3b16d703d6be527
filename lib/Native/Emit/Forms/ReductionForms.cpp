// Reductions and scans, which compute their input's recipe as they go.
#include "Arithmetic.h"
#include "Reduce.h"
#include "tensorspool/Native/VectorMath.h"

#include <llvm/Support/SaveAndRestore.h>

namespace tensorspool::native {

namespace {

using X = llvm::ArrayRef<Ir>;

constexpr int kRowsAtOnce = 4;
/// A softmax of larger matrices is left to its kernel, which finishes each row while that is in the cache.
constexpr int64_t kLargestSoftmax = 1 << 17;

/// In order. Nothing unless they are constant, in range and distinct.
std::optional<Integers> axesIn(Emitter& emitter, int rank) {
  std::optional<Integers> axes = emitter.constantIn(1);
  if (!axes || emitter.in(1).rank() > 1)
    return std::nullopt;
  for (int64_t& axis : *axes)
    axis = normalAxis(axis, rank).value_or(-1);
  llvm::sort(*axes);
  return axes->empty() || axes->front() < 0 || llvm::adjacent_find(*axes) != axes->end() ? std::nullopt
                                                                                         : axes;
}

Array keepingDims(Emitter& emitter, const Array& reduced, Dims dims, llvm::ArrayRef<int64_t> axes) {
  for (int64_t axis : axes)
    dims[axis] = emitter.code.index(1);
  return reshaped(emitter, reduced, dims);
}

/// A later op of that name which reduces the same value over the same axes.
mlir::Operation* siblingOf(Emitter& emitter, llvm::StringRef name) {
  mlir::Operation* op = emitter.op;
  // The two together look for NaN in a way that only one thread can.
  if (emitter.code.isTogether())
    return nullptr;
  for (mlir::Operation* other : op->getOperand(0).getUsers())
    if (tfName(other) == name && other->getBlock() == op->getBlock() && op->isBeforeInBlock(other) &&
        llvm::equal(other->getOperands(), op->getOperands()) && !emitter.isDefined(other->getResult(0)))
      return other;
  return nullptr;
}

bool argExtreme(Emitter& emitter, mlir::Operation* valueOp);

bool reduction(Emitter& emitter) {
  Code& code = emitter.code;
  llvm::StringRef name = tfName(emitter.op);
  Array input = emitter.in(0);
  std::optional<Integers> axes = axesIn(emitter, input.rank());
  if (!axes || (name == "Mean" && isInteger(input.dtype)) || input.size() == 0)
    return false;
  if (mlir::Operation* finder =
          name == "Max" || name == "Min" ? siblingOf(emitter, ("Arg" + name).str()) : nullptr) {
    llvm::SaveAndRestore valueOp(emitter.op, finder);
    if (argExtreme(emitter, valueOp.get()))
      return true;
  }
  Reduction kind = name == "Max" || name == "Any"   ? Reduction::Max
                   : name == "Min" || name == "All" ? Reduction::Min
                   : name == "Prod"                 ? Reduction::Prod
                                                    : Reduction::Sum;
  if (isComplex(input.dtype) && kind != Reduction::Sum && kind != Reduction::Prod)
    return false;
  Array result =
      reduce(emitter, kind, name == "Mean" ? converted(emitter, input, widened(input.dtype)) : input, *axes);
  if (boolAttribute(emitter.op, "keep_dims"))
    result = keepingDims(emitter, result, input.dims, *axes);
  if (name != "Mean")
    return emitter.define(result);
  Ir count = code.CreateSIToFP(
      code.product(llvm::map_to_vector(*axes, [&](int64_t axis) { return input.dims[axis]; })),
      code.typeOf(partOf(result.dtype)));
  return emitter.define(
      mapped(emitter, input.dtype, result.dims, result, 4, [&code, count, dtype = input.dtype](X sum) {
        return code.eachPart(sum, [&](X x) {
          return code.rounded(code.CreateFDiv(x[0], code.spread(count, Code::lanesOf(x[0]))), dtype);
        });
      }));
}

/// Also defines the result of `valueOp`, a Max or Min of the same, if there is one.
bool argExtreme(Emitter& emitter, mlir::Operation* valueOp) {
  Code& code = emitter.code;
  Array input = emitter.in(0);
  DType dtype = dtypeOf(emitter.op->getResult(0));
  std::optional<Integers> axes = axesIn(emitter, input.rank());
  if (!axes || emitter.in(1).rank() != 0 || input.size() == 0 || sizeOf(dtype) < 4 || input.rank() > 7 ||
      isComplex(input.dtype))
    return false;
  Ir length = input.dims[axes->front()];
  emitter.check(code.CreateICmpSGT(length, code.index(0)));
  DType positions = known(length).value_or(INT64_MAX) < INT32_MAX ? DType::Int32 : dtype;
  Dims kept = input.dims;
  kept.erase(kept.begin() + axes->front());
  Array extremes = valueOp ? emitter.frame.allocate(input.dtype, kept) : Array();
  Array result = reduce(emitter, tfName(emitter.op) == "ArgMax" ? Reduction::ArgMax : Reduction::ArgMin,
                        input, *axes, positions, valueOp ? &extremes : nullptr);
  if (valueOp) {
    llvm::SaveAndRestore asValueOp(emitter.op, valueOp);
    emitter.define(boolAttribute(valueOp, "keep_dims") ? keepingDims(emitter, extremes, input.dims, *axes)
                                                       : extremes);
  }
  return emitter.define(converted(emitter, result, dtype));
}

bool softmax(Emitter& emitter) {
  Code& code = emitter.code;
  Array input = emitter.in(0);
  if (input.rank() < 1 || !isFloating(input.dtype) || input.size() == 0)
    return false;
  if (!code.isScalar && input.dtype == DType::Float32 && input.rank() > 2 &&
      elementCount(input.shape().from(input.rank() - 2)) > kLargestSoftmax)
    return false;
  auto computed = [&](const Array& array) {
    return code.fitsRegisters(array.dtype, array.shape()) ? code.inRegisters(array)
                                                          : reusable(emitter, array);
  };
  auto perRow = [&](Reduction kind, const Array& array) {
    int64_t last = input.rank() - 1;
    return keepingDims(emitter, reduce(emitter, kind, array, last), input.dims, last);
  };
  auto apply = [&](llvm::ArrayRef<Array> inputs, int cost, Formula formula) {
    return mapped(emitter, input.dtype, inputs[0].dims, inputs, cost, std::move(formula));
  };
  auto subtract = [&code](X x) { return code.CreateFSub(x[0], x[1]); };
  DType dtype = input.dtype;
  input = computed(converted(emitter, input, widened(dtype)));
  Array shifted = apply({input, perRow(Reduction::Max, input)}, 1, subtract);
  Array powers = apply(shifted, 16, [&code](X x) { return math::exp(code, x[0]); });
  if (tfName(emitter.op) == "LogSoftmax") {
    Array logs =
        computed(apply(perRow(Reduction::Sum, powers), 16, [&code](X x) { return math::log(code, x[0]); }));
    return emitter.define(converted(emitter, apply({shifted, logs}, 1, subtract), dtype));
  }
  powers = computed(powers);
  Array shares = computed(apply(perRow(Reduction::Sum, powers), 4, [&code](X x) {
    return code.CreateFDiv(llvm::ConstantFP::get(x[0]->getType(), 1), x[0]);
  }));
  return emitter.define(converted(
      emitter, apply({powers, shares}, 1, [&code](X x) { return code.CreateFMul(x[0], x[1]); }), dtype));
}

/// The running sums of a vector's lanes. At each level, the upper half of a block adds the total of the
/// lower.
Ir runningSums(const Arithmetic& m, Ir terms) {
  int lanes = Code::lanesOf(terms);
  for (int half = 1; half < lanes; half *= 2) {
    auto picks = llvm::map_to_vector(
        llvm::seq(lanes), [&](int lane) { return lane & half ? (lane & -half) - 1 : lanes + lane; });
    terms = m.add(terms, m.code.CreateShuffleVector(terms, m.number(terms, 0), picks));
  }
  return terms;
}

/// Cumsum of integers along the innermost axis, a vector at a time. Floats would be rounded in another order.
void sumAlongRows(Code& code, const Array& input, int axis, bool exclusive, const Array& result) {
  Arithmetic m{code, input.dtype};
  int width = code.lanesFor(input.dtype);
  Dims others = input.dims;
  others[axis] = code.index(1);
  code.forElements(others, -1, 1, false, [&](const Index& row) {
    llvm::AllocaInst* total = code.variable(code.typeOf(input.dtype, width));
    code.CreateStore(llvm::Constant::getNullValue(total->getAllocatedType()), total);
    code.forElements({input.dims[axis]}, 0, width, false, [&](Index at) {
      Ir position = std::exchange(at.at, row.at)[0], zero = code.zero(m.dtype);
      at.at[axis] = position;
      at.axis = at.isVector() ? axis : -1;
      Ir terms = code.lanesAt(code.spread(code.element(input, at), at.lanes), 0, width, zero);
      Ir sums = runningSums(m, terms), before = code.read(total);
      code.CreateStore(
          m.add(before, code.CreateShuffleVector(sums, llvm::SmallVector<int>(width, width - 1))), total);
      if (exclusive)
        sums = code.CreateShuffleVector(m.number(sums, 0), sums,
                                        llvm::to_vector(llvm::seq(width - 1, 2 * width - 1)));
      code.store(result, at, code.lanesAt(m.add(before, sums), 0, at.lanes));
    });
  });
}

bool scan(Emitter& emitter) {
  Code& code = emitter.code;
  Array input = emitter.in(0);
  std::optional<Integers> axes = axesIn(emitter, input.rank());
  if (!axes || emitter.in(1).rank() != 0)
    return false;
  int axis = axes->front(), inner = input.innerAxis();
  bool sums = tfName(emitter.op) == "Cumsum", exclusive = boolAttribute(emitter.op, "exclusive");
  bool inVectors = inner == axis && sums && isInteger(input.dtype) && !boolAttribute(emitter.op, "reverse") &&
                   known(input.dims[axis]).value_or(8) >= 8 && !code.team;
  // Any other scan along the innermost axis goes one element at a time, which a long recipe should not.
  input =
      inner == axis && !inVectors && input.cost > 4 ? reusable(emitter, input) : addressable(emitter, input);
  Array result = emitter.frame.allocate(input.dtype, input.dims, emitter.needsSlot());
  if (inVectors) {
    sumAlongRows(code, input, axis, exclusive, result);
    return emitter.define(result);
  }
  Arithmetic m{code, input.dtype};
  Dims others = input.dims;
  others[axis] = code.index(1);
  auto scanLine = [&](Index at) {
    llvm::AllocaInst* total = code.variable(code.typeOf(input.dtype, at.lanes));
    code.CreateStore(m.number(llvm::Constant::getNullValue(total->getAllocatedType()), !sums), total);
    code.forEach(input.dims[axis], false, [&](Ir step) {
      at.at[axis] = boolAttribute(emitter.op, "reverse")
                        ? code.sub(input.dims[axis], code.add(step, code.index(1)))
                        : step;
      Ir term = code.spread(code.element(input, at), at.lanes), before = code.read(total);
      Ir after = sums ? m.add(before, term) : m.mul(before, term);
      code.CreateStore(after, total);
      code.store(result, at, exclusive ? before : after);
    });
  };
  // Several rows at a time hide the latency of each step.
  int lanes = inner == axis ? kRowsAtOnce : code.lanesFor(input.dtype);
  if (code.team)
    code.forEachElement(others, scanLine);
  else
    code.forElements(others, Array{.dims = others}.innerAxis(), lanes, false, scanLine);
  return emitter.define(result);
}

bool biasAddGrad(Emitter& emitter) {
  Array input = emitter.in(0);
  if (input.rank() < 2 || input.size() == 0 || stringAttribute(emitter.op, "data_format") == "NCHW")
    return false;
  return emitter.define(
      reduce(emitter, Reduction::Sum, input, llvm::to_vector(llvm::seq<int64_t>(input.rank() - 1))));
}

} // namespace

void addReductionForms(InlineForms& forms) {
  for (const char* name : {"Sum", "Mean", "Prod", "Max", "Min", "All", "Any"})
    forms[name] = reduction;
  forms["ArgMax"] = forms["ArgMin"] = [](Emitter& emitter) {
    return argExtreme(emitter, siblingOf(emitter, tfName(emitter.op).drop_front(3)));
  };
  forms["Softmax"] = forms["LogSoftmax"] = softmax;
  forms["Cumsum"] = forms["Cumprod"] = scan;
  forms["BiasAddGrad"] = biasAddGrad;
}

} // namespace tensorspool::native
