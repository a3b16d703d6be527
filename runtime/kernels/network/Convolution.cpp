// A convolution is a matrix product of its windows, one to a row, with its filter. So are its gradients.
#include "Channels.h"
#include "Patches.h"
#include "common/Copy.h"

namespace tensorspool::runtime {
namespace {

constexpr int64_t kBlockElements = 1 << 15;

/// Which of a convolution's three tensors is found from the other two.
enum class Unknown : uint8_t { Output, Input, Filter };

using Window = Windows::Window;

/// Has `body(begin, end, sum)` add the terms of some of `count` equal shares of the windows to `sum`, on
/// several threads, and leaves the total in `filter`. The parts do not depend on the number of threads, so
/// neither does the rounding.
template <class T, class Body>
void sumOverWindows(const Windows& windows, int64_t count, T* filter, int64_t size, const Body& body) {
  constexpr int64_t kMostParts = 16, kFewestWindows = 512, kMostElements = 1 << 20;
  int64_t parts = std::min({kMostParts, count, windows.count() / kFewestWindows, kMostElements / size});
  if (parts < 2)
    return body(0, count, filter);
  parts &= ~1;
  Tensor sums = Tensor::zeros(dtypeFor<T>(), {parts, size});
  parallelFor(parts, windows.count() / parts * (1 + size / 16), [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part)
      body(count * part / parts, count * (part + 1) / parts, sums.data<T>() + part * size);
  });
  for (int64_t part = 0; part < parts; ++part)
    std::transform(filter, filter + size, sums.data<T>() + part * size, filter, std::plus());
}

template <class T>
class Convolution {
public:
  Convolution(const Windows& windows, const Tensor& input, const Tensor& filter, const Tensor& output)
      : windows_(windows), images_(input), input_(numbers<T>(input)), filter_(numbers<T>(filter)),
        output_(numbers<T>(output)), inputs_(input.dim(input.rank() - 1)),
        outputs_(output.dim(output.rank() - 1)), groupInputs_(filter.dim(filter.rank() - 2)),
        groups_(inputs_ / groupInputs_), groupOutputs_(outputs_ / groups_),
        rowLength_(windows.taps() * groupInputs_),
        blockRows_(std::min(windows.count(), std::max<int64_t>(96, kBlockElements / rowLength_))) {}

  void findOutput() const {
    if (windows_.arePixels() && groups_ == 1)
      return gemm<T>(windows_.count(), outputs_, inputs_, {input_, inputs_, 1}, {filter_, outputs_, 1},
                     output_, outputs_);
    Patches patches(windows_, images_, groupInputs_);
    int64_t cycles = patches.windowsPerBand() * rowLength_ * (outputs_ + 15) / 32;
    shareProducts(patches.bandCount(), cycles, [&](int64_t begin, int64_t end) {
      forEachBand(patches, begin, end, [&](const Patches::Band& band, GatheredView<T> rows, int64_t channel) {
        gemmGathered<T>(band.windowCount, groupOutputs_, rowLength_, rows, {filter_ + channel, outputs_, 1},
                        output_ + band.firstWindow * outputs_ + channel, outputs_);
      });
    });
  }

  /// Writes out the rows a block at a time, and adds them to the input. They overlap, so threads share out
  /// whole images.
  void findInput() const {
    if (windows_.arePixels() && groups_ == 1)
      return gemm<T>(windows_.count(), inputs_, outputs_, {output_, outputs_, 1}, {filter_, 1, outputs_},
                     input_, inputs_);
    int64_t perImage = windows_.perImage();
    zeroElements(images_.dtype(), input_, images_.size());
    Ref<Object> packed;
    if (groups_ == 1 && windows_.count() > blockRows_)
      packed = packRight<T>(outputs_, rowLength_, {filter_, 1, outputs_});
    parallelFor(
        windows_.images(), 1 + perImage * rowLength_ * outputs_ / 16, [&](int64_t begin, int64_t end) {
          forEachBlock(begin * perImage, end * perImage, [&](const Block& block) {
            if (packed)
              gemmPacked<T>(block.count, {block.output, outputs_, 1}, *packed, block.rows, rowLength_);
            else
              gemm<T>(block.count, rowLength_, groupOutputs_, {block.output, outputs_, 1},
                      {block.filter, 1, outputs_}, block.rows, rowLength_);
            addRowsToInput(block);
          });
        });
  }

