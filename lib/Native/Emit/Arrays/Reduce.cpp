// Vectors run along the input's innermost axis. If that axis is kept, each lane is one result. If it is
// reduced, the lanes are folded together at the end.
#include "Reduce.h"

#include "Arithmetic.h"
#include "tensorspool/Dialect/Spool/ParallelOps.h"

#include <llvm/Support/SaveAndRestore.h>

namespace tensorspool::native {

namespace {

/// Up to this many steps, a reduction is straight-line code.
constexpr int64_t kMostUnrolledSteps = 64;
/// Enough independent sums to hide the latency of each.
constexpr int kAccumulators = 4;
/// A recipe dearer than this hides that latency by itself.
constexpr int kCheapRecipe = 12;
/// A running sum of floats takes this many terms before it moves to a total.
constexpr int64_t kBlockTerms = 256;

/// The best value or the total so far, and for ArgMax and ArgMin its position.
struct State {
  Ir value, position = nullptr;
  /// ArgMax and ArgMin pass over NaN. A sum of all that they have met is the cheapest sign that there may be
  /// one.
  Ir sum = nullptr;
};

struct Reducer {
  bool findsPosition() const { return reduction == Reduction::ArgMax || reduction == Reduction::ArgMin; }
  bool watchesNans() const { return extremes && m.isFloat(); }
  bool seeksLargest() const { return reduction == Reduction::Max || reduction == Reduction::ArgMax; }

  Ir identity() const {
    llvm::Type* type = m.code.typeOf(m.dtype);
    if (reduction == Reduction::Sum || reduction == Reduction::Prod)
      return m.number(llvm::Constant::getNullValue(type), reduction == Reduction::Prod);
    if (m.isFloat())
      return llvm::ConstantFP::getInfinity(type, seeksLargest());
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
    return {m.select(better, b.value, a.value), m.select(moves, b.position, a.position),
            watchesNans() ? m.code.CreateFAdd(a.sum, b.sum) : a.sum};
  }

  State lanesAt(State state, int first, int count) const {
    return {m.code.lanesAt(state.value, first, count, identity()),
            state.position ? m.code.lanesAt(state.position, first, count, firstPosition()) : nullptr,
            state.sum ? m.code.lanesAt(state.sum, first, count, zero()) : nullptr};
  }
  Ir firstPosition() const { return m.code.zero(positions); }

  Ir zero() const { return m.code.zero(m.dtype); }

  /// What the results at `out` are, given their final state.
  Ir finish(State state, const Index& out) const {
    if (!findsPosition())
      return state.value;
    Ir extreme = state.value;
    if (m.isFloat()) {
      // TensorFlow starts from the last finite number, so nothing up to that moves the position from 0.
      const llvm::fltSemantics& format = m.dtype == DType::Float16 ? llvm::APFloat::IEEEhalf()
                                         : m.dtype == DType::BFloat16
                                             ? llvm::APFloat::BFloat()
                                             : extreme->getType()->getScalarType()->getFltSemantics();
      Ir last = m.number(extreme, llvm::APFloat::getLargest(format, seeksLargest()).convertToDouble());
      state.position = m.select(seeksLargest() ? m.less(last, extreme) : m.less(extreme, last),
                                state.position, m.number(state.position, 0));
    }
    if (watchesNans()) {
      Ir nans = m.isNan(state.sum);
      m.code.rarelyWhen(Code::lanesOf(nans) > 1 ? m.code.CreateOrReduce(nans) : nans,
                        [&] { m.code.CreateStore(m.code.getInt8(1), mayHaveNans); });
    }
    if (extremes)
      m.code.store(*extremes, out, extreme);
    return state.position;
  }

  State foldLanes(State state) const {
    for (int lanes = llvm::PowerOf2Ceil(Code::lanesOf(state.value)) / 2; lanes > 0; lanes /= 2)
      state = combine(lanesAt(state, 0, lanes), lanesAt(state, lanes, lanes), false);
    return state;
  }

