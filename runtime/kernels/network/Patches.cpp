#include "Patches.h"

#include "common/Copy.h"

namespace tensorspool::runtime {
namespace {

/// Enough rows that reading the filter, and the borders that bands share, cost little.
constexpr int64_t kWindowsPerBand = 512;

/// Each offset is followed by `count - 1` more, `step` apart.
void extend(std::vector<int64_t>& offsets, int64_t count, int64_t step) {
  int64_t before = std::ssize(offsets);
  offsets.resize(before * count);
  for (int64_t index = before - 1; index >= 0 && count > 1; --index)
    for (int64_t first = offsets[index], each = 0; each < count; ++each)
      offsets[index * count + each] = first + each * step;
}

} // namespace

Patches::Layout Patches::layoutOf(const Windows::Axis& axis, int64_t windows) {
  // Where strides or dilations skip most of the image, each window has its own copy of its taps.
  int64_t span = addDims((windows - 1) * axis.stride, (axis.window - 1) * axis.dilation + 1);
  return span / 4 > windows * axis.window ? Layout{windows, axis.window, 1, windows * axis.window}
                                          : Layout{windows, axis.stride, axis.dilation, span};
}

Patches::Patches(const Windows& windows, const Tensor& images, int64_t groupChannels)
    : windows_(windows), images_(images), groupChannels_(groupChannels),
      pixelBytes_(images.dim(images.rank() - 1) * sizeOf(images.dtype())) {
  while (cutAxis_ < 2 && windows.axis(cutAxis_).output == 1)
    ++cutAxis_;
  int64_t lines = windows.axis(cutAxis_).output, perImage = windows.perImage();
  // A power of two of bands is the likeliest to divide among threads.
  auto share = [](int64_t whole, int64_t windowCount) {
    return divideUp(whole, std::bit_floor<uint64_t>(std::max<int64_t>(windowCount / kWindowsPerBand, 1)));
  };
  int64_t linesPerBand = share(lines, perImage);
  bandsPerImage_ = divideUp(lines, linesPerBand);
  imagesPerBand_ = bandsPerImage_ > 1 ? 1 : share(windows.images(), windows.count());

  Shape shape{imagesPerBand_};
  for (int index = 0; index < 3; ++index) {
    const Windows::Axis& axis = windows.axis(index);
    layouts_[index] = layoutOf(axis, index == cutAxis_ ? linesPerBand : axis.output);
    needsCopy_ |= axis.padding != 0 || sourceOf(index, axis.output - layouts_[index].windows,
                                                layouts_[index].size - 1) >= axis.input;
  }
  for (int index = 0; index < 3; ++index) {
    const Windows::Axis& axis = windows.axis(index);
    if (!needsCopy_)
      layouts_[index] = {layouts_[index].windows, axis.stride, axis.dilation, axis.input};
    shape.append(layouts_[index].size);
  }
  Shape strides = stridesOf(shape.append(images.dim(images.rank() - 1)));
  rows_.reserve(imagesPerBand_ * perImage / lines * linesPerBand);
  columns_.reserve(windows.taps() * groupChannels);
  rows_.push_back(0);
  columns_.push_back(0);
  extend(rows_, imagesPerBand_, strides[0]);
  for (int index = 0; index < 3; ++index) {
    extend(rows_, layouts_[index].windows, layouts_[index].windowStep * strides[index + 1]);
    extend(columns_, windows.axis(index).window, layouts_[index].tapStep * strides[index + 1]);
  }
  extend(columns_, groupChannels, 1);
}

int64_t Patches::sourceOf(int index, int64_t firstWindow, int64_t place) const {
  const Windows::Axis& axis = windows_.axis(index);
  int64_t origin = firstWindow * axis.stride - axis.padding;
  if (layouts_[index].windowStep == axis.stride && layouts_[index].tapStep == axis.dilation)
    return origin + place;
  return origin + place / axis.window * axis.stride + place % axis.window * axis.dilation;
}

void Patches::padLine(std::byte* to, const std::byte* line, int64_t firstWindow) const {
  int64_t size = layouts_[2].size, width = windows_.axis(2).input;
  bool isInOrder =
      layouts_[2].windowStep == windows_.axis(2).stride && layouts_[2].tapStep == windows_.axis(2).dilation;
  for (int64_t place = 0, run = 1; place < size; place += run) {
    int64_t source = sourceOf(2, firstWindow, place);
    if (isInOrder)
      run = std::min(size - place, source < 0 ? -source : source < width ? width - source : size);
    if (isIndexInto(source, width))
      std::memcpy(to + place * pixelBytes_, line + source * pixelBytes_, run * pixelBytes_);
    else
      std::memset(to + place * pixelBytes_, 0, run * pixelBytes_);
  }
}

Patches::Band Patches::band(int64_t index) const {
  const auto &deep = windows_.axis(0), &high = windows_.axis(1), &wide = windows_.axis(2);
  int64_t image = index / bandsPerImage_ * imagesPerBand_,
          images = std::min(imagesPerBand_, windows_.images() - image);
  int64_t lines = windows_.axis(cutAxis_).output, perLine = windows_.perImage() / lines;
  std::array<int64_t, 3> first{};
  first[cutAxis_] = index % bandsPerImage_ * layouts_[cutAxis_].windows;
  Band band{(image * lines + first[cutAxis_]) * perLine,
            images * std::min(layouts_[cutAxis_].windows, lines - first[cutAxis_]) * perLine};
  auto lineAt = [&](int64_t each, int64_t z, int64_t y) {
    return images_.data() + ((each * deep.input + z) * high.input + y) * wide.input * pixelBytes_;
  };
  if (!needsCopy_) {
    band.padded = Tensor(images_.dtype(), {0}, {},
                         lineAt(image, first[0] * deep.stride, first[1] * high.stride) +
                             first[2] * wide.stride * pixelBytes_);
    return band;
  }
  band.padded = Tensor(images_.dtype(), {images, layouts_[0].size, layouts_[1].size, layouts_[2].size,
                                         images_.dim(images_.rank() - 1)});
  std::byte* to = band.padded.data();
  int64_t lineBytes = layouts_[2].size * pixelBytes_;
  for (int64_t each = image; each < image + images; ++each)
    for (int64_t plane = 0; plane < layouts_[0].size; ++plane)
      for (int64_t line = 0; line < layouts_[1].size; ++line, to += lineBytes) {
        int64_t z = sourceOf(0, first[0], plane), y = sourceOf(1, first[1], line);
        if (isIndexInto(z, deep.input) && isIndexInto(y, high.input))
          padLine(to, lineAt(each, z, y), first[2]);
        else
          std::memset(to, 0, lineBytes);
      }
  return band;
}

} // namespace tensorspool::runtime
