// Contrast, saturation and hue. As in TensorFlow, nothing is clipped to the range of a pixel.
#include "common/Compute.h"

namespace tensorspool::runtime {
namespace {

/// A colour as its least and greatest channel, and its hue in sixths of a turn from red.
template <class T>
struct Colour {
  static Colour of(const T* rgb) {
    auto [red, green, blue] = std::array{rgb[0], rgb[1], rgb[2]};
    T low = std::min({red, green, blue}), high = std::max({red, green, blue}), range = high - low;
    T hue = range <= 0      ? 0
            : red == high   ? (green - blue) / range
            : green == high ? (blue - red) / range + 2
                            : (red - green) / range + 4;
    return {low, high, hue < 0 ? hue + 6 : hue};
  }
  T saturation() const { return high > 0 ? (high - low) / high : 0; }
  void writeTo(T* rgb) const {
    auto channel = [&](T share) { return low + (high - low) * std::clamp<T>(share, 0, 1); };
    rgb[0] = channel(std::abs(hue - 3) - 1);
    rgb[1] = channel(2 - std::abs(hue - 2));
    rgb[2] = channel(2 - std::abs(hue - 4));
  }
  T low, high, hue;
};

/// Calls `change(from, to)` on each pixel.
template <class Change>
void mapPixels(KernelCall& call, int leastRank, const Change& change) {
  const Tensor& images = call.input(0);
  requireRankAtLeast(images, leastRank, "input");
  int64_t channels = images.dim(images.rank() - 1);
  require(channels == 3, "input must have 3 channels but instead has ", channels, " channels.");
  Tensor& result = call.output(0, images.shape());
  dispatch<kFloats>(images.dtype(), [&]<class T>() {
    const T* from = images.data<T>();
    T* to = numbers<T>(result);
    parallelFor(images.size() / 3, 30, [&](int64_t begin, int64_t end) {
      for (int64_t pixel = begin; pixel < end; ++pixel)
        change(from + 3 * pixel, to + 3 * pixel);
    });
  });
}

void adjustHue(KernelCall& call) {
  double turns = realScalarIn(call.input(1), "delta"), sixths = 6 * (turns - std::floor(turns));
  mapPixels(call, 3, [&]<class T>(const T* from, T* to) {
    auto colour = Colour<T>::of(from);
    colour.hue += static_cast<T>(sixths);
    colour.hue -= colour.hue >= 6 ? 6 : 0;
    colour.writeTo(to);
  });
}

void adjustSaturation(KernelCall& call) {
  double scale = realScalarIn(call.input(1), "scale");
  mapPixels(call, 3, [&]<class T>(const T* from, T* to) {
    auto colour = Colour<T>::of(from);
    colour.low = colour.high - colour.high * std::clamp<T>(colour.saturation() * static_cast<T>(scale), 0, 1);
    colour.writeTo(to);
  });
}

void toHsv(KernelCall& call) {
  mapPixels(call, 1, []<class T>(const T* rgb, T* hsv) {
    auto colour = Colour<T>::of(rgb);
    std::ranges::copy(std::array{colour.hue / 6, colour.saturation(), colour.high}, hsv);
  });
}

void fromHsv(KernelCall& call) {
  mapPixels(call, 1, []<class T>(const T* hsv, T* rgb) {
    Colour<T>{(1 - hsv[1]) * hsv[2], hsv[2], 6 * hsv[0]}.writeTo(rgb);
  });
}

void adjustContrast(KernelCall& call) {
  const Tensor& images = call.input(0);
  requireRankAtLeast(images, 3, "input");
  auto factor = static_cast<float>(realScalarIn(call.input(1), "contrast_factor"));
  int64_t channels = images.dim(images.rank() - 1), size = sizeFromAxis(images.shape(), images.rank() - 3);
  const float* from = numbers<float>(images);
  float* to = numbers<float>(call.output(0, images.shape()));
  if (size == 0)
    return;
  auto pixels = static_cast<double>(sizeOfAxes(images.shape(), images.rank() - 3, images.rank() - 1));
  parallelFor(images.size() / size, 3 * size, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * size; first < end * size; first += size)
      for (int64_t channel = first; channel < first + channels; ++channel) {
        double sum = 0;
        for (int64_t at = channel; at < first + size; at += channels)
          sum += from[at];
        auto mean = static_cast<float>(sum / pixels);
        for (int64_t at = channel; at < first + size; at += channels)
          to[at] = (from[at] - mean) * factor + mean;
      }
  });
}

} // namespace

KernelTable colourKernels() {
  static constexpr Kernel kTable[] = {
      widening<kFloat32, adjustContrast>("AdjustContrastv2"),
      widening<kFloat32, adjustHue>("AdjustHue"),
      widening<kFloat32, adjustSaturation>("AdjustSaturation"),
      widening<kFloats, toHsv>("RGBToHSV"),
      widening<kFloats, fromHsv>("HSVToRGB"),
  };
  return kTable;
}

} // namespace tensorspool::runtime
