// A large roll or pad that feeds a formula is a recipe, so that a stencil made of them takes one pass over
// memory. Its vectors take a branch to tell the inside from the edges.
#include "Assembly.h"

namespace tensorspool::native {

namespace {

/// In shorter rows, the edges cost more than a copy does.
constexpr int64_t kShortestFusedRow = 64;
/// Smaller copies stay in the first-level cache.
constexpr int64_t kSmallestFused = 4096;
constexpr int kShiftCost = 2;

/// For a result in registers, where every coordinate is a constant.
Ir elementOfParts(Code& code, llvm::ArrayRef<Array> parts, int axis, const Index& at) {
  Index inside = at;
  int64_t position = *known(at.at[axis]);
  for (; position >= known(parts.front().dims[axis]); parts = parts.drop_front())
    position -= *known(parts.front().dims[axis]);
  inside.at[axis] = code.index(position);
  if (at.axis == axis && position + at.lanes > known(parts.front().dims[axis]))
    return code.perLane(inside, [&](const Index& one) { return elementOfParts(code, parts, axis, one); });
  return code.element(parts.front(), inside);
}

bool isWorthFusing(Emitter& emitter, const Array& result) {
  mlir::Operation* op = emitter.op;
  // Each copy would cost a team a barrier.
  if (emitter.code.isTogether())
    return !emitter.code.fitsRegisters(result.dtype, result.shape());
  if (!op->hasOneUse() || result.size().value_or(0) < kSmallestFused || sizeOf(result.dtype) < 4 ||
      isComplex(result.dtype))
    return false;
  mlir::Operation* user = *op->user_begin();
  return known(result.dims[result.innerAxis()]) >= kShortestFusedRow &&
         is(user, Family::Elementwise, Op::AddN);
}

/// Whether the first and the last lane lie in an array that they may be outside of.
Ir allInside(Code& code, const Array& array, const Index& at) {
  Ir first = at.at[at.axis], last = code.add(first, code.index((at.lanes - 1) * at.step));
  Ir isFirstInside = code.CreateICmpULT(first, array.dims[at.axis]);
  return code.both(isFirstInside, code.CreateICmpULT(last, array.dims[at.axis]));
}

/// `otherwise` in the lanes that lie outside.
Ir loadInside(Code& code, const Array& memory, const Index& at, Ir otherwise) {
  llvm::Type* type = known(memory.dims[at.axis]) < INT32_MAX / 2 ? code.getInt32Ty() : code.getInt64Ty();
  Ir first = code.spread(code.CreateTrunc(at.at[at.axis], type), at.lanes);
  Ir limit = code.spread(code.CreateTrunc(memory.dims[at.axis], type), at.lanes);
  return code.loadWhere(
      memory, at, code.CreateICmpULT(code.CreateAdd(first, code.ramp(type, at.lanes)), limit), otherwise);
}

Ir rolledElement(Code& code, const Array& input, int axis, Ir cut, const Index& at) {
  Index source = at;
  Ir length = input.dims[axis], ahead = code.add(at.at[axis], cut);
  source.at[axis] = code.choose(code.CreateICmpULT(ahead, length), ahead, code.sub(ahead, length));
  if (at.axis != axis)
    return code.element(input, source);
  auto acrossTheEnd = [&] {
    if (!code.canMask(input, at))
      return code.perLane(at, [&](const Index& one) { return rolledElement(code, input, axis, cut, one); });
    Ir end = loadInside(code, input, source, code.zero(input.dtype));
    source.at[axis] = code.sub(source.at[axis], length);
    return loadInside(code, input, source, end);
  };
  return code.branchOn(
      allInside(code, input, source), [&] { return code.spread(code.element(input, source), at.lanes); },
      acrossTheEnd);
}

Ir paddedElement(Code& code, const Array& input, const Dims& dims, const Dims& origin, Ir value,
                 const Index& at) {
  Index source = at;
  Ir isRowInside = code.getTrue();
  for (int axis = 0; axis < input.rank(); ++axis) {
    source.at[axis] = code.sub(at.at[axis], origin[axis]);
    if (axis != at.axis && dims[axis] != input.dims[axis])
      isRowInside = code.both(isRowInside, code.CreateICmpULT(source.at[axis], input.dims[axis]));
  }
  auto inside = [&] { return code.spread(code.element(input, source), at.lanes); };
  auto onTheEdge = [&] {
    if (code.canMask(input, at))
      return loadInside(code, input, source, value);
    return code.perLane(
        at, [&](const Index& one) { return paddedElement(code, input, dims, origin, value, one); });
  };
  auto inRow = [&] {
    bool hasEdges = at.isVector() && dims[at.axis] != input.dims[at.axis];
    return hasEdges ? code.branchOn(allInside(code, input, source), inside, onTheEdge) : inside();
  };
  return code.branchOn(isRowInside, inRow, [&] { return code.spread(value, at.lanes); });
}

} // namespace

Array joined(Emitter& emitter, llvm::MutableArrayRef<Array> parts, int axis) {
  Code& code = emitter.code;
  DType dtype = parts[0].dtype;
  Dims dims = parts[0].dims, starts{code.index(0)};
  for (const Array& part : parts) {
    dims[axis] = part.dims[axis];
    emitter.check(sameDims(code, dims, part.dims));
    for (auto [dim, other] : llvm::zip(dims, part.dims))
      dim = known(other) ? other : dim;
    starts.push_back(code.add(starts.back(), part.dims[axis]));
  }
  for (Array& part : parts) {
    dims[axis] = part.dims[axis];
    part.dims = dims;
  }
  dims[axis] = starts.back();
  if (code.fitsRegisters(dtype, Array{.dims = dims}.shape()))
    return code.inRegisters(
        lazy(dtype, dims, parts, 0, [&](const Index& at) { return elementOfParts(code, parts, axis, at); }));
  Array result = emitter.frame.allocate(dtype, dims, emitter.needsSlot());
  for (auto [part, start] : llvm::zip(parts, starts))
    code.copy(part, sliceOf(emitter, result, axis, start, part.dims[axis]));
  return result;
}

Array rolled(Emitter& emitter, const Array& from, int axis, Ir cut) {
  Code& code = emitter.code;
  if (!isWorthFusing(emitter, from)) {
    Array parts[] = {sliceOf(emitter, from, axis, cut, code.sub(from.dims[axis], cut)),
                     sliceOf(emitter, from, axis, code.index(0), cut)};
    return joined(emitter, parts, axis);
  }
  Array input = reusable(emitter, from);
  return lazy(input.dtype, input.dims, input, kShiftCost, [&code, input, axis, cut](const Index& at) {
    return rolledElement(code, input, axis, cut, at);
  });
}

Array padded(Emitter& emitter, const Array& from, const Dims& dims, const Dims& origin, Ir value) {
  Code& code = emitter.code;
  if (dims == from.dims)
    return from;
  Array border = filled(from.dtype, dims, value);
  if (from.size() > 0 && isWorthFusing(emitter, border)) {
    Array input = emitter.frame.inMemory(from);
    return lazy(input.dtype, dims, input, kShiftCost, [&code, input, dims, origin, value](const Index& at) {
      return paddedElement(code, input, dims, origin, value, at);
    });
  }
  Array result = emitter.frame.copyOf(border, emitter.needsSlot());
  code.copy(from, view(emitter, result, axesOf(from), origin));
  return result;
}

} // namespace tensorspool::native