  /// A State in variables, no wider than a register. LLVM handles the masks of wider vectors badly.
  struct Accumulator {
    int first, lanes;
    llvm::AllocaInst *value, *position, *sum;
    llvm::AllocaInst* total; ///< Of the earlier blocks of a long sum.
  };
  State load(const Accumulator& from) const {
    Ir value = m.code.read(from.value);
    return findsPosition() ? State{value, m.code.read(from.position), m.code.read(from.sum)} : State{value};
  }
  void save(State state, const Accumulator& to) const {
    m.code.CreateStore(state.value, to.value);
    if (findsPosition()) {
      m.code.CreateStore(state.position, to.position);
      m.code.CreateStore(state.sum, to.sum);
    }
  }

  /// The lanes [first, first + count) of the input at `at`.
  Ir read(Index at, int first, int count) const {
    Code& code = m.code;
    Ir skipped = code.index(first);
    if (at.active && first > 0) {
      // A part that lies wholly past the end reads the first element again.
      Ir exists = code.CreateICmpSGT(at.active, skipped);
      at.active = code.choose(exists, code.sub(at.active, skipped), code.index(1));
      skipped = code.choose(exists, skipped, code.index(0));
    }
    if (at.isVector())
      at.at[at.axis] = code.add(at.at[at.axis], skipped);
    at.lanes = count;
    return code.spread(code.element(input, count == 1 ? at.scalar() : at), count);
  }

  void accumulate(const Accumulator& into, const Index& at, const Index& step) const {
    Code& code = m.code;
    int count = std::min(into.lanes, at.lanes - into.first);
    State next{read(at, into.first, count)};
    if (findsPosition())
      next.position = code.spread(code.CreateTrunc(step.at[0], code.typeOf(positions)), count);
    if (findsPosition() && step.isVector())
      next.position = code.CreateAdd(
          next.position, code.lanesAt(code.ramp(code.typeOf(positions), at.lanes), into.first, count));
    if (step.active)
      next.value =
          m.select(code.maskOf({.lanes = count, .active = code.sub(step.active, code.index(into.first))}),
                   next.value, code.spread(identity(), count));
    if (findsPosition())
      next.sum = next.value;
    save(combine(load(into), lanesAt(next, 0, into.lanes), true), into);
  }

  llvm::SmallVector<Accumulator> accumulatorsFor(int width) const {
    Code& code = m.code;
    llvm::SmallVector<Accumulator> parts;
    for (int first = 0; first < width; first += parts.back().lanes) {
      int count = std::min(width - first, code.lanesFor(m.dtype));
      State start{code.spread(identity(), count), code.spread(firstPosition(), count),
                  code.spread(zero(), count)};
      parts.push_back({first, count, code.variable(start.value->getType()),
                       code.variable(start.position->getType()), code.variable(start.sum->getType()),
                       code.variable(start.value->getType())});
      code.CreateStore(start.value, parts.back().total);
      save(start, parts.back());
    }
    return parts;
  }

  /// Moves a block's sum to the total. What that addition rounds away starts the next block.
  void endBlock(const Accumulator& part) const {
    Ir block = m.code.read(part.value), before = m.code.read(part.total), after = m.add(before, block);
    Ir taken = m.sub(after, before), lost = m.add(m.sub(before, m.sub(after, taken)), m.sub(block, taken));
    m.code.CreateStore(after, part.total);
    m.code.CreateStore(m.select(m.isNan(lost), m.number(lost, 0), lost), part.value);
  }

