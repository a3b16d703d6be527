// An elementwise op is a function of numbers and the set of types that it is written for:
//
//     binary<kFloats>("Atan2", [](auto y, auto x) { return std::atan2(y, x); }),
//
// Only a loop over contiguous elements is compiled for each type. Broadcasting, threads and narrow types are
// handled once, for all of them.
#pragma once

#include "common/Compute.h"

// Loops are marked as safe to vectorise, since the result may overwrite an operand. Some cannot be.
#pragma clang diagnostic ignored "-Wpass-failed"

namespace tensorspool::runtime {

inline constexpr int kMaxOperands = 3;

struct ElementLoop {
  void (*run)(void* result, const void* const* operands, int64_t count);
  DType resultType;
};

/// The shape that both broadcast to, if there is one.
std::optional<Shape> commonShape(const Shape& a, const Shape& b);

/// Operands, lined up with the elements of a result whose shape they all broadcast to.
class Mapping {
public:
  explicit Mapping(const Shape& shape) : shape_(shape) {}
  Mapping& add(const Tensor& operand) { return add(operand, operand.shape()); }
  /// Sees the operand as if it had another shape.
  Mapping& add(const Tensor& operand, const Shape& shape);
  /// Makes output 0, in place of one of the first `reusable` inputs if it can.
  void run(KernelCall& call, ElementLoop loop, int reusable);

private:
  struct Operand {
    const std::byte* data;
    int64_t elementSize;
    int64_t strides[kMaxRank]; ///< In bytes, and 0 along an axis that is broadcast.
  };
  void mergeAxes();
  void runRange(ElementLoop loop, std::byte* result, int64_t begin, int64_t end) const;

  Shape shape_;
  Operand operands_[kMaxOperands];
  int count_ = 0;
};

/// What an op asks of the shapes of its operands.
enum class Shapes : uint8_t { Broadcast, SameSize, Same };

/// Applies a loop to the first `arity` inputs, which are of one type.
void mapInputs(KernelCall& call, ElementLoop loop, int arity, Shapes rule);

template <class Function, class T, size_t... Index>
ElementLoop elementLoop(std::index_sequence<Index...>) {
  using Result = decltype(Function{}((void(Index), T{})...));
  auto run = [](void* result, const void* const* operands, int64_t count) {
    const T* from[] = {static_cast<const T*>(operands[Index])...};
    auto* to = static_cast<Result*>(result);
    if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double> || std::is_same_v<T, int32_t>) {
#pragma clang loop vectorize(assume_safety) interleave(disable) unroll(disable)
      for (int64_t i = 0; i < count; ++i)
        to[i] = Function{}(from[Index][i]...);
    } else {
#pragma clang loop vectorize(disable) unroll(disable)
      for (int64_t i = 0; i < count; ++i)
        to[i] = Function{}(from[Index][i]...);
    }
  };
  return {run, dtypeFor<Result>()};
}

template <TypeSet Types, int Arity, class Function>
ElementLoop elementLoop(DType dtype, Function = {}) {
  ElementLoop loop{};
  dispatch<Types>(dtype,
                  [&]<class T>() { loop = elementLoop<Function, T>(std::make_index_sequence<Arity>()); });
  return loop;
}

template <TypeSet Types, int Arity, Shapes Rule, class Function>
void runElementwise(KernelCall& call) {
  mapInputs(call, elementLoop<Types, Arity, Function>(call.input(0).dtype()), Arity, Rule);
}

template <TypeSet Types, int Arity, Shapes Rule, class Function>
constexpr Kernel elementwise(std::string_view op) {
  constexpr auto run = runElementwise<Types, Arity, Rule, Function>;
  if constexpr (Types == kBool)
    return {op, run};
  else if constexpr (withNarrow(Types) == Types)
    return {op, run, acceptsTypes<Types>};
  else
    return widening<Types, run>(op);
}

template <TypeSet Types, class Function>
constexpr Kernel unary(std::string_view op, Function) {
  return elementwise<Types, 1, Shapes::Same, Function>(op);
}

template <TypeSet Types, Shapes Rule = Shapes::Broadcast, class Function>
constexpr Kernel binary(std::string_view op, Function) {
  return elementwise<Types, 2, Rule, Function>(op);
}

/// Applies a loop to the inputs, which are of one type and shape, and to a float attribute after them.
void mapInputsAndAttribute(KernelCall& call, ElementLoop loop, int arity, std::string_view attribute);

} // namespace tensorspool::runtime