  void findFilter() const {
    if (windows_.arePixels() && groups_ == 1)
      return gemm<T>(inputs_, outputs_, windows_.count(), {input_, 1, inputs_}, {output_, outputs_, 1},
                     filter_, outputs_);
    Patches patches(windows_, images_, groupInputs_);
    sumOverWindows(windows_, patches.bandCount(), filter_, rowLength_ * outputs_,
                   [&](int64_t begin, int64_t end, T* sum) {
                     forEachBand(patches, begin, end,
                                 [&](const Patches::Band& band, GatheredView<T> rows, int64_t channel) {
                                   gemmGathered<T>(
                                       rowLength_, groupOutputs_, band.windowCount,
                                       {rows.data, rows.columns, rows.rows},
                                       {output_ + band.firstWindow * outputs_ + channel, outputs_, 1},
                                       sum + channel, outputs_, true);
                                 });
                   });
  }

private:
  /// Calls `body(band, its rows for a group, that group's first output channel)`.
  template <class Body>
  void forEachBand(const Patches& patches, int64_t begin, int64_t end, const Body& body) const {
    for (int64_t index = begin; index < end; ++index) {
      Patches::Band band = patches.band(index);
      for (int64_t group = 0; group < groups_; ++group)
        body(band, patches.rowsOf<T>(band, group), group * groupOutputs_);
    }
  }

  /// Some windows, for one group of channels.
  struct Block {
    int64_t first, count;
    T *rows, *input, *filter, *output;
  };

  template <class Body>
  void forEachBlock(int64_t begin, int64_t end, const Body& body) const {
    Tensor rows(dtypeFor<T>(), {blockRows_, rowLength_});
    for (; begin < end; begin += blockRows_)
      for (int64_t group = 0; group < groups_; ++group)
        body(Block{begin, std::min(blockRows_, end - begin), rows.data<T>(), input_ + group * groupInputs_,
                   filter_ + group * groupOutputs_, output_ + begin * outputs_ + group * groupOutputs_});
  }

  void addRowsToInput(const Block& block) const {
    vectorised<T>([&, self = *this] {
      self.windows_.forEach(block.first, block.first + block.count, [&](const Window& window) {
        T* row = block.rows + (window.index - block.first) * self.rowLength_;
        self.windows_.forEachRun(window, [&](int64_t tap, int64_t pixel, int64_t length) {
          int64_t step = self.groups_ == 1 ? length : 1;
          for (int64_t i = 0; i < length; i += step) {
            T *from = row + (tap + i) * self.groupInputs_, *to = block.input + (pixel + i) * self.inputs_;
            inVectors<T>(step * self.groupInputs_, [=]<int Lanes>(int64_t at) {
              channelsAt<Lanes>(to + at).all += channelsAt<Lanes>(from + at).all;
            });
          }
        });
      });
    });
  }