  /// Calls `body`, which adds to the parts, for steps of `lanes` along the last of `dims`. A long sum goes in
  /// blocks, so that its error does not grow with its length.
  void forSteps(const Dims& dims, int lanes, llvm::ArrayRef<Accumulator> parts,
                llvm::function_ref<void(const Index&)> body) const {
    Code& code = m.code;
    int axis = lanes > 1 ? std::ssize(dims) - 1 : -1;
    if (reduction != Reduction::Sum || !m.isInexact() ||
        Array{.dims = dims}.size().value_or(INT64_MAX) <= kBlockTerms * lanes)
      return code.forElements(dims, axis, lanes, unrolled, body);
    llvm::AllocaInst* left = code.variable(code.getInt64Ty());
    code.CreateStore(code.index(kBlockTerms), left);
    code.forElements(dims, axis, lanes, false, [&](const Index& step) {
      body(step);
      code.CreateStore(code.sub(code.read(left), code.index(1)), left);
      code.rarelyWhen(code.CreateIsNull(code.read(left)), [&] {
        code.CreateStore(code.index(kBlockTerms), left);
        for (const Accumulator& part : parts)
          endBlock(part);
      });
    });
    for (const Accumulator& part : parts)
      code.CreateStore(m.add(code.read(part.total), code.read(part.value)), part.value);
  }

  /// Reduces the axes from `kept` on, for the results at `out`. `lanes` is the width along the last axis.
  Ir resultAt(const Index& out, int lanes) const {
    Code& code = m.code;
    llvm::SmallVector<Accumulator> parts = accumulatorsFor(std::max(out.lanes, lanes));
    auto takeStep = [&](llvm::ArrayRef<Accumulator> into, const Index& step) {
      Index at = lanes > 1 ? step : out;
      at.at = out.at;
      at.at.append(step.at);
      at.axis += step.isVector() ? kept : 0;
      for (const Accumulator& part : into)
        if (part.first < at.lanes)
          accumulate(part, at, step);
    };
    Dims reduced(input.dims.begin() + kept, input.dims.end());
    int last = std::ssize(reduced) - 1;
    // Where the results are too few to keep the CPU busy, neighbouring steps take turns in several sets.
    int turns = accumulators / parts.size();
    if (lanes == 1 && !unrolled && !findsPosition() && turns > 1 && last >= 0 &&
        known(reduced[last]) >= 4 * turns) {
      llvm::SmallVector<llvm::SmallVector<Accumulator>> sets{parts};
      llvm::SmallVector<Accumulator> all = parts;
      while (std::ssize(sets) < turns)
        all.append(sets.emplace_back(accumulatorsFor(out.lanes)));
      forSteps(reduced, turns, all, [&](const Index& steps) {
        for (int turn = 0; turn < steps.lanes; ++turn) {
          Index step = steps.scalar();
          step.at[last] = code.add(step.at[last], code.index(turn));
          takeStep(sets[turn], step);
        }
      });
      for (int set = turns - 1; set > 0; --set)
        for (auto [into, from] : llvm::zip(sets[set - (set & -set)], sets[set]))
          save(combine(load(into), load(from), false), into);
    } else {
      forSteps(reduced, lanes, parts, [&](const Index& step) { takeStep(parts, step); });
    }
    State all = load(parts[0]);
    if (lanes > 1) {
      for (const Accumulator& part : llvm::drop_begin(parts))
        all = combine(all, lanesAt(load(part), 0, parts[0].lanes), false);
      return finish(foldLanes(all), out);
    }
    if (parts.size() == 1)
      return finish(all, out);
    auto states = llvm::map_to_vector(
        parts, [&](const Accumulator& part) { return lanesAt(load(part), 0, parts[0].lanes); });
    for (Ir State::* field : {&State::value, &State::position, &State::sum})
      if (all.*field)
        all.*field = code.lanesAt(
            code.concatenate(llvm::map_to_vector(states, [&](State state) { return state.*field; })), 0,
            out.lanes);
    return finish(all, out);
  }

