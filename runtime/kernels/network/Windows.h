// Where the windows of a convolution or a pooling lie on a batch of images, whose channels come last.
#pragma once

#include "common/Compute.h"

namespace tensorspool::runtime {

/// A list attribute with one entry for each axis of the images. Absent, it is all ones.
Shape perAxisAttribute(const KernelCall& call, std::string_view name, int rank);

/// A *pixel* is the channels at one place of one image, and a *tap* one place of a window. Both are numbered
/// in row-major order, pixels through the whole batch. There is one window for each pixel of the output.
class Windows {
public:
  /// `window` has the spatial axes only, and the others all axes. The call gives the padding.
  Windows(const KernelCall& call, const Shape& input, const Shape& window, const Shape& strides,
          const Shape& dilations);

  Shape outputShape(int64_t channels) const { return Shape(outputPixels_).append(channels); }
  int64_t images() const { return outputPixels_[0]; }
  int64_t perImage() const { return axes_[0].output * axes_[1].output * axes_[2].output; }
  int64_t count() const { return images() * perImage(); }
  int64_t taps() const { return axes_[0].window * axes_[1].window * axes_[2].window; }
  /// Whether each window is just the pixel in its own place.
  bool arePixels() const;

  /// Where tap 0 of a window is along one axis, and the taps that are inside the image.
  struct Span {
    int64_t origin, begin, end;
  };
  struct Axis {
    int64_t input = 1, output = 1, window = 1, stride = 1, dilation = 1, padding = 0;

    Span span(int64_t position) const {
      int64_t origin = position * stride - padding;
      if (origin >= 0 && origin + (window - 1) * dilation < input)
        return {origin, 0, window};
      auto tapsBefore = [&](int64_t place) {
        return std::clamp<int64_t>((place - origin + dilation - 1) / dilation, 0, window);
      };
      return {origin, tapsBefore(0), tapsBefore(input)};
    }
  };

  /// Depth, height and width.
  const Axis& axis(int index) const { return axes_[index]; }

  struct Window {
    int64_t index, image;
    Span z, y, x;

    int64_t pixels() const { return (z.end - z.begin) * (y.end - y.begin) * (x.end - x.begin); }
  };

  /// Calls `visit(window)` for the windows [begin, end).
  template <class Visit>
  [[gnu::always_inline]] void forEach(int64_t begin, int64_t end, const Visit& visit) const {
    const auto& [deep, high, wide] = axes_;
    while (begin < end) {
      int64_t line = begin / wide.output, plane = line / high.output;
      Window window{begin, plane / deep.output, deep.span(plane % deep.output),
                    high.span(line % high.output)};
      for (int64_t x = begin % wide.output; x < wide.output && begin < end; ++x, window.index = ++begin) {
        window.x = wide.span(x);
        [[clang::always_inline]] visit(window);
      }
    }
  }

  /// The same as `visit.operator()<Count>(window)`. Count is `Group` for a window that stands for so many
  /// neighbours, none of which reaches past the image's sides, and otherwise 1.
  template <int Group, class Visit>
  [[gnu::always_inline]] void forEachGroup(int64_t begin, int64_t end, const Visit& visit) const {
    const Axis& wide = axes_[2];
    int64_t reach = (Group - 1) * wide.stride + (wide.window - 1) * wide.dilation;
    int64_t next = begin;
    forEach(begin, end, [&](const Window& window) {
      if (window.index < next)
        return;
      if (window.x.origin < 0 || window.x.origin + reach >= wide.input || window.index + Group > end)
          [[clang::always_inline]]
        return visit.template operator()<1>(window);
      [[clang::always_inline]] visit.template operator()<Group>(window);
      next = window.index + Group;
    });
  }

  /// Along the last spatial axis: how many windows lie side by side, their taps, and how far apart they are.
  int64_t across() const { return axes_[2].output; }
  int64_t tapsAcross() const { return axes_[2].window; }
  int64_t strideAcross() const { return axes_[2].stride; }
  bool canJoin() const { return axes_[2].dilation == 1 && axes_[2].stride < axes_[2].window; }
  /// Windows that each cover `count` neighbours of these. The last of a row may reach past the image.
  Windows joined(int64_t count) const;

  bool hasStrides() const { return axes_[0].stride > 1 || axes_[1].stride > 1 || axes_[2].stride > 1; }
  /// Without strides, the windows on the output that hold, last tap first, whatever each input pixel adds to.
  Windows reversed() const;

  /// Calls `visit(tap, pixel, length)` for each run of consecutive taps on consecutive pixels of the input.
  /// Taps on the padding are left out.
  template <class Visit>
  [[gnu::always_inline]] void forEachRun(const Window& window, const Visit& visit) const {
    const auto& [deep, high, wide] = axes_;
    const auto& [index, image, z, y, x] = window;
    int64_t run = wide.dilation == 1 ? x.end - x.begin : 1;
    for (int64_t k = z.begin; k < z.end; ++k)
      for (int64_t j = y.begin; j < y.end; ++j) {
        int64_t row =
            (image * deep.input + z.origin + k * deep.dilation) * high.input + y.origin + j * high.dilation;
        for (int64_t i = x.begin; i < x.end; i += run) [[clang::always_inline]]
          visit((k * high.window + j) * wide.window + i, row * wide.input + x.origin + i * wide.dilation,
                run);
      }
  }

  /// Calls `visit(tap, pixel)` for each tap that is not on the padding.
  template <class Visit>
  [[gnu::always_inline]] void forEachTap(const Window& window, const Visit& visit) const {
    forEachRun(window, [&](int64_t tap, int64_t pixel, int64_t length) {
#pragma clang loop unroll(disable)
      for (int64_t i = 0; i < length; ++i) [[clang::always_inline]]
        visit(tap + i, pixel + i);
    });
  }

private:
  std::array<Axis, 3> axes_; ///< Flat images have a depth of 1.
  Shape outputPixels_;
};

} // namespace tensorspool::runtime
