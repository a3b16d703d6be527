// The windows of a convolution or a pooling, as a view of images that are laid out channel by channel.
// Vectors then run along the rows, however few the channels are.
#pragma once

#include "Recipes.h"

namespace tensorspool::native {

/// [batch, space..., channels] as [batch, channels, space...], and back.
Array channelsFirst(Emitter& emitter, const Array& images);
Array channelsLast(Emitter& emitter, const Array& planes);

class Windows {
public:
  /// From the op's attributes, for images of these dimensions. Checks them. Nothing where the kernel must
  /// decide.
  static std::optional<Windows> of(Emitter& emitter, const Dims& images, llvm::ArrayRef<int64_t> sizes);

  /// Of the output images.
  Dims outputDims(Ir channels) const;
  /// The product of the strides.
  int64_t spacing() const;

  /// [batch, channels, taps..., output space...]: what each tap of each window sees, and `border` outside.
  Array over(const Array& images, Ir border) const;
  /// [batch, channels, taps..., input space...]: the outputs that each input has fed through each tap, and
  /// zeros.
  Array backFrom(const Array& outputs) const;
  /// How many taps of each window lie inside the image, for broadcasting to the output images.
  Array tapsInside(DType dtype) const;

private:
  struct Axis {
    int64_t extent() const { return (size - 1) * dilation + 1; }
    int64_t size, stride, dilation;
    Ir input, output, before, after;
  };
  /// Where images lie along one axis of larger ones.
  struct Placement {
    Ir length, first;
    int64_t step;
  };

  Windows(Emitter& emitter, Ir batch) : emitter_(emitter), batch_(batch) {}
  Array framed(const Array& images, llvm::ArrayRef<Placement> placements, Ir border) const;
  Array slide(const Array& planes, bool backwards) const;

  Emitter& emitter_;
  Ir batch_;
  llvm::SmallVector<Axis, 3> axes_;
};

} // namespace tensorspool::native
