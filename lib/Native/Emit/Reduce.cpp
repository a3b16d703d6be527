// Vectors run along the input's innermost axis. If that axis is kept, each lane is one result. If it is
// reduced, the lanes are folded together at the end.
#include "Reduce.h"

#include "Arithmetic.h"

namespace tensorspool::native {

namespace {

/// Up to this many steps, a reduction is straight-line code.
constexpr int64_t kMostUnrolledSteps = 64;
/// Enough independent sums to hide the latency of each.
constexpr int kAccumulators = 4;
/// A recipe dearer than this hides that latency by itself.
constexpr int kCheapRecipe = 12;

/// The best value or the total so far, and for the Arg forms its position.
struct State {
  Ir value, position = nullptr;
};

struct Reducer {
  bool findsPosition() const { return reduction == Reduction::ArgMax || reduction == Reduction::ArgMin; }
  bool seeksLargest() const { return reduction == Reduction::Max || reduction == Reduction::ArgMax; }

  Ir identity() const {
    llvm::Type* type = m.code.typeOf(m.dtype);
    if (reduction == Reduction::Sum || reduction == Reduction::Prod)
      return m.number(llvm::Constant::getNullValue(type), reduction == Reduction::Prod);
    // TensorFlow's ArgMax starts from the lowest finite number.
    if (m.isFloat())
      return llvm::ConstantFP::get(
          type, findsPosition() ? llvm::APFloat::getLargest(type->getFltSemantics(), seeksLargest())
                                : llvm::APFloat::getInf(type->getFltSemantics(), seeksLargest()));
    unsigned bits = type->getIntegerBitWidth();
    llvm::APInt least = isSigned(m.dtype) ? llvm::APInt::getSignedMinValue(bits) : llvm::APInt::getZero(bits);
    return m.code.getInt(seeksLargest() ? least : ~least);
  }

  /// With `inOrder`, `b` comes later in the input than `a`.
  State combine(State a, State b, bool inOrder) const {
    if (reduction == Reduction::Sum || reduction == Reduction::Prod)
      return {reduction == Reduction::Sum ? m.add(a.value, b.value) : m.mul(a.value, b.value)};
    if (!findsPosition())
      return {m.extreme(a.value, b.value, seeksLargest())};
    Ir better = seeksLargest() ? m.less(a.value, b.value) : m.less(b.value, a.value), moves = better;
    if (!inOrder)
      moves = m.code.CreateOr(
          better, m.code.CreateAnd(m.equal(a.value, b.value), m.code.CreateICmpSLT(b.position, a.position)));
    return {m.select(better, b.value, a.value), m.select(moves, b.position, a.position)};
  }

  State lanesAt(State state, int first, int count) const {
    return {m.code.lanesAt(state.value, first, count, identity()),
            state.position ? m.code.lanesAt(state.position, first, count, firstPosition()) : nullptr};
  }
  Ir firstPosition() const { return llvm::Constant::getNullValue(m.code.typeOf(positions)); }

  State foldLanes(State state) const {
    for (int lanes = llvm::PowerOf2Ceil(Code::lanesOf(state.value)) / 2; lanes > 0; lanes /= 2)
      state = combine(lanesAt(state, 0, lanes), lanesAt(state, lanes, lanes), false);
    return state;
  }

  /// Reduces the axes from `kept` on, for the results at `out`. `lanes` is the width along the last axis.
  Ir resultAt(const Index& out, int lanes) const {
    Code& code = m.code;
    int width = std::max(out.lanes, lanes);
    llvm::AllocaInst *value = code.variable(code.typeOf(m.dtype, width)),
                     *position = code.variable(code.typeOf(positions, width));
    auto load = [&] { return State{code.read(value), findsPosition() ? code.read(position) : nullptr}; };
    auto save = [&](State state) {
      code.CreateStore(state.value, value);
      if (findsPosition())
        code.CreateStore(state.position, position);
    };
    save({code.spread(identity(), width), code.spread(firstPosition(), width)});
    Dims reduced(input.dims.begin() + kept, input.dims.end());
    code.forElements(
        reduced, lanes > 1 ? std::ssize(reduced) - 1 : -1, lanes, unrolled, [&](const Index& step) {
          Index at = lanes > 1 ? step : out;
          at.at = out.at;
          at.at.append(step.at);
          at.axis += step.isVector() ? kept : 0;
          State next{code.spread(code.element(input, at), at.lanes)};
          if (findsPosition())
            next.position = code.spread(code.CreateTrunc(step.at[0], code.typeOf(positions)), at.lanes);
          if (findsPosition() && step.isVector())
            next.position = code.CreateAdd(next.position, code.ramp(code.typeOf(positions), at.lanes));
          if (step.active)
            next.value = m.select(code.maskOf(step), next.value, code.spread(identity(), width));
          save(combine(load(), lanesAt(next, 0, width), true));
        });
    State state = lanes > 1 ? foldLanes(load()) : load();
    return findsPosition() ? state.position : state.value;
  }

