// Ops that put a tensor together from parts. Each part is computed straight into its place.
#include "Arithmetic.h"
#include "Slices.h"

namespace tensorspool::native {

namespace {

/// Past this, a loop per part is more code than it is worth.
constexpr size_t kMostParts = 64;

/// For a result in registers, where every coordinate is a constant.
Ir elementOfParts(Code& code, llvm::ArrayRef<Array> parts, int axis, const Index& at) {
  Index inside = at;
  int64_t position = *known(at.at[axis]);
  for (; position >= known(parts.front().dims[axis]); parts = parts.drop_front())
    position -= *known(parts.front().dims[axis]);
  if (at.axis == axis && position + at.lanes > known(parts.front().dims[axis])) {
    inside.at[axis] = code.index(position);
    return code.perLane(inside, [&](const Index& one) { return elementOfParts(code, parts, axis, one); });
  }
  inside.at[axis] = code.index(position);
  return code.element(parts.front(), inside);
}

bool join(Emitter& emitter, llvm::MutableArrayRef<Array> parts, int axis) {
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
    return emitter.define(
        lazy(dtype, dims, parts, 0, [&](const Index& at) { return elementOfParts(code, parts, axis, at); }));
  Array result = emitter.frame.allocate(dtype, dims, emitter.needsSlot());
  for (auto [part, start] : llvm::zip(parts, starts))
    code.copy(part, sliceOf(emitter, result, axis, start, part.dims[axis]));
  return emitter.define(result);
}

/// Nothing unless the first `count` operands have one rank.
std::optional<std::vector<Array>> partsOf(Emitter& emitter, size_t count) {
  std::vector<Array> parts;
  while (parts.size() < count)
    parts.push_back(emitter.in(parts.size()));
  bool alike = llvm::all_of(parts, [&](const Array& part) { return part.rank() == parts[0].rank(); });
  return count > 0 && count <= kMostParts && alike ? std::optional(parts) : std::nullopt;
}

bool pack(Emitter& emitter) {
  auto parts = partsOf(emitter, emitter.op->getNumOperands());
  if (!parts || parts->front().rank() == runtime::kMaxRank)
    return false;
  std::optional<int> axis = normalAxis(intAttribute(emitter.op, "axis"), parts->front().rank() + 1);
  if (!axis)
    return false;
  for (Array& part : *parts) {
    Dims dims = part.dims;
    dims.insert(dims.begin() + *axis, emitter.code.index(1));
    part = reshaped(emitter, part, dims);
  }
  return parts->size() == 1 ? emitter.define(parts->front()) : join(emitter, *parts, *axis);
}

bool concat(Emitter& emitter) {
  int count = emitter.op->getNumOperands() - 1;
  auto parts = partsOf(emitter, count);
  std::optional<Integers> given = emitter.constantIn(count);
  if (!parts || !given || given->size() != 1)
    return false;
  std::optional<int> axis = normalAxis(given->front(), parts->front().rank());
  return axis && join(emitter, *parts, *axis);
}

bool roll(Emitter& emitter) {
  Code& code = emitter.code;
  Array input = emitter.in(0);
  std::optional<Integers> given = emitter.constantIn(2);
  if (!given || given->size() != 1 || emitter.in(2).rank() > 1 ||
      emitter.in(1).shape() != emitter.in(2).shape())
    return false;
  std::optional<int> axis = normalAxis(given->front(), input.rank());
  if (!axis)
    return false;
  Ir length = input.dims[*axis],
     period = code.choose(code.equal(length, code.index(0)), code.index(1), length);
  Ir shift = code.CreateSRem(emitter.integersIn(1)->front(), period);
  shift = code.choose(code.CreateICmpSLT(shift, code.index(0)), code.add(shift, length), shift);
  Ir cut = code.sub(length, shift);
  Array parts[] = {sliceOf(emitter, input, *axis, cut, shift),
                   sliceOf(emitter, input, *axis, code.index(0), cut)};
  return known(shift) == 0 ? emitter.define(input) : join(emitter, parts, *axis);
}

bool pad(Emitter& emitter) {
  Code& code = emitter.code;
  Array input = emitter.in(0);
  std::optional<Integers> widths = emitter.constantIn(1);
  bool hasValue = emitter.op->getNumOperands() > 2;
  if (!widths || emitter.in(1).shape() != runtime::Shape{input.rank(), 2} ||
      (hasValue && emitter.in(2).rank() != 0) || !llvm::all_of(*widths, llvm::isUInt<31>) || input.rank() > 6)
    return false;
  Ir value = hasValue ? code.scalar(emitter.in(2)) : llvm::Constant::getNullValue(code.typeOf(input.dtype));
  Dims dims, origin;
  llvm::SmallVector<ViewAxis> axes;
  for (int axis = 0; axis < input.rank(); ++axis) {
    origin.push_back(code.index((*widths)[2 * axis]));
    dims.push_back(code.add(input.dims[axis], code.index((*widths)[2 * axis] + (*widths)[2 * axis + 1])));
    axes.push_back({input.dims[axis], axis});
  }
  Array result = emitter.frame.copyOf(filled(input.dtype, dims, value), emitter.needsSlot());
  code.copy(input, view(emitter, result, axes, origin));
  return emitter.define(result);
}

bool stridedSliceGrad(Emitter& emitter) {
  Code& code = emitter.code;
  Array gradient = emitter.in(4);
  std::optional<Integers> shape = emitter.constantIn(0);
  if (!shape || shape->size() > runtime::kMaxRank || !llvm::all_of(*shape, llvm::isUInt<31>))
    return false;
  Ir zero = llvm::Constant::getNullValue(code.typeOf(gradient.dtype));
  Array result =
      emitter.frame.allocate(gradient.dtype, code.dimsOf(runtime::Shape(*shape)), emitter.needsSlot());
  std::optional<Array> part = stridedPart(emitter, result);
  if (!part)
    return false;
  emitter.check(sameDims(code, part->dims, gradient.dims));
  code.copy(filled(result.dtype, result.dims, zero), result);
  code.copy(gradient, *part);
  return emitter.define(result);
}

bool oneHot(Emitter& emitter) {
  Code& code = emitter.code;
  Array indices = emitter.in(0);
  std::optional<Integers> depth = emitter.constantIn(1);
  if (!depth || depth->size() != 1 || depth->front() < 0 || intAttribute(emitter.op, "axis", -1) != -1 ||
      !isSigned(indices.dtype) || sizeOf(indices.dtype) < 4 || indices.rank() == runtime::kMaxRank ||
      emitter.in(1).rank() + emitter.in(2).rank() + emitter.in(3).rank() != 0)
    return false;
  Dims column = indices.dims, dims = indices.dims;
  column.push_back(code.index(1));
  dims.push_back(code.index(depth->front()));
  Array positions = counting(code, indices.dtype, dims.back());
  return emitter.define(mapped(emitter, emitter.in(2).dtype, dims,
                               {reshaped(emitter, indices, column), positions, emitter.in(2), emitter.in(3)},
                               2, [&code](llvm::ArrayRef<Ir> x) {
                                 return code.CreateSelect(code.CreateICmpEQ(x[0], x[1]), x[2], x[3]);
                               }));
}

bool range(Emitter& emitter) {
  Code& code = emitter.code;
  Array start = emitter.in(0), limit = emitter.in(1);
  if (start.dtype != DType::Int32 || start.rank() != 0 || limit.rank() != 0 ||
      emitter.constantIn(2) != Integers{1})
    return false;
  Ir count =
      code.sub(code.toIndex(code.scalar(limit), limit.dtype), code.toIndex(code.scalar(start), start.dtype));
  emitter.check(code.CreateICmpSGE(count, code.index(0)));
  return emitter.define(mapped(emitter, start.dtype, {count}, {start, counting(code, start.dtype, count)}, 0,
                               [&code](llvm::ArrayRef<Ir> x) { return code.CreateAdd(x[0], x[1]); }));
}

} // namespace

void addAssemblyForms(InlineForms& forms) {
  forms["Pack"] = pack;
  forms["ConcatV2"] = concat;
  forms["Roll"] = roll;
  forms["Pad"] = forms["PadV2"] = pad;
  forms["StridedSliceGrad"] = stridedSliceGrad;
  forms["OneHot"] = oneHot;
  forms["Range"] = range;
}

} // namespace tensorspool::native
