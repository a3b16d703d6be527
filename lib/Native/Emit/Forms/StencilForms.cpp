// Convolutions and pooling of images with few channels, and their gradients. A matrix product would leave
// most of its lanes empty there. A small stencil of one channel is a recipe, which fuses with the formula
// around it.
#include "Arithmetic.h"
#include "Reduce.h"
#include "Windows.h"

#include <numeric>

namespace tensorspool::native {

namespace {

using X = llvm::ArrayRef<Ir>;

constexpr int64_t kMostResultChannels = 4, kMostSummedChannels = 8, kMostUnrolledTaps = 32;
/// A gradient also multiplies the zeros between strides.
constexpr int64_t kWidestSpacing = 4;

bool isWithin(Ir channels, int64_t most) { return known(channels) > 0 && known(channels) <= most; }

Array wideIn(Emitter& emitter, int operand) {
  Array array = emitter.in(operand);
  return converted(emitter, array, widened(array.dtype));
}

bool defineRounded(Emitter& emitter, const Array& array) {
  return emitter.define(converted(emitter, array, dtypeOf(emitter.op->getResult(0))));
}

/// A view with `count` more axes of length 1 at `axis`.
Array withAxes(Emitter& emitter, const Array& array, int axis, int count) {
  llvm::SmallVector<ViewAxis> axes = axesOf(array);
  axes.insert(axes.begin() + axis, count, {emitter.code.index(1)});
  return view(emitter, array, axes);
}

/// The array at each position of `count` axes from the third on, in row-major order.
std::vector<Array> eachTap(Emitter& emitter, const Array& windows, int count) {
  if (count == 0)
    return {windows};
  std::vector<Array> taps;
  for (int64_t tap = 0; tap < known(windows.dims[2]); ++tap)
    llvm::append_range(taps,
                       eachTap(emitter, rowOf(emitter, windows, 2, emitter.code.index(tap)), count - 1));
  return taps;
}

/// The sum of products, where each factor has the other's dimensions or 1, and the constant 1 at that.
Array sumOfProducts(Emitter& emitter, const Array& a, const Array& b, llvm::ArrayRef<int64_t> axes) {
  Dims dims = a.dims;
  for (auto [dim, other] : llvm::zip(dims, b.dims))
    dim = known(dim) == 1 ? other : dim;
  Arithmetic m{.code = emitter.code, .dtype = a.dtype, .mayFuse = true};
  return reduce(emitter, Reduction::Sum,
                mapped(emitter, a.dtype, dims, {a, b}, 1, [m](X x) { return m.mul(x[0], x[1]); }), axes);
}

/// Images from windows [batch, results or 1, summed, taps..., space...] and weights [results, summed,
/// taps...].
Array weighted(Emitter& emitter, const Array& windows, const Array& weights) {
  Code& code = emitter.code;
  int summed = weights.rank() - 1;
  if (known(weights.dims[0]) != 1 || weights.size() > kMostUnrolledTaps) {
    Array spread = withAxes(emitter, withAxes(emitter, weights, weights.rank(), summed - 1), 0, 1);
    return channelsLast(
        emitter, sumOfProducts(emitter, windows, spread, llvm::to_vector(llvm::seq<int64_t>(2, 2 + summed))));
  }
  std::vector<Array> taps = eachTap(emitter, windows, summed);
  auto factors =
      llvm::map_to_vector(llvm::seq(*weights.size()), [&](int64_t tap) { return code.scalar(weights, tap); });
  Arithmetic m{.code = code, .dtype = windows.dtype, .mayFuse = true};
  return channelsLast(emitter, mapped(emitter, m.dtype, taps[0].dims, taps, taps.size(), [m, factors](X x) {
                        Ir sum = m.number(x[0], 0);
                        for (auto [value, factor] : llvm::zip(x, factors))
                          sum = m.add(sum, m.mul(value, m.code.spread(factor, Code::lanesOf(value))));
                        return sum;
                      }));
}

/// What the three ops of a convolution share. The filter is [taps..., inputs, outputs], or for a depthwise
/// convolution [taps..., channels, 1].
struct Convolution {
  static std::optional<Convolution> of(Emitter& emitter, const Dims& images, const Dims& filter) {
    llvm::StringRef name = tfName(emitter.op);
    size_t rank = name.contains("3D") ? 5 : 4;
    bool isDepthwise = name.starts_with("Depthwise");
    if (images.size() != rank || filter.size() != rank || !isFloating(dtypeOf(emitter.op->getResult(0))) ||
        !llvm::all_of(filter, [](Ir dim) { return known(dim) > 0; }) || images.back() != filter.end()[-2] ||
        (isDepthwise && known(filter.back()) != 1))
      return std::nullopt;
    std::optional<Windows> windows = Windows::of(
        emitter, images, llvm::map_to_vector(llvm::drop_end(filter, 2), [](Ir dim) { return *known(dim); }));
    if (!windows)
      return std::nullopt;
    return Convolution{emitter, *windows, isDepthwise, images.back(),
                       isDepthwise ? images.back() : filter.back()};
  }

