// The windows of a convolution as the rows of a matrix that is never written out. Once the images are padded,
// each element lies at the offset of its window plus that of its tap and channel, which gemm() can read.
#pragma once

#include "Windows.h"
#include "tensorspool/runtime/Gemm.h"

namespace tensorspool::runtime {

/// The windows in bands, each of which is padded just before it is used and stays in the cache.
class Patches {
public:
  /// A row takes `groupChannels` of each pixel's channels.
  Patches(const Windows& windows, const Tensor& images, int64_t groupChannels);

  int64_t bandCount() const {
    return bandsPerImage_ * ((windows_.images() + imagesPerBand_ - 1) / imagesPerBand_);
  }
  /// At most.
  int64_t windowsPerBand() const { return std::ssize(rows_); }

  struct Band {
    int64_t firstWindow, windowCount;
    Tensor padded;
  };
  Band band(int64_t index) const;
  template <class T>
  GatheredView<T> rowsOf(const Band& band, int64_t group) const {
    return {band.padded.data<T>() + group * groupChannels_, rows_.data(), columns_.data()};
  }

private:
  /// One axis of a padded band. Tap t of window w is at `w * windowStep + t * tapStep`.
  struct Layout {
    int64_t windows, windowStep, tapStep, size;
  };
  static Layout layoutOf(const Windows::Axis& axis, int64_t windows);
  /// The place in the image that a place in the band holds. It may be outside.
  int64_t sourceOf(int axis, int64_t firstWindow, int64_t place) const;
  void padLine(std::byte* to, const std::byte* line, int64_t firstWindow) const;

  const Windows& windows_;
  const Tensor& images_;
  int64_t groupChannels_, pixelBytes_;
  int cutAxis_ = 0;
  int64_t imagesPerBand_ = 1, bandsPerImage_ = 1;
  std::array<Layout, 3> layouts_;
  bool needsCopy_ = false;
  std::vector<int64_t> rows_, columns_;
};

} // namespace tensorspool::runtime