  /// The same, with the terms shared out among a team of threads.
  Ir resultOfTeam(const Index& out) const {
    Code& code = m.code;
    Accumulator own = accumulatorsFor(1).front();
    auto valuesOf = [](State state) {
      return state.position ? Team::Values{state.value, state.position} : Team::Values{state.value};
    };
    auto stateOf = [](const Team::Values& values) {
      return State{values[0], values.size() > 1 ? values[1] : nullptr};
    };
    Team::Values neutral{identity()};
    if (findsPosition())
      neutral.push_back(firstPosition());
    code.shareElements(Dims(input.dims.begin() + kept, input.dims.end()), [&](const Index& step) {
      Index at = out;
      at.at.append(step.at);
      accumulate(own, at, step);
    });
    auto join = [&](const Team::Values& a, const Team::Values& b) {
      return valuesOf(combine(stateOf(a), stateOf(b), false));
    };
    return finish(stateOf(code.team->combine(code, valuesOf(load(own)), neutral, join)), out);
  }

  Arithmetic m;
  Reduction reduction;
  DType positions;
  const Array* extremes;
  Array input; ///< With the kept axes first.
  int kept;
  bool unrolled;
  int accumulators;
  llvm::AllocaInst* mayHaveNans;
};

/// The axis along which the elements of an array lie next to each other, as far as can be told.
int contiguousAxis(Code& code, const Array& array) {
  if (array.kind == Array::Memory)
    for (int axis = array.rank() - 1; axis >= 0; --axis)
      if (known(code.stridesOf(array)[axis]) == 1 && known(array.dims[axis]) != 1)
        return axis;
  return array.innerAxis();
}

/// How many interleaved parts of a long axis the grid first reduces, where the results alone are too
/// few for it, or where neighbouring threads would otherwise read far apart.
int64_t partsForGrid(Code& code, const Array& input, llvm::ArrayRef<int64_t> axes) {
  constexpr int64_t kInOneSector = 8;
  if (!code.isTogether() || !code.team->isWholeGrid() || axes.size() != 1 ||
      input.rank() == runtime::kMaxRank)
    return 1;
  Dims kept = input.dims;
  kept.erase(kept.begin() + axes[0]);
  int64_t results = Array{.dims = kept}.size().value_or(INT64_MAX),
          length = known(input.dims[axes[0]]).value_or(INT32_MAX);
  if (results == 0 || code.fitsRegisters(input.dtype, {results}))
    return 1;
  if (results <= 2048 && length >= 512)
    return std::min({16384 / results, length / 16, int64_t{256}});
  return axes[0] == input.innerAxis() && length > 256 ? kInOneSector : 1;
}

/// With the axis as two, of which the second has that many parts. The last are filled up with `neutral`.
Array inParts(Code& code, const Array& input, int axis, int64_t parts, Ir neutral) {
  Dims dims = input.dims;
  Ir length = dims[axis];
  dims[axis] = code.index(parts);
  dims.insert(dims.begin() + axis,
              code.CreateUDiv(code.add(length, code.index(parts - 1)), code.index(parts)));
  return lazy(input.dtype, dims, input, 2, [&code, input, axis, parts, length, neutral](Index at) {
    Ir position = code.add(code.mul(at.at[axis], code.index(parts)), at.at[axis + 1]);
    Ir exists = code.CreateICmpSLT(position, length);
    at.at.erase(at.at.begin() + axis);
    at.at[axis] = code.CreateSelect(exists, position, code.index(0));
    return code.blend(exists, code.element(input, at), neutral);
  });
}

} // namespace

Array reduce(Emitter& emitter, Reduction reduction, const Array& from, llvm::ArrayRef<int64_t> axes,
             DType positions, const Array* extremes) {
  Code& code = emitter.code;
  if (isHalf(from.dtype) && (reduction == Reduction::Sum || reduction == Reduction::Prod))
    return converted(emitter, reduce(emitter, reduction, converted(emitter, from, DType::Float32), axes),
                     from.dtype);
  int inner = contiguousAxis(code, from);
  int64_t length = inner < 0 ? 1 : known(from.dims[inner]).value_or(INT32_MAX);
  // A tile adds in the order that the whole batch would have, so that the sum has the same bits.
  bool isInOrder = emitter.op->hasAttr(spool::kInOrder), acrossLanes = llvm::is_contained(axes, inner);
  bool addsInVectors = (reduction == Reduction::Sum || reduction == Reduction::Prod) &&
                       !isInteger(from.dtype) && acrossLanes && !isInOrder && length >= 4 &&
                       length < INT32_MAX;
  llvm::SaveAndRestore isScalar(code.isScalar, code.isScalar && (code.team || !addsInVectors));
  Reducer reducer{.m = {code, from.dtype},
                  .reduction = reduction,
                  .positions = positions,
                  .extremes = extremes,
                  .input = from};
  if (int64_t parts = reducer.findsPosition() ? 1 : partsForGrid(code, from, axes); parts > 1)
    return reduce(emitter, reduction,
                  reduce(emitter, reduction, inParts(code, from, axes[0], parts, reducer.identity()), axes),
                  axes);
  DType dtype = reducer.findsPosition() ? positions : from.dtype;
  int width = code.lanesFor(from.dtype);
  bool scalars = from.size().value_or(INT32_MAX) < 4 || (length < 4 && (from.size() || acrossLanes)) ||
                 (isInOrder && acrossLanes) || (from.size() == 4 && from.rank() < 2);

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
  reducer.unrolled = steps <= kMostUnrolledSteps * (isScalar.get() ? 8 : 1) / (1 + from.cost / 4) &&
                     code.fitsRegisters(dtype, Array{.dims = dims}.shape());
  bool isOfTeam = code.isTogether() && !code.fitsRegisters(from.dtype, from.shape()) &&
                  code.fitsRegisters(dtype, Array{.dims = dims}.shape());
  reducer.unrolled &= !isOfTeam;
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

  if (isOfTeam)
    return code.inRegisters(
        lazy(dtype, dims, from, 0, [&](const Index& out) { return reducer.resultOfTeam(out); }));

  int accumulators = from.cost > kCheapRecipe                                        ? 1
                     : inner >= 0 && !known(from.dims[inner])                        ? 2
                     : reduction == Reduction::Sum && from.cost <= 1 && !acrossLanes ? 2 * kAccumulators
                     : extremes && acrossLanes                                       ? 2
                                                                                     : kAccumulators;
  if (isComplex(from.dtype))
    accumulators = std::min(accumulators, 2);
  if (code.isScalar || isInOrder)
    accumulators = 1;
  reducer.accumulators = accumulators;
  int wide = length >= width * accumulators ? width * accumulators
             : acrossLanes                  ? width
                                            : llvm::alignTo(std::max<int64_t>(length, 1), width);
  int lanes = !acrossLanes || scalars ? 1 : std::min<int64_t>(length >= 2 * wide ? wide : width, length);
  Array result = lazy(dtype, dims, from, 0, [&](const Index& out) {
    return lanes > 1 ? code.perLane(out, [&](const Index& one) { return reducer.resultAt(one, lanes); })
                     : reducer.resultAt(out, 1);
  });
  if (reducer.watchesNans())
    code.CreateStore(code.getInt8(0), reducer.mayHaveNans = code.variable(code.getInt8Ty()));
  result = reducer.unrolled || dims.empty() ? code.inRegisters(result)
                                            : emitter.frame.copyOf(result, false, lanes > 1 ? 1 : wide);
  if (reducer.watchesNans())
    code.rarelyWhen(code.CreateIsNotNull(code.read(reducer.mayHaveNans)), [&] {
      code.copy(reduce(emitter, reducer.seeksLargest() ? Reduction::Max : Reduction::Min, from, axes),
                *extremes);
    });
  return result;
}

} // namespace tensorspool::native