  /// The filter with the channels of the result first, then those that are summed, and then the taps.
  Array weights(const Array& filter, bool backwards) const {
    Integers order = llvm::to_vector<4>(llvm::seq<int64_t>(filter.rank()));
    std::rotate(order.begin(), order.end() - 2, order.end());
    if (!backwards && !isDepthwise)
      std::swap(order[0], order[1]);
    return permuted(emitter, reusable(emitter, filter), order);
  }
  /// Windows with an axis for each of the filter's two kinds of channel.
  Array paired(const Array& taps) const { return withAxes(emitter, taps, isDepthwise ? 2 : 1, 1); }

  Array checkedGradient() const {
    return expecting(emitter, wideIn(emitter, 2), windows.outputDims(outputs));
  }

  Emitter& emitter;
  Windows windows;
  bool isDepthwise;
  Ir inputs, outputs;
};

bool convolve(Emitter& emitter) {
  auto convolution = Convolution::of(emitter, emitter.in(0).dims, emitter.in(1).dims);
  if (!convolution || !isWithin(convolution->outputs, kMostResultChannels) ||
      !isWithin(convolution->inputs, kMostSummedChannels))
    return false;
  Array images = wideIn(emitter, 0),
        taps = convolution->windows.over(images, emitter.code.zero(images.dtype));
  return defineRounded(
      emitter, weighted(emitter, convolution->paired(taps), convolution->weights(wideIn(emitter, 1), false)));
}

/// The dimensions in an operand, which are not negative.
std::optional<Dims> dimsIn(Emitter& emitter, int operand) {
  Code& code = emitter.code;
  std::optional<Dims> dims = emitter.integersIn(operand);
  if (!dims || emitter.in(operand).rank() != 1 || dims->size() < 4)
    return std::nullopt;
  for (Ir dim : *dims)
    emitter.check(code.CreateICmpSGE(dim, code.index(0)));
  return dims;
}

bool convolutionInputGradient(Emitter& emitter) {
  std::optional<Dims> images = dimsIn(emitter, 0);
  auto convolution = images ? Convolution::of(emitter, *images, emitter.in(1).dims) : std::nullopt;
  if (!convolution || !isWithin(convolution->inputs, kMostResultChannels) ||
      !isWithin(convolution->outputs, kMostSummedChannels) || convolution->windows.spacing() > kWidestSpacing)
    return false;
  Array taps = convolution->windows.backFrom(convolution->checkedGradient());
  return defineRounded(
      emitter, weighted(emitter, convolution->paired(taps), convolution->weights(wideIn(emitter, 1), true)));
}

bool convolutionFilterGradient(Emitter& emitter) {
  std::optional<Dims> filter = dimsIn(emitter, 1);
  auto convolution = filter ? Convolution::of(emitter, emitter.in(0).dims, *filter) : std::nullopt;
  if (!convolution || !isWithin(convolution->inputs, kMostResultChannels) ||
      !isWithin(convolution->outputs, kMostResultChannels) || emitter.in(0).size() == 0 ||
      emitter.in(2).size() == 0)
    return false;
  Array gradient = emitter.frame.contiguous(channelsFirst(emitter, convolution->checkedGradient()));
  Array taps = convolution->windows.over(wideIn(emitter, 0), emitter.code.zero(gradient.dtype));
  int64_t spatial = gradient.rank() - 2;
  Integers summed{0}, order = llvm::to_vector<4>(llvm::seq<int64_t>(2, gradient.rank()));
  llvm::append_range(summed, llvm::seq(3 + spatial, 3 + 2 * spatial));
  order.append({!convolution->isDepthwise, convolution->isDepthwise});
  Array sums =
      sumOfProducts(emitter, convolution->paired(taps), withAxes(emitter, gradient, 2, 1 + spatial), summed);
  return defineRounded(emitter, permuted(emitter, sums, order));
}

std::optional<Windows> poolingOf(Emitter& emitter, const Dims& images) {
  Integers sizes = intsAttribute(emitter.op, "ksize");
  if (images.size() != 4 || sizes.size() != 4 || sizes[0] != 1 || sizes[3] != 1 ||
      sizes[1] * sizes[2] > kMostUnrolledTaps || !isWithin(images.back(), kMostResultChannels) ||
      !isFloating(dtypeOf(emitter.op->getResult(0))) || stringAttribute(emitter.op, "padding") == "EXPLICIT")
    return std::nullopt;
  return Windows::of(emitter, images, {sizes[1], sizes[2]});
}

/// Images of what `combine` makes of `start` and each tap in turn.
Array folded(Emitter& emitter, const Array& windows, Ir start, const std::function<Ir(Ir, Ir)>& combine) {
  std::vector<Array> taps = eachTap(emitter, windows, 2);
  return channelsLast(emitter, mapped(emitter, windows.dtype, taps[0].dims, taps, taps.size(),
                                      [&code = emitter.code, start, combine](X x) {
                                        return std::accumulate(x.begin(), x.end(),
                                                               code.spread(start, Code::lanesOf(x[0])),
                                                               combine);
                                      }));
}

Array sumOfTaps(Emitter& emitter, const Array& windows) {
  return folded(emitter, windows, emitter.code.zero(windows.dtype),
                [m = Arithmetic{emitter.code, windows.dtype}](Ir a, Ir b) { return m.add(a, b); });
}

Array perTap(Emitter& emitter, const Array& images, const Windows& windows) {
  return mapped(emitter, images.dtype, images.dims, {images, windows.tapsInside(images.dtype)}, 4,
                [m = Arithmetic{emitter.code, images.dtype}](X x) { return m.divide(x[0], x[1]); });
}

/// Recipes are read along their last axis, so those with several channels are computed by rows first.
Array byRows(Emitter& emitter, const Array& images) {
  return known(images.dims.back()) == 1
             ? images
             : channelsLast(emitter, emitter.frame.contiguous(channelsFirst(emitter, images)));
}

bool averagePool(Emitter& emitter) {
  std::optional<Windows> windows = poolingOf(emitter, emitter.in(0).dims);
  if (!windows)
    return false;
  Array images = wideIn(emitter, 0),
        sums = sumOfTaps(emitter, windows->over(images, emitter.code.zero(images.dtype)));
  return defineRounded(emitter, byRows(emitter, perTap(emitter, sums, *windows)));
}

bool averagePoolGradient(Emitter& emitter) {
  std::optional<Dims> images = dimsIn(emitter, 0);
  std::optional<Windows> windows = images ? poolingOf(emitter, *images) : std::nullopt;
  if (!windows || windows->spacing() > kWidestSpacing)
    return false;
  Array gradient = expecting(emitter, wideIn(emitter, 1), windows->outputDims(images->back()));
  return defineRounded(
      emitter, byRows(emitter, sumOfTaps(emitter, windows->backFrom(perTap(emitter, gradient, *windows)))));
}

/// As in TensorFlow, the search starts from the lowest finite number, and passes over NaN.
bool maximumPool(Emitter& emitter) {
  Array images = emitter.in(0);
  std::optional<Windows> windows = poolingOf(emitter, images.dims);
  if (!windows || isHalf(images.dtype))
    return false;
  llvm::Type* type = emitter.code.typeOf(images.dtype);
  Ir lowest =
      llvm::ConstantFP::get(type, llvm::APFloat::getLargest(type->getFltSemantics(), /*Negative=*/true));
  auto larger = [m = Arithmetic{emitter.code, images.dtype}](Ir a, Ir b) {
    return m.select(m.less(a, b), b, a);
  };
  return emitter.define(byRows(emitter, folded(emitter, windows->over(images, lowest), lowest, larger)));
}

} // namespace

void addStencilForms(InlineForms& forms) {
  forms["Conv2D"] = forms["Conv3D"] = forms["DepthwiseConv2dNative"] = convolve;
  forms["Conv2DBackpropInput"] = forms["Conv3DBackpropInputV2"] =
      forms["DepthwiseConv2dNativeBackpropInput"] = convolutionInputGradient;
  forms["Conv2DBackpropFilter"] = forms["Conv3DBackpropFilterV2"] =
      forms["DepthwiseConv2dNativeBackpropFilter"] = convolutionFilterGradient;
  forms["AvgPool"] = averagePool;
  forms["AvgPoolGrad"] = averagePoolGradient;
  forms["MaxPool"] = maximumPool;
}

} // namespace tensorspool::native
