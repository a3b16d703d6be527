// Ops on batches of images. A frozen graph records no shapes, so without these nothing after a convolution
// would have a rank, and nothing would fuse.
#include "Rules.h"

namespace tensorspool {

using runtime::Shape;

namespace {

int64_t dimOf(const Shape& shape, int rank, int axis) { return shape.rank() == rank ? shape[axis] : -1; }

/// The first operand's batch of images, with any size and these channels.
void giveImages(Inference& at, int rank, int64_t channels) {
  Shape shape = unknownDims(rank);
  if (!stringAttribute(at.op, "data_format").starts_with("NC")) {
    shape[0] = dimOf(at.shape(0), rank, 0);
    shape[rank - 1] = channels;
    at.give(shape);
  }
}

template <int Rank>
void convolution(Inference& at) {
  giveImages(at, Rank, dimOf(at.shape(1), Rank, Rank - 1));
}

void depthwiseConvolution(Inference& at) {
  giveImages(at, 4, at.shape(1).rank() == 4 ? elementCount(at.shape(1).from(2)) : -1);
}

void pooling(Inference& at) {
  Integers sizes = intsAttribute(at.op, "ksize"), strides = intsAttribute(at.op, "strides");
  if (sizes.size() == 4 && strides.size() == 4 && sizes[0] == 1 && sizes[3] == 1 && strides[0] == 1 &&
      strides[3] == 1)
    giveImages(at, 4, dimOf(at.shape(0), 4, 3));
}

void giveResized(Inference& at, int64_t count, const Shape& size) {
  at.give({count, dimOf(size, 2, 0), dimOf(size, 2, 1), dimOf(at.shape(0), 4, 3)});
}

} // namespace

void addImageRules(Rules& rules) {
  rules["Conv2D"] = convolution<4>;
  rules["Conv3D"] = convolution<5>;
  rules["DepthwiseConv2dNative"] = depthwiseConvolution;
  rules["MaxPool"] = rules["AvgPool"] = pooling;
  rules["ResizeBilinear"] = rules["ResizeNearestNeighbor"] = [](Inference& at) {
    giveResized(at, dimOf(at.shape(0), 4, 0), at.shapeIn(1));
  };
  rules["ImageProjectiveTransformV2"] = rules["ImageProjectiveTransformV3"] = [](Inference& at) {
    giveResized(at, dimOf(at.shape(0), 4, 0), at.shapeIn(2));
  };
  rules["CropAndResize"] = [](Inference& at) { giveResized(at, dimOf(at.shape(1), 2, 0), at.shapeIn(3)); };
}

} // namespace tensorspool
