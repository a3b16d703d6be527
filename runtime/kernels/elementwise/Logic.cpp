// Comparisons, choices, and logic on booleans and bits.
#include "Elementwise.h"

namespace tensorspool::runtime {
namespace {

constexpr TypeSet kComparable = kWideNumbers | kBool;

template <bool Equal>
void compareStrings(void* result, const void* const* operands, int64_t count) {
  auto text = [&](int operand, int64_t index) {
    auto* string = static_cast<const String*>(static_cast<Object* const*>(operands[operand])[index]);
    return string ? std::string_view(string->text) : std::string_view();
  };
  for (int64_t i = 0; i < count; ++i)
    static_cast<bool*>(result)[i] = (text(0, i) == text(1, i)) == Equal;
}

template <bool Equal>
void compare(KernelCall& call) {
  const Tensor &x = call.input(0), &y = call.input(1);
  if (!commonShape(x.shape(), y.shape()) && !call.attributes().getOr("incompatible_shape_error", true)) {
    *numbers<bool>(call.output(0, {})) = !Equal;
    return;
  }
  ElementLoop loop =
      x.dtype() == DType::String
          ? ElementLoop{compareStrings<Equal>, DType::Bool}
          : elementLoop<kComparable, 2>(x.dtype(), [](auto a, auto b) { return (a == b) == Equal; });
  mapInputs(call, loop, 2, Shapes::Broadcast);
}

void approximateEqual(KernelCall& call) {
  auto close = [](auto x, auto y, auto tolerance) { return std::abs(x - y) <= tolerance; };
  mapInputsAndAttribute(call, elementLoop<kFloats, 3>(call.input(0).dtype(), close), 2, "tolerance");
}

template <class T>
void choose(void* result, const void* const* operands, int64_t count) {
  const auto* condition = static_cast<const bool*>(operands[0]);
  const T *then = static_cast<const T*>(operands[1]), *otherwise = static_cast<const T*>(operands[2]);
#pragma clang loop vectorize(assume_safety) unroll(disable)
  for (int64_t i = 0; i < count; ++i) {
    T a = then[i], b = otherwise[i];
    static_cast<T*>(result)[i] = condition[i] ? a : b;
  }
}

void chooseObjects(void* result, const void* const* operands, int64_t count) {
  choose<Object*>(result, operands, count);
  for (Object* object : std::span(static_cast<Object**>(result), count))
    if (object)
      object->retain();
}

void runSelect(KernelCall& call, const Shape& shape, const Shape& conditionShape) {
  const Tensor &condition = call.input(0), &then = call.input(1), &otherwise = call.input(2);
  requireType(condition, DType::Bool);
  requireType(otherwise, then.dtype());
  static constexpr std::array kBySize = {choose<uint8_t>, choose<uint16_t>, choose<uint32_t>,
                                         choose<uint64_t>, choose<Complex128>};
  DType dtype = then.dtype();
  auto loop = holdsObjects(dtype) ? chooseObjects : kBySize.at(std::countr_zero<uint64_t>(sizeOf(dtype)));
  Mapping(shape).add(condition, conditionShape).add(then).add(otherwise).run(call, {loop, dtype}, 3);
}

/// The condition is a scalar, has one entry for each row, or has one for each element.
void select(KernelCall& call) {
  const Tensor &condition = call.input(0), &then = call.input(1), &otherwise = call.input(2);
  require(then.shape() == otherwise.shape(),
          "'then' and 'else' must have the same size.  but received: ", then.shape(), " vs. ",
          otherwise.shape());
  Shape aligned = condition.shape();
  if (condition.rank() == 1 && then.rank() > 1) {
    require(then.dim(0) == condition.dim(0),
            "Number of batches of 'then' must match size of 'cond', but saw: ", then.dim(0), " vs. ",
            condition.dim(0));
    while (aligned.rank() < then.rank())
      aligned.append(1);
  } else {
    require(condition.rank() == 0 || aligned == then.shape(),
            "Inputs to operation Select must have the same ", "size and shape.  Input 0: ", aligned,
            " != input 1: ", then.shape());
  }
  runSelect(call, then.shape(), aligned);
}

void selectV2(KernelCall& call) {
  const Shape &condition = call.input(0).shape(), &then = call.input(1).shape(),
              &otherwise = call.input(2).shape();
  std::optional<Shape> shape = commonShape(then, otherwise);
  if (shape)
    shape = commonShape(condition, *shape);
  require(shape.has_value(), "condition ", condition, ", then ", then, ", and else ", otherwise,
          " must be broadcastable");
  runSelect(call, *shape, condition);
}

template <class T>
T shiftWithin(T bits) {
  return std::clamp<T>(bits, 0, 8 * sizeof(T) - 1);
}

constexpr auto acceptsComparable = acceptsTypes<withNarrow(kComparable) | typeSet(DType::String)>;

} // namespace

KernelTable logicKernels() {
  static constexpr Kernel kTable[] = {
      widening<kComparable, compare<true>>("Equal", acceptsComparable),
      widening<kComparable, compare<false>>("NotEqual", acceptsComparable),
      widening<kFloats, approximateEqual>("ApproximateEqual"),
      binary<kWideReals>("Less", [](auto x, auto y) { return x < y; }),
      binary<kWideReals>("LessEqual", [](auto x, auto y) { return x <= y; }),
      binary<kWideReals>("Greater", [](auto x, auto y) { return x > y; }),
      binary<kWideReals>("GreaterEqual", [](auto x, auto y) { return x >= y; }),
      {"Select", select},
      {"SelectV2", selectV2},
      unary<kBool>("LogicalNot", [](bool x) { return !x; }),
      binary<kBool>("LogicalAnd", [](bool x, bool y) { return x && y; }),
      binary<kBool>("LogicalOr", [](bool x, bool y) { return x || y; }),
      unary<kWideIntegers>("Invert", [](auto x) { return ~x; }),
      binary<kWideIntegers>("BitwiseAnd", [](auto x, auto y) { return x & y; }),
      binary<kWideIntegers>("BitwiseOr", [](auto x, auto y) { return x | y; }),
      binary<kWideIntegers>("BitwiseXor", [](auto x, auto y) { return x ^ y; }),
      binary<kIntegers>("LeftShift", []<class T>(T x, T y) -> T { return x << shiftWithin(y); }),
      binary<kIntegers>("RightShift", []<class T>(T x, T y) -> T { return x >> shiftWithin(y); }),
      unary<kIntegers>("PopulationCount",
                       []<class T>(T x) -> uint8_t { return std::popcount<std::make_unsigned_t<T>>(x); }),
  };
  return kTable;
}

} // namespace tensorspool::runtime