  const Windows& windows_;
  const Tensor& images_;
  T *input_, *filter_, *output_;
  int64_t inputs_, outputs_, groupInputs_, groups_, groupOutputs_, rowLength_, blockRows_;
};

/// How many neighbouring windows to compute as one. The costs are in multiply-adds of a vector.
template <class T>
int64_t windowsToJoin(const Windows& windows, int64_t inputs, int64_t outputs) {
  constexpr int64_t kLanes = 64 / sizeof(T), kMost = 32, kFewestRows = 64;
  constexpr double kPerWindow = 10, kWorthIt = 0.8;
  auto costOf = [&](int64_t count) {
    Windows wider = windows.joined(count);
    double vectors = std::ceil(static_cast<double>(count * outputs) / kLanes);
    return wider.count() * (kPerWindow + wider.taps() * inputs) * (vectors + 0.25);
  };
  int64_t best = 1;
  for (int64_t count = 2; windows.canJoin() && count <= kMost && count * kFewestRows <= windows.count();
       count *= 2)
    if (costOf(count) < kWorthIt * costOf(best))
      best = count;
  return best;
}

template <class T>
bool isFinite(const Tensor& tensor) {
  const T* values = numbers<T>(tensor);
  int others = 0;
  for (int64_t i = 0, count = tensor.size(); i < count; ++i)
    others |= !(std::abs(values[i]) <= std::numeric_limits<T>::max());
  return !others;
}

/// With few output channels, a product leaves lanes empty. So
/// neighbouring windows become one, whose filter has shifted copies of this one as further output channels.
/// The zeros around the copies would spread an infinity or NaN.
template <class T>
void findOutput(const Windows& windows, const Tensor& input, const Tensor& filter, const Tensor& output) {
  int64_t inputs = input.dim(input.rank() - 1), outputs = output.dim(output.rank() - 1);
  int64_t count = filter.dim(filter.rank() - 2) == inputs ? windowsToJoin<T>(windows, inputs, outputs) : 1;
  if (count == 1 || !isFinite<T>(input))
    return Convolution<T>(windows, input, filter, output).findOutput();

  Windows wider = windows.joined(count);
  Tensor shifted = Tensor::zeros(dtypeFor<T>(), {wider.taps(), inputs, count * outputs});
  int64_t run = windows.tapsAcross() * inputs, widerRun = wider.tapsAcross() * inputs;
  for (int64_t row = 0; row < windows.taps() * inputs; ++row)
    for (int64_t copy = 0; copy < count; ++copy) {
      int64_t to = row / run * widerRun + row % run + copy * windows.strideAcross() * inputs;
      std::copy_n(numbers<T>(filter) + row * outputs, outputs,
                  numbers<T>(shifted) + (to * count + copy) * outputs);
    }

  Shape shape = wider.outputShape(count * outputs);
  bool fits = windows.across() % count == 0;
  Tensor results = fits ? Tensor(dtypeFor<T>(), shape, {}, output.data()) : Tensor(dtypeFor<T>(), shape);
  Convolution<T>(wider, input, shifted, results).findOutput();
  int64_t length = windows.across() * outputs, widerLength = wider.across() * count * outputs;
  for (int64_t row = 0; !fits && row < windows.count() / windows.across(); ++row)
    std::copy_n(numbers<T>(results) + row * widerLength, length, numbers<T>(output) + row * length);
}

/// Without strides, the gradient of the input is itself a convolution, with the filter turned around. Its
/// padding would spread an infinity or NaN of the filter.
template <class T>
void findInput(const Windows& windows, const Tensor& input, const Tensor& filter, const Tensor& output) {
  constexpr int64_t kFewestWindows = 256;
  int64_t inputs = input.dim(input.rank() - 1), outputs = output.dim(output.rank() - 1);
  Windows back = windows.reversed();
  if (windows.hasStrides() || windows.arePixels() || filter.dim(filter.rank() - 2) != inputs ||
      back.count() < std::max(kFewestWindows, 2 * inputs) || back.count() > windows.count() * 5 / 4 ||
      !isFinite<T>(filter))
    return Convolution<T>(windows, input, filter, output).findInput();
  Tensor turned = selected(filter, {windows.taps(), outputs, inputs}, {-inputs * outputs, 1, outputs},
                           (windows.taps() - 1) * inputs * outputs);
  findOutput<T>(back, output, turned, input);
}

/// Windows that share the work of finding their taps, and whose sums do not wait for each other.
constexpr int kDepthwiseGroup = 8;

/// Each input channel has filters of its own, which is too little work for a matrix product.
template <Unknown Sought, class T>
void convolveDepthwise(const Windows& windows, const Tensor& input, const Tensor& filter,
                       const Tensor& output) {
  int64_t channels = filter.dim(2), multiplier = filter.dim(3), outputs = channels * multiplier;
  T *inputData = numbers<T>(input), *filterData = numbers<T>(filter), *outputData = numbers<T>(output);
  // Gathering each element's terms is quicker than adding each term to memory.
  if (Sought == Unknown::Input && multiplier == 1 && !windows.hasStrides()) {
    Tensor flipped =
        selected(filter, {windows.taps(), channels}, {-channels, 1}, (windows.taps() - 1) * channels)
            .view(filter.shape());
    return convolveDepthwise<Unknown::Output, T>(windows.reversed(), output, flipped, input);
  }
  auto convolveRange = [=, &windows](int64_t begin, int64_t end, T* weights) {
    vectorised<T>([=, &windows] {
      windows.forEachGroup<kDepthwiseGroup>(begin, end, [&]<int Count>(const Window& window) {
        auto convolveChannels = [&]<int Lanes>(int64_t first,
                                               int64_t firstInput) __attribute__((always_inline)) {
          auto outputOf = [&](int i) -> auto& {
            return channelsAt<Lanes>(outputData + (window.index + i) * outputs + first);
          };
          Channels<T, Lanes> y[Count];
#pragma clang loop unroll(full)
          for (int i = 0; i < Count; ++i)
            y[i] = Sought == Unknown::Output ? Channels<T, Lanes>{} : outputOf(i).all;
          windows.forEachTap(
              window, [&, apart = windows.strideAcross() * channels](int64_t tap, int64_t pixel) {
                auto& stored = channelsAt<Lanes>(weights + tap * outputs + first);
                Channels<T, Lanes> weight = stored.all;
#pragma clang loop unroll(full)
                for (int i = 0; i < Count; ++i) {
                  auto& x = channelsAt<Lanes>(inputData + pixel * channels + i * apart + firstInput);
                  if constexpr (Sought == Unknown::Output)
                    y[i] += x.all * weight;
                  else if constexpr (Sought == Unknown::Input)
                    x.all += weight * y[i];
                  else
                    weight += x.all * y[i];
                }
                if constexpr (Sought == Unknown::Filter)
                  stored.all = weight;
              });
          if constexpr (Sought == Unknown::Output)
#pragma clang loop unroll(full)
            for (int i = 0; i < Count; ++i)
              outputOf(i).all = y[i];
        };
        if (multiplier == 1)
          return inVectors<T, Count == 1>(
              outputs, [&]<int Lanes>(int64_t i) { convolveChannels.template operator()<Lanes>(i, i); });
        for (int64_t i = 0; i < outputs; ++i)
          convolveChannels.template operator()<1>(i, i / multiplier);
      });
    });
  };
  if constexpr (Sought == Unknown::Filter)
    return sumOverWindows(windows, windows.count(), filterData, filter.size(), convolveRange);
  // Threads share out windows that add to different elements.
  int64_t share = Sought == Unknown::Output ? 1 : windows.perImage();
  parallelFor(windows.count() / share, 1 + share * filter.size() / 4,
              [&](int64_t begin, int64_t end) { convolveRange(begin * share, end * share, filterData); });
}

/// The shape of the input may come as its height and width alone.
Shape inputShapeIn(const KernelCall& call) {
  Shape given = shapeIn(call.input(0), "input_sizes");
  const Tensor &filter = call.input(1), &output = call.input(2);
  if (given.rank() == 2 && filter.rank() == 4 && output.rank() == 4)
    return {output.dim(0), given[0], given[1], filter.dim(2)};
  return given;
}

template <int Rank, Unknown Sought, bool Depthwise = false>
void convolve(KernelCall& call) {
  Shape inputShape = Sought == Unknown::Input ? inputShapeIn(call) : call.input(0).shape();
  Shape filterShape =
      Sought == Unknown::Filter ? shapeIn(call.input(1), "filter_sizes") : call.input(1).shape();
  require(filterShape.rank() == Rank, "The filter must be ", Rank, "-dimensional: ", filterShape);
  Windows windows(call, inputShape, filterShape.slice(0, Rank - 2), perAxisAttribute(call, "strides", Rank),
                  perAxisAttribute(call, "dilations", Rank));

  int64_t inputs = inputShape[Rank - 1], filterInputs = filterShape[Rank - 2],
          outputs = filterShape[Rank - 1];
  if (Depthwise) {
    require(inputs == filterInputs, "input and filter must have the same depth: ", inputs, " vs ",
            filterInputs);
    outputs = multiplyDims(outputs, inputs);
  } else {
    require(filterInputs > 0 && (outputs > 0 || Sought != Unknown::Output),
            "filter must not have zero elements (i.e. all dimensions must be non-zero)");
    require(inputs > 0 && inputs % filterInputs == 0,
            "input depth must be evenly divisible by filter depth: ", inputs, " vs ", filterInputs);
    require(outputs % (inputs / filterInputs) == 0,
            "output depth must be evenly divisible by number of groups: ", outputs, " vs ",
            inputs / filterInputs);
  }
  Shape outputShape = windows.outputShape(outputs);
  if (Sought != Unknown::Output)
    require(call.input(2).shape() == outputShape,
            "Size of out_backprop doesn't match computed: actual = ", call.input(2).shape(),
            ", computed = ", outputShape);

  Tensor& result = call.output(0, Sought == Unknown::Input    ? inputShape
                                  : Sought == Unknown::Filter ? filterShape
                                                              : outputShape);
  const Tensor& input = Sought == Unknown::Input ? result : call.input(0);
  const Tensor& filter = Sought == Unknown::Filter ? result : call.input(1);
  const Tensor& output = Sought == Unknown::Output ? result : call.input(2);
  bool isEmpty = input.size() == 0 || output.size() == 0;
  if (isEmpty || Sought == Unknown::Filter || (Sought == Unknown::Input && Depthwise))
    zeroElements(result.dtype(), result.data(), result.size());
  if (isEmpty)
    return;
  dispatch<kFloats>(result.dtype(), [&]<class T>() {
    if constexpr (Depthwise)
      convolveDepthwise<Sought, T>(windows, input, filter, output);
    else if constexpr (Sought == Unknown::Output)
      findOutput<T>(windows, input, filter, output);
    else if constexpr (Sought == Unknown::Input)
      findInput<T>(windows, input, filter, output);
    else
      Convolution<T>(windows, input, filter, output).findFilter();
  });
}

template <int Rank, Unknown Sought, bool Depthwise = false>
constexpr Kernel convolution(std::string_view op) {
  return widening<kFloats, convolve<Rank, Sought, Depthwise>>(op, [](const Attributes& attributes) {
    return hasChannelsLast(attributes) && acceptsTypes<withNarrow(kFloats)>(attributes);
  });
}

} // namespace

KernelTable convolutionKernels() {
  static constexpr Kernel kTable[] = {
      convolution<4, Unknown::Output>("Conv2D"),
      convolution<4, Unknown::Input>("Conv2DBackpropInput"),
      convolution<4, Unknown::Filter>("Conv2DBackpropFilter"),
      convolution<5, Unknown::Output>("Conv3D"),
      convolution<5, Unknown::Input>("Conv3DBackpropInputV2"),
      convolution<5, Unknown::Filter>("Conv3DBackpropFilterV2"),
      convolution<4, Unknown::Output, true>("DepthwiseConv2dNative"),
      convolution<4, Unknown::Input, true>("DepthwiseConv2dNativeBackpropInput"),
      convolution<4, Unknown::Filter, true>("DepthwiseConv2dNativeBackpropFilter"),
  };
  return kTable;
}

} // namespace tensorspool::runtime
