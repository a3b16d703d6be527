// The gradients of max pooling, whose ties XLA breaks otherwise than TensorFlow does. They are spelt out,
// with a gather for each *tap*, which is a place in the window.
#include "Step.h"

using namespace mlir;

namespace tensorspool::xla {
namespace {

/// More taps than these are a loop, which XLA cannot fuse but compiles quickly.
constexpr int64_t kMostUnrolled = 32;

class Pool {
public:
  /// Checks that the second operand has the shape that pooling makes of the first.
  explicit Pool(Step& at) : input(at.pinShape(at.in(0))), b(at.b) {
    bool hasOperands = at.operands.size() > 3;
    Integers sizes = hasOperands ? at.pinned(3) : intsAttribute(at.op, "ksize");
    Integers strides = hasOperands ? at.pinned(4) : intsAttribute(at.op, "strides");
    Integers margins = intsAttribute(at.op, "explicit_paddings");
    margins.resize(2 * sizes.size());
    at.check(std::ssize(sizes) == input.rank() && std::ssize(strides) == input.rank() &&
                 at.in(1).rank() == input.rank(),
             "Sliding window ksize and strides must have an element for each axis of the input");
    for (auto [axis, dim, size, stride] : llvm::enumerate(input.bounds, sizes, strides)) {
      at.check(size > 0 && stride > 0, "Sliding window ksize and strides must be positive");
      bool isSame = stringAttribute(at.op, "padding") == "SAME";
      int64_t starts = isSame ? dim : margins[2 * axis] + dim + margins[2 * axis + 1] - size + 1;
      int64_t count = outputDims.emplace_back(llvm::divideCeilSigned(starts, stride));
      at.check(equal(at.in(1).numbers[axis], count),
               "orig_output does not have the shape of the pooled input");
      axes_.push_back(
          {size, stride,
           isSame ? std::max<int64_t>((count - 1) * stride + size - dim, 0) / 2 : margins[2 * axis]});
    }
  }

  /// Calls `step` for each tap, in TensorFlow's order.
  SmallVector<Value> foldTaps(SmallVector<Value> values, LoopStep step) const {
    int64_t taps = llvm::product_of(llvm::map_range(axes_, std::mem_fn(&Axis::size)));
    if (taps > kMostUnrolled)
      return repeat(b, taps, values, step);
    for (int64_t tap = 0; tap < taps; ++tap)
      values = step(tap, values);
    return values;
  }

  /// For each window, the element of a tensor like the input at that tap, and whether there is one.
  std::pair<Value, Bool> atTap(Value tensor, const Int& tap) const {
    return gatherBy(tensor, tap, outputDims, [&](size_t axis, const Int& shift) {
      Int places = b.iota(outputDims[axis]) * axes_[axis].stride + shift;
      return std::pair(places, places >= 0 && places < input.bounds[axis]);
    });
  }

  /// For each input, the element of a tensor like the output whose window has it at that tap, and whether one
  /// has.
  std::pair<Value, Bool> ofWindow(Value tensor, const Int& tap) const {
    return gatherBy(tensor, tap, input.bounds, [&](size_t axis, const Int& shift) {
      Int start = b.iota(input.bounds[axis]) - shift, window = start / axes_[axis].stride;
      return std::pair(window,
                       window >= 0 && window < outputDims[axis] && equal(window * axes_[axis].stride, start));
    });
  }

  /// Each window's first tap with the greatest input.
  Int winners() const {
    auto compare = [&](const Int& tap, ValueRange best) {
      auto [next, isInside] = atTap(input.data, tap);
      Bool wins = isInside && (Int(&b, best[0]) < 0 || b.test("Less", {best[1], next}));
      return SmallVector<Value>{b.choose(wins, b.valueOf(tap, outputDims), best[0]),
                                b.choose(wins, next, best[1])};
    };
    return {&b, foldTaps({b.valueOf(-1, outputDims), b.blank(outputDims, input.dtype)}, compare)[0]};
  }

  const Item input;
  Dims outputDims;

private:
  struct Axis {
    int64_t size, stride, padding;
  };

  /// `find` gives the places along an axis, and which of them exist, from the tap's distance to the window's
  /// start.
  std::pair<Value, Bool>
  gatherBy(Value tensor, Int tap, ArrayRef<int64_t> dims,
           function_ref<std::pair<Int, Bool>(size_t axis, const Int& shift)> find) const {
    Bool exists = true;
    for (int axis = input.rank() - 1; axis >= 0; --axis) {
      const Axis& along = axes_[axis];
      if (along.size == 1 && along.stride == 1 && dims[axis] == dimsOf(tensor)[axis])
        continue;
      Int outer = tap / along.size;
      auto [places, isInside] = find(axis, tap - outer * along.size - along.padding);
      tensor = b.take(tensor, axis, places, {dims[axis]});
      exists = exists && widened(isInside, input.rank() - 1 - axis);
      tap = outer;
    }
    return {tensor, exists};
  }

  Builder& b;
  SmallVector<Axis> axes_;
};

/// In three dimensions, every input that is close to a window's greatest gets its gradient.
Outcome gradient(Step& at) {
  Builder& b = at.b;
  Pool pool(at);
  Item slopes = at.pinShape(at.in(2));
  at.check(slopes.bounds == pool.outputDims, "grad does not have the shape of orig_output");
  bool isShared = is(at.op, Op::MaxPool3DGrad);
  Value decider = isShared ? b.fit(at.in(1).data, pool.outputDims) : pool.winners().value;
  auto add = [&](const Int& tap, ValueRange total) {
    auto [theirs, exists] = pool.ofWindow(decider, tap);
    Bool wins = isShared ? b.test("Less", {b.apply("Abs", b.apply("Sub", {pool.input.data, theirs})),
                                           b.number(1e-5, pool.input.dtype)})
                         : equal(Int(&b, theirs), tap);
    Value share = b.choose(exists && wins, pool.ofWindow(slopes.data, tap).first, b.number(0, slopes.dtype));
    return SmallVector<Value>{b.add(total[0], share)};
  };
  return give(Item::tensor(pool.foldTaps({b.blank(pool.input.bounds, slopes.dtype)}, add)[0]));
}

Outcome gradientOfGradient(Step& at) {
  Pool pool(at);
  Item slopes = at.pinShape(at.in(2));
  at.check(slopes.bounds == pool.input.bounds, "grad does not have the shape of orig_input");
  Int winners = pool.winners();
  auto pick = [&](const Int& tap, ValueRange picked) {
    return SmallVector<Value>{
        at.b.choose(equal(winners, tap), pool.atTap(slopes.data, tap).first, picked[0])};
  };
  return give(Item::tensor(pool.foldTaps({at.b.blank(pool.outputDims, slopes.dtype)}, pick)[0]));
}

} // namespace

void addPoolingRules(Rules& rules) {
  rules["MaxPoolGrad"] = rules["MaxPoolGradV2"] = rules["MaxPool3DGrad"] = gradient;
  rules["MaxPoolGradGrad"] = rules["MaxPoolGradGradV2"] = rules["MaxPool3DGradGrad"] = gradientOfGradient;
}

} // namespace tensorspool::xla
