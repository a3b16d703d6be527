// Projective transforms, by which Keras rotates, zooms and shifts images. Places are computed in float32 and
// in TensorFlow's order, since rounding decides which pixel is nearest.
#include "common/Compute.h"

namespace tensorspool::runtime {
namespace {

enum class Border { Constant, Reflect, Wrap, Nearest };

std::optional<Border> borderOf(const Attributes& attributes) {
  constexpr std::array<std::string_view, 4> kNames{"CONSTANT", "REFLECT", "WRAP", "NEAREST"};
  const auto* name = std::ranges::find(kNames, attributes.getOr<std::string>("fill_mode", "CONSTANT"));
  return name == kNames.end() ? std::nullopt : std::optional(static_cast<Border>(name - kNames.begin()));
}

/// The place in an axis of `size` pixels that stands for one outside it.
float inside(float place, float size, Border border) {
  float last = size - 1;
  if (border == Border::Constant || (place >= 0 && place <= last))
    return place;
  if (border == Border::Reflect) {
    float period = 2 * size;
    place -= period * std::trunc(place / period);
    place = place < -size   ? place + period
            : place < 0     ? -place - 1
            : place >= size ? period - place - 1
                            : place;
  } else if (border == Border::Wrap && last > 0) {
    place -= size * (std::trunc(place / last) - (place < 0 ? 1.F : 0.F));
  }
  return std::max(0.F, std::min(place, last));
}

template <class T>
struct Image {
  /// The channels of a pixel, whose place is in whole numbers.
  const T* at(float y, float x) const {
    bool isInside = y >= 0 && x >= 0 && y < static_cast<float>(height) && x < static_cast<float>(width);
    return isInside ? pixels + (static_cast<int64_t>(y) * width + static_cast<int64_t>(x)) * depth : filler;
  }

  void interpolate(float y, float x, T* to) const {
    float top = std::floor(y), left = std::floor(x), bottom = top + 1, right = left + 1;
    std::array corners{at(top, left), at(top, right), at(bottom, left), at(bottom, right)};
    for (int64_t channel = 0; channel < depth; ++channel) {
      auto along = [&](int row) {
        return (right - x) * static_cast<float>(corners[2 * row][channel]) +
               (x - left) * static_cast<float>(corners[2 * row + 1][channel]);
      };
      to[channel] = narrowed((bottom - y) * along(0) + (y - top) * along(1));
    }
  }

  static T narrowed(float value) {
    if constexpr (std::is_integral_v<T>)
      if (!(std::abs(value) < -static_cast<float>(std::numeric_limits<T>::min())))
        return std::numeric_limits<T>::min();
    return static_cast<T>(value);
  }

  const T *pixels, *filler;
  int64_t height, width, depth;
};

void transform(KernelCall& call) {
  const Tensor &images = call.input(0), &transforms = call.input(1);
  require(images.rank() == 4, "Input images must have rank 4");
  require(transforms.rank() == 2 && (transforms.dim(0) == images.dim(0) || transforms.dim(0) == 1) &&
              transforms.dim(1) == 8,
          "Input transform should be num_images x 8 or 1 x 8");
  Shape size = vectorIn(call.input(2), "output shape");
  require(size.rank() == 2, "output shape must have two elements");
  require(size[0] > 0 && size[1] > 0, "output dimensions must be positive");
  auto fill = static_cast<float>(call.inputCount() > 3 ? realScalarIn(call.input(3), "fill_value") : 0);
  Border border = borderOf(call.attributes()).value_or(Border::Constant);
  bool isNearest = call.attribute<std::string>("interpolation") == "NEAREST";
  int64_t height = images.dim(1), width = images.dim(2), depth = images.dim(3);
  const float* matrices = numbers<float>(transforms);
  Tensor& result = call.output(0, {images.dim(0), size[0], size[1], depth});
  dispatch<kFloats | kIndices>(images.dtype(), [&]<class T>() {
    std::vector<T> filler(depth, Image<T>::narrowed(fill));
    parallelFor(images.dim(0) * size[0], size[1] * (20 + 8 * depth), [&](int64_t begin, int64_t end) {
      T* to = numbers<T>(result) + begin * size[1] * depth;
      for (int64_t row = begin; row < end; ++row) {
        int64_t index = row / size[0];
        Image<T> image{images.data<T>() + index * height * width * depth, filler.data(), height, width,
                       depth};
        const float* m = matrices + (transforms.dim(0) == 1 ? 0 : 8 * index);
        for (int64_t column = 0; column < size[1]; ++column, to += depth) {
          auto x = static_cast<float>(column), y = static_cast<float>(row % size[0]);
          float scale = m[6] * x + m[7] * y + 1;
          float fromX = inside((m[0] * x + m[1] * y + m[2]) / scale, static_cast<float>(width), border);
          float fromY = inside((m[3] * x + m[4] * y + m[5]) / scale, static_cast<float>(height), border);
          if (scale == 0)
            std::ranges::copy(filler, to);
          else if (isNearest)
            std::copy_n(image.at(std::round(fromY), std::round(fromX)), depth, to);
          else
            image.interpolate(fromY, fromX, to);
        }
      }
    });
  });
}

bool acceptsTransform(const Attributes& attributes) {
  std::string interpolation = attributes.getOr<std::string>("interpolation", "");
  return borderOf(attributes) && (interpolation == "NEAREST" || interpolation == "BILINEAR");
}

} // namespace

KernelTable warpingKernels() {
  static constexpr Kernel kTable[] = {
      widening<kFloats | kIndices, transform>("ImageProjectiveTransformV2", acceptsTransform),
      widening<kFloats | kIndices, transform>("ImageProjectiveTransformV3", acceptsTransform)};
  return kTable;
}

} // namespace tensorspool::runtime
