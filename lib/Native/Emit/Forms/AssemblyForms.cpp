// Ops that put a tensor together from parts. Each part is computed straight into its place.
#include "Assembly.h"

namespace tensorspool::native {

namespace {

/// Past this, a loop per part is more code than it is worth.
constexpr size_t kMostParts = 64;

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
  for (Array& part : *parts)
    part = withUnitAxis(emitter, part, *axis);
  return emitter.define(parts->size() == 1 ? parts->front() : joined(emitter, *parts, *axis));
}

bool concat(Emitter& emitter) {
  int count = emitter.op->getNumOperands() - 1;
  auto parts = partsOf(emitter, count);
  std::optional<int> axis = parts ? emitter.axisIn(count, parts->front().rank()) : std::nullopt;
  return axis && emitter.define(joined(emitter, *parts, *axis));
}

bool roll(Emitter& emitter) {
  Code& code = emitter.code;
  Array input = emitter.in(0);
  std::optional<Integers> given = emitter.constantIn(2);
  std::optional<Dims> shifts = emitter.integersIn(1);
  if (!given || !shifts || given->empty() || emitter.in(2).rank() > 1 ||
      emitter.in(1).shape() != emitter.in(2).shape() ||
      !llvm::all_of(*given, [&](int64_t axis) { return normalAxis(axis, input.rank()); }))
    return false;
  for (auto [named, distance] : llvm::zip(*given, *shifts)) {
    int axis = *normalAxis(named, input.rank());
    Ir length = input.dims[axis],
       period = code.choose(code.equal(length, code.index(0)), code.index(1), length);
    Ir shift = code.CreateSRem(distance, period);
    shift = code.choose(code.CreateICmpSLT(shift, code.index(0)), code.add(shift, length), shift);
    if (known(shift) != 0)
      input = rolled(emitter, input, axis, code.sub(length, shift));
  }
  return emitter.define(input);
}

bool pad(Emitter& emitter) {
  Code& code = emitter.code;
  Array input = emitter.in(0);
  std::optional<Integers> widths = emitter.constantIn(1);
  bool hasValue = emitter.op->getNumOperands() > 2;
  if (!widths || emitter.in(1).shape() != runtime::Shape{input.rank(), 2} ||
      (hasValue && emitter.in(2).rank() != 0) || !llvm::all_of(*widths, llvm::isUInt<31>) || input.rank() > 6)
    return false;
  Ir value = hasValue ? code.scalar(emitter.in(2)) : code.zero(input.dtype);
  Dims dims, origin;
  for (int axis = 0; axis < input.rank(); ++axis) {
    origin.push_back(code.index((*widths)[2 * axis]));
    dims.push_back(code.add(input.dims[axis], code.index((*widths)[2 * axis] + (*widths)[2 * axis + 1])));
  }
  return emitter.define(padded(emitter, input, dims, origin, value));
}

/// Each padded axis takes a pass over the whole.
bool mirrorPad(Emitter& emitter) {
  Code& code = emitter.code;
  Array input = emitter.in(0);
  std::optional<Integers> widths = emitter.constantIn(1);
  if (!widths || emitter.in(1).shape() != runtime::Shape{input.rank(), 2} || !input.size() ||
      input.rank() > 5)
    return false;
  int64_t skipped = stringAttribute(emitter.op, "mode") == "REFLECT";
  for (auto [side, width] : llvm::enumerate(*widths))
    if (width < 0 || width > *known(input.dims[side / 2]) - skipped)
      return false;
  for (int axis = 0; axis < input.rank(); ++axis) {
    int64_t before = (*widths)[2 * axis], after = (*widths)[2 * axis + 1];
    auto backwards = [&](int64_t first, int64_t count) {
      llvm::SmallVector<ViewAxis> axes = axesOf(input);
      axes[axis] = {code.index(count), axis, -1};
      Dims origin(axis, code.index(0));
      origin.push_back(code.index(first));
      return view(emitter, input, axes, origin);
    };
    if (before + after == 0)
      continue;
    Array parts[] = {backwards(before - 1 + skipped, before), input,
                     backwards(*known(input.dims[axis]) - 1 - skipped, after)};
    input = joined(emitter, parts, axis);
  }
  return emitter.define(input);
}

bool stridedSliceGrad(Emitter& emitter) {
  Code& code = emitter.code;
  Array gradient = emitter.in(4);
  std::optional<Integers> shape = emitter.constantIn(0);
  if (!shape || shape->size() > runtime::kMaxRank || !llvm::all_of(*shape, llvm::isUInt<31>))
    return false;
  Ir zero = code.zero(gradient.dtype);
  Dims dims = code.dimsOf(runtime::Shape(*shape)), counts(dims.size(), code.index(1));
  std::optional<StridedView> part = stridedView(emitter, dims);
  if (!part)
    return false;
  gradient = expecting(emitter, gradient, llvm::map_to_vector<4>(part->axes, std::mem_fn(&ViewAxis::dim)));
  if (llvm::all_of(part->axes, [](const ViewAxis& axis) { return axis.step == 1; })) {
    for (auto [axis, dim] : llvm::zip(part->axes, gradient.dims))
      if (axis.source >= 0)
        counts[axis.source] = dim;
    return emitter.define(padded(emitter, reshaped(emitter, gradient, counts), dims, part->origin, zero));
  }
  Array result = emitter.frame.copyOf(filled(gradient.dtype, dims, zero), emitter.needsSlot());
  code.copy(gradient, view(emitter, result, part->axes, part->origin));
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
  Dims dims = indices.dims;
  dims.push_back(code.index(depth->front()));
  Array positions = counting(code, indices.dtype, dims.back());
  return emitter.define(mapped(
      emitter, emitter.in(2).dtype, dims,
      {withUnitAxis(emitter, indices, indices.rank()), positions, emitter.in(2), emitter.in(3)}, 2,
      [&code](llvm::ArrayRef<Ir> x) { return code.blend(code.CreateICmpEQ(x[0], x[1]), x[2], x[3]); }));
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
  forms["MirrorPad"] = mirrorPad;
  forms["StridedSliceGrad"] = stridedSliceGrad;
  forms["OneHot"] = oneHot;
  forms["Range"] = range;
}

} // namespace tensorspool::native
