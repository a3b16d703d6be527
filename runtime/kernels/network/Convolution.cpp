// A convolution is a matrix product of its windows, one to a row, with its filter. The rows are written out
// a block at a time, so that they stay in the cache.
#include "Channels.h"
#include "Windows.h"
#include "tensorspool/runtime/Gemm.h"

namespace tensorspool::runtime {
namespace {

constexpr int64_t kBlockElements = 1 << 15;

/// Which of a convolution's three tensors is found from the other two.
enum class Unknown : uint8_t { Output, Input, Filter };

using Window = Windows::Window;

/// Has `body(begin, end, sum)` add the terms of some windows to `sum`, on several threads, and leaves the
/// total in `filter`. The parts do not depend on the number of threads, so neither does the rounding.
template <class T, class Body>
void sumOverWindows(const Windows& windows, T* filter, int64_t size, const Body& body) {
  constexpr int64_t kMostParts = 16, kFewestWindows = 512, kMostElements = 1 << 20;
  int64_t count = windows.count(),
          parts = std::min({kMostParts, count / kFewestWindows, kMostElements / size});
  if (parts < 2)
    return body(0, count, filter);
  parts &= ~1;
  Tensor sums = Tensor::zeros(dtypeFor<T>(), {parts, size});
  parallelFor(parts, count / parts * (1 + size / 16), [&](int64_t begin, int64_t end) {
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
      : windows_(windows), input_(numbers<T>(input)), filter_(numbers<T>(filter)),
        output_(numbers<T>(output)), inputs_(input.dim(input.rank() - 1)),
        outputs_(output.dim(output.rank() - 1)), groupInputs_(filter.dim(filter.rank() - 2)),
        groups_(inputs_ / groupInputs_), groupOutputs_(outputs_ / groups_),
        rowLength_(windows.taps() * groupInputs_),
        blockRows_(std::min(windows.count(), std::max<int64_t>(96, kBlockElements / rowLength_))) {}

  void findOutput() const {
    if (windows_.arePixels() && groups_ == 1)
      return gemm<T>(windows_.count(), outputs_, inputs_, {input_, inputs_, 1}, {filter_, outputs_, 1},
                     output_, outputs_);
    Ref<Object> packed = packedFilter(rowLength_, outputs_, {filter_, outputs_, 1});
    parallelFor(windows_.count(), 1 + rowLength_ * outputs_ / 16, [&](int64_t begin, int64_t end) {
      forEachBlock(begin, end, [&](const Block& block) {
        writeRows(block);
        if (packed)
          return gemmPacked<T>(block.count, {block.rows, rowLength_, 1}, *packed, block.output, outputs_);
        gemm<T>(block.count, groupOutputs_, rowLength_, {block.rows, rowLength_, 1},
                {block.filter, outputs_, 1}, block.output, outputs_);
      });
    });
  }

  /// Windows overlap, so threads share out whole images.
  void findInput() const {
    if (windows_.arePixels() && groups_ == 1)
      return gemm<T>(windows_.count(), inputs_, outputs_, {output_, outputs_, 1}, {filter_, 1, outputs_},
                     input_, inputs_);
    int64_t perImage = windows_.perImage();
    Ref<Object> packed = packedFilter(outputs_, rowLength_, {filter_, 1, outputs_});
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
    sumOverWindows(windows_, filter_, rowLength_ * outputs_, [&](int64_t begin, int64_t end, T* sum) {
      forEachBlock(begin, end, [&](const Block& block) {
        writeRows(block);
        gemm<T>(rowLength_, groupOutputs_, block.count, {block.rows, 1, rowLength_},
                {block.output, outputs_, 1}, sum + (block.filter - filter_), outputs_, true);
      });
    });
  }

private:
  /// Some windows, for one group of channels.
  struct Block {
    int64_t first, count;
    T *rows, *input, *filter, *output;
  };

  /// Null unless several blocks share the one filter.
  Ref<Object> packedFilter(int64_t rows, int64_t columns, MatrixView<T> filter) const {
    return groups_ == 1 && windows_.count() > blockRows_ ? packRight<T>(rows, columns, filter)
                                                         : Ref<Object>();
  }

  template <class Body>
  void forEachBlock(int64_t begin, int64_t end, const Body& body) const {
    Tensor rows(dtypeFor<T>(), {blockRows_, rowLength_});
    for (; begin < end; begin += blockRows_)
      for (int64_t group = 0; group < groups_; ++group)
        body(Block{begin, std::min(blockRows_, end - begin), rows.data<T>(), input_ + group * groupInputs_,
                   filter_ + group * groupOutputs_, output_ + begin * outputs_ + group * groupOutputs_});
  }

  /// Calls `body(row, input, length)` for each stretch of a window's row that is contiguous in the input.
  template <class Body>
  [[gnu::always_inline]] void forEachPiece(const Block& block, const Window& window, const Body& body) const {
    T* row = rowOf(block, window);
    windows_.forEachRun(window, [&](int64_t tap, int64_t pixel, int64_t length) {
      int64_t step = groups_ == 1 ? length : 1;
      for (int64_t i = 0; i < length; i += step) [[clang::always_inline]]
        body(row + (tap + i) * groupInputs_, block.input + (pixel + i) * inputs_, step * groupInputs_);
    });
  }

  T* rowOf(const Block& block, const Window& window) const {
    return block.rows + (window.index - block.first) * rowLength_;
  }

  void writeRows(const Block& block) const {
    vectorised<T>([&, self = *this] {
      self.windows_.forEach(block.first, block.first + block.count, [&](const Window& window) {
        if (window.pixels() < self.windows_.taps())
          std::fill_n(self.rowOf(block, window), self.rowLength_, T(0));
        self.forEachPiece(block, window, [](T* row, T* input, int64_t length) {
          inVectors<T>(length, [=]<int Lanes>(int64_t i) {
            channelsAt<Lanes>(row + i).all = channelsAt<Lanes>(input + i).all;
          });
        });
      });
    });
  }

  void addRowsToInput(const Block& block) const {
    vectorised<T>([&, self = *this] {
      self.windows_.forEach(block.first, block.first + block.count, [&](const Window& window) {
        self.forEachPiece(block, window, [](T* row, T* input, int64_t length) {
          inVectors<T>(length, [=]<int Lanes>(int64_t i) {
            channelsAt<Lanes>(input + i).all += channelsAt<Lanes>(row + i).all;
          });
        });
      });
    });
  }

  const Windows& windows_;
  T *input_, *filter_, *output_;
  int64_t inputs_, outputs_, groupInputs_, groups_, groupOutputs_, rowLength_, blockRows_;
};

/// How many neighbouring windows to compute as one. The costs are in multiply-adds of a vector.
template <class T>
int64_t windowsToJoin(const Windows& windows, int64_t inputs, int64_t outputs) {
  constexpr int64_t kLanes = 64 / sizeof(T), kMost = 32, kFewestRows = 64;
  constexpr double kPerWindow = 150, kPerRun = 60, kPerCopy = 0.5, kWorthIt = 0.8;
  auto costOf = [&](int64_t count) {
    Windows wider = windows.joined(count);
    // A tile of one vector waits for its loads.
    double vectors = std::max<double>(2, std::ceil(static_cast<double>(count * outputs) / kLanes));
    return wider.count() * (kPerWindow + kPerRun * wider.taps() / wider.tapsAcross() +
                            wider.taps() * inputs * (kPerCopy + vectors));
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

/// With few output channels, a product leaves lanes empty, and each input is copied once for each tap. So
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

/// Each input channel has filters of its own, which is too little work for a matrix product.
template <Unknown Sought, class T>
void convolveDepthwise(const Windows& windows, const Tensor& input, const Tensor& filter,
                       const Tensor& output) {
  int64_t channels = filter.dim(2), multiplier = filter.dim(3), outputs = channels * multiplier;
  T *inputData = numbers<T>(input), *filterData = numbers<T>(filter), *outputData = numbers<T>(output);
  auto convolveRange = [=, &windows](int64_t begin, int64_t end, T* weights) {
    vectorised<T>([=, &windows] {
      windows.forEach(begin, end, [&](const Window& window) {
        auto convolveChannels = [&]<int Lanes>(int64_t first,
                                               int64_t firstInput) __attribute__((always_inline)) {
          auto& at = channelsAt<Lanes>(outputData + window.index * outputs + first);
          Channels<T, Lanes> y = Sought == Unknown::Output ? Channels<T, Lanes>{} : at.all;
          windows.forEachTap(window, [&](int64_t tap, int64_t pixel) {
            auto& x = channelsAt<Lanes>(inputData + pixel * channels + firstInput);
            auto& weight = channelsAt<Lanes>(weights + tap * outputs + first);
            if constexpr (Sought == Unknown::Output)
              y += x.all * weight.all;
            else if constexpr (Sought == Unknown::Input)
              x.all += weight.all * y;
            else
              weight.all += x.all * y;
          });
          if constexpr (Sought == Unknown::Output)
            at.all = y;
        };
        if (multiplier == 1)
          return inVectors<T>(
              outputs, [&]<int Lanes>(int64_t i) { convolveChannels.template operator()<Lanes>(i, i); });
        for (int64_t i = 0; i < outputs; ++i)
          convolveChannels.template operator()<1>(i, i / multiplier);
      });
    });
  };
  if constexpr (Sought == Unknown::Filter)
    return sumOverWindows(windows, filterData, filter.size(), convolveRange);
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
  if (isEmpty || Sought != Unknown::Output)
    zeroElements(result.dtype(), result.data(), result.size());
  if (isEmpty)
    return;
  dispatch<kFloats>(result.dtype(), [&]<class T>() {
    if constexpr (Depthwise)
      convolveDepthwise<Sought, T>(windows, input, filter, output);
    else if constexpr (Sought == Unknown::Output)
      findOutput<T>(windows, input, filter, output);
    else if constexpr (Sought == Unknown::Input)
      Convolution<T>(windows, input, filter, output).findInput();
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
