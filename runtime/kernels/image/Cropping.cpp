#include "common/Compute.h"

namespace tensorspool::runtime {
namespace {

/// Where one row, or column, of a crop lies in its image.
struct Sample {
  bool isInside;
  int64_t low, high, nearest;
  float fraction;
};

/// In float32 and in TensorFlow's order, since rounding decides what lies inside.
void findSamples(float from, float to, int64_t imageSize, std::span<Sample> samples) {
  auto last = static_cast<float>(imageSize - 1);
  float step = samples.size() > 1 ? (to - from) * last / static_cast<float>(samples.size() - 1) : 0;
  for (size_t index = 0; index < samples.size(); ++index) {
    float start = from * last, offset = static_cast<float>(index) * step;
    float place = samples.size() > 1 ? start + offset : static_cast<float>(0.5 * (from + to) * last);
    auto pixel = [&](float rounded) { return std::min(static_cast<int64_t>(rounded), imageSize - 1); };
    samples[index] = place >= 0 && place <= last
                         ? Sample{true, pixel(std::floor(place)), pixel(std::ceil(place)),
                                  pixel(std::round(place)), place - std::floor(place)}
                         : Sample{};
  }
}

float between(float from, float to, float fraction) { return from + (to - from) * fraction; }

void cropAndResize(KernelCall& call) {
  const Tensor &images = call.input(0), &boxes = call.input(1);
  requireRank(images, 4, "input image");
  require(images.dim(1) > 0 && images.dim(2) > 0, "image dimensions must be positive");
  Integers imageOfBox(call.input(2));
  require((boxes.size() == 0 && imageOfBox.size() == 0) ||
              (call.input(2).rank() == 1 && boxes.shape() == Shape{imageOfBox.size(), 4}),
          "boxes must have 4 columns and a row for each box_index, but has shape ", boxes.shape());
  Shape size = vectorIn(call.input(3), "crop_size");
  require(size.rank() == 2 && size[0] > 0 && size[1] > 0, "crop_size must be two positive numbers");
  for (int64_t box = 0; box < imageOfBox.size(); ++box)
    if (!isIndexInto(imageOfBox[box], images.dim(0)))
      fail(Code::OutOfRange, "box_index has values outside [0, batch_size)");
  const float* corners = numbers<float>(boxes);
  require(std::all_of(corners, corners + boxes.size(), [](float value) { return std::isfinite(value); }),
          "Boxes contains at least one element that is not finite");

  int64_t height = images.dim(1), width = images.dim(2), depth = images.dim(3);
  auto* crops = call.output(0, {imageOfBox.size(), size[0], size[1], depth}).data<float>();
  bool isNearest = call.attribute<std::string>("method") == "nearest";
  float outside = call.attribute<float>("extrapolation_value");
  dispatch<kFloats | kIndices>(images.dtype(), [&]<class T>() {
    parallelFor(imageOfBox.size(), 6 * size.size() * depth, [&](int64_t begin, int64_t end) {
      std::vector<Sample> rows(size[0]), columns(size[1]);
      float* out = crops + begin * size.size() * depth;
      for (int64_t box = begin; box < end; ++box) {
        findSamples(corners[4 * box], corners[4 * box + 2], height, rows);
        findSamples(corners[4 * box + 1], corners[4 * box + 3], width, columns);
        const T* image = images.data<T>() + imageOfBox[box] * height * width * depth;
        for (const Sample& y : rows)
          for (const Sample& x : columns)
            for (int64_t channel = 0; channel < depth; ++channel) {
              auto at = [&](int64_t row, int64_t column) {
                return static_cast<float>(image[(row * width + column) * depth + channel]);
              };
              *out++ = !y.isInside || !x.isInside ? outside
                       : isNearest
                           ? at(y.nearest, x.nearest)
                           : between(between(at(y.low, x.low), at(y.low, x.high), x.fraction),
                                     between(at(y.high, x.low), at(y.high, x.high), x.fraction), y.fraction);
            }
      }
    });
  });
}

} // namespace

KernelTable croppingKernels() {
  static constexpr Kernel kTable[] = {widening<kFloats | kIndices, cropAndResize>("CropAndResize")};
  return kTable;
}

} // namespace tensorspool::runtime
