#include "Elementwise.h"

#include "Arithmetic.h"

#include <cstring>

namespace tensorspool::runtime {
namespace {

/// Elements that a loop gets at a time, where an operand has to be repeated for it.
constexpr int64_t kBlock = 256;
constexpr int64_t kCyclesPerElement = 1;

void repeat(std::byte* to, const std::byte* element, int64_t elementSize, int64_t count) {
  auto fill = [&]<class T>(T value) {
    std::memcpy(&value, element, sizeof value);
    std::fill_n(reinterpret_cast<T*>(to), count, value);
  };
  switch (elementSize) {
  case 1:
    return fill(uint8_t{});
  case 2:
    return fill(uint16_t{});
  case 4:
    return fill(uint32_t{});
  case 8:
    return fill(uint64_t{});
  default:
    return fill(std::array<uint64_t, 2>{});
  }
}

Shape resultShape(const KernelCall& call, int arity, Shapes rule) {
  const Tensor& first = call.input(0);
  Shape shape = first.shape();
  for (int index = 1; index < arity; ++index) {
    const Tensor& other = call.input(index);
    requireType(other, first.dtype());
    if (other.shape() == shape)
      continue;
    const std::string& op = call.site().origin.op;
    require(rule != Shapes::Same, "Inputs to operation ", op,
            " must have the same size and shape.  Input 0: ", shape, " != input 1: ", other.shape());
    if (rule == Shapes::SameSize) {
      require(other.size() == first.size(), "The two arguments to a cwise op must have same number of ",
              "elements, got ", first.size(), " and ", other.size());
      continue;
    }
    std::optional<Shape> common = commonShape(shape, other.shape());
    require(common.has_value(), "Incompatible shapes: ", shape, " vs. ", other.shape());
    shape = *common;
  }
  return shape;
}

} // namespace

std::optional<Shape> commonShape(const Shape& a, const Shape& b) {
  const Shape& shorter = a.rank() < b.rank() ? a : b;
  Shape common = a.rank() < b.rank() ? b : a;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    int64_t& dim = common[common.rank() - shorter.rank() + axis];
    if (dim == 1)
      dim = shorter[axis];
    else if (shorter[axis] != dim && shorter[axis] != 1)
      return std::nullopt;
  }
  return common;
}

Mapping& Mapping::add(const Tensor& tensor, const Shape& shape) {
  Operand& operand = operands_[count_++];
  operand.data = tensor.data();
  int64_t stride = operand.elementSize = sizeOf(tensor.dtype());
  for (int axis = shape_.rank() - 1, own = shape.rank() - 1; axis >= 0; --axis, --own) {
    int64_t dim = own < 0 ? 1 : shape[own];
    operand.strides[axis] = dim == 1 ? 0 : stride;
    stride *= dim;
  }
  return *this;
}

/// Leaves as few axes as possible, and at least one.
void Mapping::mergeAxes() {
  std::span operands(operands_, count_);
  Shape merged;
  for (int axis = 0; axis < shape_.rank(); ++axis) {
    if (shape_[axis] == 1)
      continue;
    int last = merged.rank() - 1;
    auto continues = [&](const Operand& each) {
      return each.strides[last] == each.strides[axis] * shape_[axis];
    };
    if (last >= 0 && std::ranges::all_of(operands, continues))
      merged[last] *= shape_[axis];
    else
      merged.append(shape_[axis]);
    for (Operand& operand : operands)
      operand.strides[merged.rank() - 1] = operand.strides[axis];
  }
  if (merged.rank() == 0) {
    merged.append(1);
    for (Operand& operand : operands)
      operand.strides[0] = operand.elementSize;
  }
  shape_ = merged;
}

void Mapping::runRange(ElementLoop loop, std::byte* result, int64_t begin, int64_t end) const {
  int last = shape_.rank() - 1;
  int64_t position[kMaxRank] = {};
  for (int64_t axis = last, rest = begin; rest > 0; rest /= shape_[axis--])
    position[axis] = rest % shape_[axis];

  alignas(16) std::byte repeated[kMaxOperands][kBlock * sizeof(Complex128)];
  const std::byte* repeatedFrom[kMaxOperands] = {};
  bool repeats = std::any_of(operands_, operands_ + count_, [&](auto& each) { return !each.strides[last]; });
  int64_t longest = repeats ? std::min(kBlock, shape_[last]) : shape_[last];
  int64_t resultSize = sizeOf(loop.resultType);
  while (begin < end) {
    int64_t count = std::min({longest, shape_[last] - position[last], end - begin});
    const void* from[kMaxOperands];
    for (int index = 0; index < count_; ++index) {
      const Operand& operand = operands_[index];
      const std::byte* data = operand.data;
      for (int axis = 0; axis <= last; ++axis)
        data += position[axis] * operand.strides[axis];
      from[index] = operand.strides[last] ? data : repeated[index];
      if (!operand.strides[last] && std::exchange(repeatedFrom[index], data) != data)
        repeat(repeated[index], data, operand.elementSize, longest);
    }
    loop.run(result + begin * resultSize, from, count);
    begin += count;
    position[last] += count;
    for (int axis = last; axis > 0 && position[axis] == shape_[axis]; ++position[--axis])
      position[axis] = 0;
  }
}

void Mapping::run(KernelCall& call, ElementLoop loop, int reusable) {
  Tensor& result = outputInPlace(call, shape_, reusable);
  requireType(result, loop.resultType);
  if (result.size() == 0)
    return;
  mergeAxes();
  parallelFor(result.size(), kCyclesPerElement,
              [&](int64_t begin, int64_t end) { runRange(loop, result.data(), begin, end); });
}

void mapInputs(KernelCall& call, ElementLoop loop, int arity, Shapes rule) {
  Shape shape = resultShape(call, arity, rule);
  Mapping mapping(shape);
  for (int index = 0; index < arity; ++index)
    mapping.add(call.input(index), rule == Shapes::Broadcast ? call.input(index).shape() : shape);
  mapping.run(call, loop, arity);
}

void mapInputsAndAttribute(KernelCall& call, ElementLoop loop, int arity, std::string_view attribute) {
  // The attribute is rounded to the op's own type, which may be narrower than that of the loop.
  float value = call.attribute<float>(attribute);
  Tensor scalar = convert(Tensor(DType::Float32, {}, {}, &value), call.attribute<DType>("T"));
  scalar = convert(std::move(scalar), call.input(0).dtype());
  Mapping mapping(resultShape(call, arity, Shapes::Same));
  for (int index = 0; index < arity; ++index)
    mapping.add(call.input(index));
  mapping.add(scalar).run(call, loop, arity);
}

} // namespace tensorspool::runtime