  Arithmetic m;
  Reduction reduction;
  DType positions;
  Array input; ///< With the kept axes first.
  int kept;
  bool unrolled;
};

/// The axis along which the elements of an array lie next to each other, as far as can be told.
int contiguousAxis(Code& code, const Array& array) {
  if (array.form == Array::Memory)
    for (int axis = array.rank() - 1; axis >= 0; --axis)
      if (known(code.stridesOf(array)[axis]) == 1 && known(array.dims[axis]) != 1)
        return axis;
  return array.innerAxis();
}

} // namespace

Array reduce(Emitter& emitter, Reduction reduction, const Array& from, llvm::ArrayRef<int64_t> axes,
             DType positions) {
  Code& code = emitter.code;
  Reducer reducer{.m = {code, from.dtype}, .reduction = reduction, .positions = positions, .input = from};
  DType dtype = reducer.findsPosition() ? positions : from.dtype;
  int inner = contiguousAxis(code, from), width = code.lanesFor(from.dtype);
  bool acrossLanes = llvm::is_contained(axes, inner);
  int64_t length = inner < 0 ? 1 : known(from.dims[inner]).value_or(INT32_MAX);
  bool scalars = from.size().value_or(INT32_MAX) <= 4 || (length < 4 && from.size());

  Integers order = llvm::filter_to_vector<4>(llvm::seq<int64_t>(from.rank()),
                                             [&](int64_t axis) { return !llvm::is_contained(axes, axis); });
  Dims dims = llvm::map_to_vector<4>(order, [&](int64_t axis) { return from.dims[axis]; });
  reducer.kept = order.size();
  llvm::copy_if(axes, std::back_inserter(order), [&](int64_t axis) { return axis != inner; });
  if (acrossLanes)
    order.push_back(inner);
  int64_t steps = !from.size() ? INT32_MAX
                  : scalars    ? *from.size()
                               : *from.size() / length * llvm::divideCeil(length, width);
  reducer.unrolled = steps <= kMostUnrolledSteps / (1 + from.cost / 4) &&
                     code.fitsRegisters(dtype, Array{.dims = dims}.shape());
  reducer.input = reducer.unrolled ? from : addressable(emitter, from);
  if (reducer.kept == 0 && from.rank() > 1 && !reducer.unrolled && !reducer.findsPosition() &&
      from.isFlat()) {
    Array flat = lazy(from.dtype, {code.product(from.dims)}, reducer.input, 0,
                      [&code, input = reducer.input](Index at) {
                        at.flat = true;
                        return code.element(input, at);
                      });
    return reduce(emitter, reduction, flat, {0});
  }
  reducer.input = permuted(emitter, reducer.input, order);

  int accumulators = from.cost > kCheapRecipe                 ? 1
                     : inner >= 0 && !known(from.dims[inner]) ? 2
                                                              : kAccumulators;
  int wide = length >= width * accumulators ? width * accumulators : width;
  int lanes = !acrossLanes || scalars ? 1 : std::min<int64_t>(length >= 2 * wide ? wide : width, length);
  Array result = lazy(dtype, dims, from, 0, [&](const Index& out) {
    return lanes > 1 ? code.perLane(out, [&](const Index& one) { return reducer.resultAt(one, lanes); })
                     : reducer.resultAt(out, 1);
  });
  if (reducer.unrolled || dims.empty())
    return code.inRegisters(result);
  return emitter.frame.copyOf(result, false, lanes > 1 ? 1 : wide);
}

} // namespace tensorspool::native
