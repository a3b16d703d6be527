#include "common/Compute.h"
#include "common/Copy.h"
#include "elementwise/Arithmetic.h"

#include <cmath>

namespace tensorspool::runtime {
namespace {

/// The two rows, or columns, of an image between which one of the resized image lies.
struct Neighbours {
  int64_t low, high, nearest;
  float fraction;
};

/// Places are found in float32, as in TensorFlow, since their rounding decides which pixel is nearest.
std::vector<Neighbours> neighboursAlong(const KernelCall& call, int64_t original, int64_t resized) {
  bool corners = call.attribute<bool>("align_corners"), centres = call.attribute<bool>("half_pixel_centers");
  require(!corners || !centres, "If half_pixel_centers is True, align_corners must be False.");
  require(resized > 0, "output dimensions must be positive");
  require(original > 0, "input image must be of non-zero size");
  int64_t ends = corners && resized > 1;
  float scale = static_cast<float>(original - ends) / static_cast<float>(resized - ends),
        shift = centres ? 0.5F : 0;
  auto inside = [&](float place) {
    return std::clamp<int64_t>(static_cast<int64_t>(place), 0, original - 1);
  };
  std::vector<Neighbours> all;
  for (int64_t index = 0; index < resized; ++index) {
    float scaled = (static_cast<float>(index) + shift) * scale, place = scaled - shift;
    all.push_back({inside(std::floor(place)), inside(std::ceil(place)),
                   inside(corners ? std::round(scaled) : std::floor(scaled)), place - std::floor(place)});
  }
  return all;
}

/// Calls `body(pixel, image, y, x)` for each pixel of the resized images. `image` is the first row of its
/// original.
template <class Body>
void forEachPixel(const KernelCall& call, const Shape& original, const Shape& resized, const Body& body) {
  std::vector<Neighbours> rows = neighboursAlong(call, original[1], resized[1]),
                          columns = neighboursAlong(call, original[2], resized[2]);
  parallelFor(original[0], 4 * sizeFromAxis(resized, 1), [&](int64_t begin, int64_t end) {
    for (int64_t image = begin, pixel = begin * resized[1] * resized[2]; image < end; ++image)
      for (const Neighbours& y : rows)
        for (const Neighbours& x : columns)
          body(pixel++, image * original[1], y, x);
  });
}

/// The shape of the first input, with another height and width.
Shape withSize(const KernelCall& call, const Shape& size) {
  const Tensor& images = call.input(0);
  require(images.rank() == 4, "input must be 4-dimensional", images.shape());
  require(size.rank() == 2, "shape_t must have two elements");
  require(images.dim(3) > 0, "image must have at least one channel");
  return {images.dim(0), size[0], size[1], images.dim(3)};
}

void resizeNearest(KernelCall& call) {
  const Tensor& images = call.input(0);
  Tensor& result = call.setOutput(0, Tensor(images.dtype(), withSize(call, shapeIn(call.input(1), "size"))));
  RowCopy copy(images.dtype(), images.dim(3));
  forEachPixel(call, images.shape(), result.shape(),
               [&](int64_t pixel, int64_t image, Neighbours y, Neighbours x) {
                 copy(result.data(), pixel, images.data(), (image + y.nearest) * images.dim(2) + x.nearest);
               });
}

void resizeNearestGrad(KernelCall& call) {
  const Tensor& gradient = call.input(0);
  Tensor& result =
      call.setOutput(0, Tensor::zeros(gradient.dtype(), withSize(call, shapeIn(call.input(1), "size"))));
  int64_t channels = gradient.dim(3);
  forEachPixel(call, result.shape(), gradient.shape(),
               [&](int64_t pixel, int64_t image, Neighbours y, Neighbours x) {
                 addInto(gradient.dtype(),
                         addressOf(result, ((image + y.nearest) * result.dim(2) + x.nearest) * channels),
                         addressOf(gradient, pixel * channels), channels);
               });
}

void resizeBilinear(KernelCall& call) {
  Shape shape = withSize(call, shapeIn(call.input(1), "size"));
  Tensor images = convert(call.input(0), DType::Float32);
  std::vector<Neighbours> rows = neighboursAlong(call, images.dim(1), shape[1]),
                          columns = neighboursAlong(call, images.dim(2), shape[2]);
  // Interpolation would turn an infinity into NaN.
  if (shape == images.shape()) {
    call.setOutput(0, std::move(images));
    return;
  }
  float* result = numbers<float>(call.output(0, shape));
  int64_t channels = shape[3], length = shape[2] * channels;
  parallelFor(shape[0] * shape[1], 2 * length, [&](int64_t begin, int64_t end) {
    // A row of the original is stretched once, for all the rows that lie next to it.
    Tensor stretched(DType::Float32, {2, length});
    int64_t held[2] = {-1, -1};
    auto stretch = [&](int64_t row) {
      float* line = stretched.data<float>() + row % 2 * length;
      if (std::exchange(held[row % 2], row) == row)
        return line;
      const float* from = images.data<float>() + row * images.dim(2) * channels;
      for (float* to = line; const Neighbours& x : columns) {
        const float *left = from + x.low * channels, *right = from + x.high * channels;
#pragma clang loop vectorize(assume_safety) interleave_count(1)
        for (int64_t channel = 0; channel < channels; ++channel)
          to[channel] = left[channel] + (right[channel] - left[channel]) * x.fraction;
        to += channels;
      }
      return line;
    };
    for (int64_t row = begin; row < end; ++row) {
      Neighbours y = rows[row % shape[1]];
      int64_t first = row / shape[1] * images.dim(1);
      const float *top = stretch(first + y.low), *bottom = stretch(first + y.high);
      float* to = result + row * length;
      for (int64_t i = 0, count = length; i < count; ++i)
        to[i] = top[i] + (bottom[i] - top[i]) * y.fraction;
    }
  });
}

void resizeBilinearGrad(KernelCall& call) {
  const Tensor& gradient = call.input(0);
  requireRank(call.input(1), 4, "original_image");
  Tensor result = Tensor::zeros(DType::Float32, withSize(call, call.input(1).shape().slice(1, 3)));
  int64_t width = result.dim(2), channels = result.dim(3);
  float *from = numbers<float>(gradient), *to = result.data<float>();
  forEachPixel(
      call, result.shape(), gradient.shape(), [=](int64_t pixel, int64_t image, Neighbours y, Neighbours x) {
        for (auto [row, high] : {std::pair(y.low, 1 - y.fraction), std::pair(y.high, y.fraction)})
          for (auto [column, wide] : {std::pair(x.low, 1 - x.fraction), std::pair(x.high, x.fraction)})
            for (int64_t channel = 0; channel < channels; ++channel)
              to[((image + row) * width + column) * channels + channel] +=
                  from[pixel * channels + channel] * high * wide;
      });
  call.setOutput(0, convert(std::move(result), call.outputType(0)));
}

} // namespace

KernelTable resizingKernels() {
  static constexpr Kernel kTable[] = {
      {"ResizeNearestNeighbor", resizeNearest},
      {"ResizeNearestNeighborGrad", resizeNearestGrad},
      {"ResizeBilinear", resizeBilinear},
      {"ResizeBilinearGrad", resizeBilinearGrad},
  };
  return kTable;
}

} // namespace tensorspool::runtime
