#include "Windows.h"

#include "Arithmetic.h"

namespace tensorspool::native {

namespace {

/// Keeps the arithmetic on sizes, strides and dilations far from overflow.
constexpr int64_t kLargestSetting = 1 << 16;

/// An attribute with an entry for each axis of the images, without those of the batch and the channels.
std::optional<Integers> spatialSetting(mlir::Operation* op, llvm::StringRef name, size_t rank) {
  Integers all = op->hasAttr(name) ? intsAttribute(op, name) : Integers(rank, 1);
  if (all.size() != rank || all.front() != 1 || all.back() != 1)
    return std::nullopt;
  return Integers(all.begin() + 1, all.end() - 1);
}

Ir atLeastZero(Code& code, Ir value) {
  return code.choose(code.CreateICmpSLT(value, code.index(0)), code.index(0), value);
}

} // namespace

Array channelsFirst(Emitter& emitter, const Array& images) {
  Integers order = llvm::to_vector<4>(llvm::seq<int64_t>(images.rank()));
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return permuted(emitter, images, order);
}

Array channelsLast(Emitter& emitter, const Array& planes) {
  Integers order = llvm::to_vector<4>(llvm::seq<int64_t>(planes.rank()));
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return permuted(emitter, planes, order);
}

std::optional<Windows> Windows::of(Emitter& emitter, const Dims& images, llvm::ArrayRef<int64_t> sizes) {
  Code& code = emitter.code;
  mlir::Operation* op = emitter.op;
  std::optional<Integers> strides = spatialSetting(op, "strides", images.size()),
                          dilations = spatialSetting(op, "dilations", images.size());
  llvm::StringRef padding = stringAttribute(op, "padding");
  Integers widths =
      padding == "EXPLICIT" ? intsAttribute(op, "explicit_paddings") : Integers(2 * images.size());
  if (!strides || !dilations || sizes.size() != strides->size() || widths.size() != 2 * images.size() ||
      stringAttribute(op, "data_format").starts_with("NC") ||
      (widths[0] | widths[1] | widths.end()[-2] | widths.back()) != 0)
    return std::nullopt;
  Windows windows(emitter, images[0]);
  Ir fits = code.getTrue();
  for (size_t at = 0; at < sizes.size(); ++at) {
    Axis axis{sizes[at], (*strides)[at], (*dilations)[at], images[at + 1]};
    int64_t before = widths[2 * at + 2], after = widths[2 * at + 3];
    auto [least, most] = std::minmax({axis.size, axis.stride, axis.dilation});
    if (least < 1 || most > kLargestSetting || std::min(before, after) < 0 ||
        std::max(before, after) >= axis.extent())
      return std::nullopt;
    auto strided = [&](int64_t added) {
      Ir length = code.add(axis.input, code.index(added));
      return axis.stride == 1 ? length : code.CreateSDiv(length, code.index(axis.stride));
    };
    Ir total = code.index(padding == "SAME" ? axis.extent() - 1 : before + after);
    axis.output = strided(*known(total) - axis.extent() + axis.stride);
    if (padding == "SAME" && axis.stride != 1)
      total = atLeastZero(code, code.add(code.sub(code.mul(axis.output, code.index(axis.stride)), axis.input),
                                         code.index(axis.extent() - axis.stride)));
    axis.before = padding == "SAME" ? code.CreateLShr(total, 1) : code.index(before);
    axis.after = code.sub(total, axis.before);
    fits = code.both(fits, code.CreateICmpSGE(axis.output, code.index(0)));
    windows.axes_.push_back(axis);
  }
  emitter.check(fits);
  return windows;
}

Dims Windows::outputDims(Ir channels) const {
  Dims dims{batch_};
  for (const Axis& axis : axes_)
    dims.push_back(axis.output);
  dims.push_back(channels);
  return dims;
}

int64_t Windows::spacing() const {
  return llvm::product_of(llvm::map_range(axes_, [](const Axis& axis) { return axis.stride; }));
}

Array Windows::framed(const Array& images, llvm::ArrayRef<Placement> placements, Ir border) const {
  Code& code = emitter_.code;
  Array planes = channelsFirst(emitter_, images);
  Dims dims{planes.dims[0], planes.dims[1]}, origin(2, code.index(0));
  llvm::SmallVector<ViewAxis> inside{{dims[0], 0}, {dims[1], 1}};
  bool hasGaps = false;
  for (const Placement& placement : placements) {
    int axis = dims.size();
    inside.push_back({planes.dims[axis], axis, placement.step});
    dims.push_back(placement.length);
    origin.push_back(placement.first);
    hasGaps |= placement.step != 1;
  }
  if (dims == planes.dims && !hasGaps)
    return emitter_.frame.contiguous(planes);
  // Each row of the images starts a vector, so that fewer loads and stores straddle two lines of the cache.
  int64_t lanes = code.lanesFor(planes.dtype), lead = -known(origin.back()).value_or(0) & (lanes - 1);
  Dims room = dims;
  room.back() = code.CreateAnd(code.add(dims.back(), code.index(lead + lanes - 1)), -lanes);
  Array whole = sliceOf(emitter_, emitter_.frame.allocate(planes.dtype, room), planes.rank() - 1,
                        code.index(lead), dims.back());
  auto fill = [&](const Array& part) { code.copy(filled(part.dtype, part.dims, border), part); };
  if (hasGaps)
    fill(whole);
  for (int axis = 2; axis < planes.rank() && !hasGaps; ++axis) {
    Ir end = code.add(origin[axis], planes.dims[axis]);
    if (dims[axis] == planes.dims[axis])
      continue;
    fill(sliceOf(emitter_, whole, axis, code.index(0), origin[axis]));
    fill(sliceOf(emitter_, whole, axis, end, code.sub(dims[axis], end)));
  }
  code.copy(planes, view(emitter_, whole, inside, origin));
  return whole;
}

Array Windows::slide(const Array& planes, bool backwards) const {
  Code& code = emitter_.code;
  llvm::SmallVector<ViewAxis> taps{{planes.dims[0], 0}, {planes.dims[1], 1}}, places;
  Dims origin(2, code.index(0));
  for (const Axis& axis : axes_) {
    int source = origin.size();
    taps.push_back({code.index(axis.size), source, backwards ? -axis.dilation : axis.dilation});
    places.push_back({backwards ? axis.input : axis.output, source, backwards ? 1 : axis.stride});
    origin.push_back(code.index(backwards ? axis.extent() - 1 : 0));
  }
  taps.append(places);
  return view(emitter_, planes, taps, origin);
}

Array Windows::over(const Array& images, Ir border) const {
  Code& code = emitter_.code;
  auto placements = llvm::map_to_vector(axes_, [&](const Axis& axis) {
    return Placement{code.add(axis.input, code.add(axis.before, axis.after)), axis.before, 1};
  });
  return slide(framed(images, placements, border), false);
}

Array Windows::backFrom(const Array& outputs) const {
  Code& code = emitter_.code;
  auto placements = llvm::map_to_vector(axes_, [&](const Axis& axis) {
    Ir reach = code.index(axis.extent() - 1);
    return Placement{code.add(axis.input, reach), code.sub(reach, axis.before), axis.stride};
  });
  return slide(framed(outputs, placements, code.zero(outputs.dtype)), true);
}

Array Windows::tapsInside(DType dtype) const {
  Code& code = emitter_.code;
  Dims dims = outputDims(code.index(1));
  dims[0] = code.index(1);
  return lazy(dtype, dims, {}, 0, [&code, dtype, axes = axes_](const Index& at) {
    Arithmetic m{code, DType::Int64}, real{code, dtype};
    Ir count = llvm::ConstantFP::get(code.typeOf(dtype, at.lanes), 1);
    for (auto [position, axis] : llvm::enumerate(axes)) {
      Ir inside = code.index(axis.size);
      if (known(axis.before) != 0 || known(axis.after) != 0) {
        int lanes = at.axis == static_cast<int>(position) + 1 ? at.lanes : 1;
        Ir first = code.sub(code.mul(at.at[position + 1], code.index(axis.stride)), axis.before);
        first = m.add(code.spread(first, lanes), code.ramp(code.getInt64Ty(), lanes, at.step * axis.stride));
        Ir end = m.minimum(m.add(first, m.number(first, axis.size)), code.spread(axis.input, lanes));
        inside = m.sub(end, m.maximum(first, m.number(first, 0)));
      }
      count = real.mul(
          count, code.spread(Arithmetic{code, DType::Int32}.convert(m.convert(inside, DType::Int32), dtype),
                             at.lanes));
    }
    return count;
  });
}

} // namespace tensorspool::native
