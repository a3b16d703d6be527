#include "Channels.h"
#include "Windows.h"
#include "reduction/Reduce.h"

#include <cmath>

namespace tensorspool::runtime {
namespace {

/// The size of a pooling's window, and its strides. The V2 ops take them as their last inputs.
std::pair<Shape, Shape> sizeAndStrides(const KernelCall& call, int rank) {
  bool asInputs = !call.attributes().find<Attribute::List>("ksize");
  Shape size =
      asInputs ? vectorIn(call.input(call.inputCount() - 2), "ksize") : perAxisAttribute(call, "ksize", rank);
  Shape strides = asInputs ? vectorIn(call.input(call.inputCount() - 1), "strides")
                           : perAxisAttribute(call, "strides", rank);
  require(size.rank() == rank && strides.rank() == rank, "Sliding window ksize and strides must specify ",
          rank, " dimensions");
  require(std::ranges::min(size) > 0, "Sliding window ksize must be positive.");
  return {size, strides};
}

Windows poolingWindows(const KernelCall& call, const Shape& input, int rank) {
  auto [size, strides] = sizeAndStrides(call, rank);
  if (size[0] != 1 || size[rank - 1] != 1)
    fail(Code::Unimplemented, "Pooling is not supported on the batch and depth dimensions.");
  return {call, input, size.slice(1, rank - 1), strides, perAxisAttribute(call, "dilations", rank)};
}

using Window = Windows::Window;

struct Pool {
  Pool(const KernelCall& call, const Shape& input, int rank)
      : windows(poolingWindows(call, input, rank)), channels(input[rank - 1]),
        outputShape(windows.outputShape(channels)) {}

  /// Calls `body(window)` for each. The windows of one image stay on one thread, as they may overlap.
  template <class Body>
  void forEachWindow(const Body& body) const {
    int64_t perImage = windows.perImage();
    if (channels > 0)
      parallelFor(windows.images(), perImage * windows.taps() * channels, [&](int64_t begin, int64_t end) {
        vectorised<float>([&] { windows.forEach(begin * perImage, end * perImage, body); });
      });
  }

  /// Calls `body(input, output)` with the indices of each pair of elements that a window joins.
  template <class Body>
  [[gnu::always_inline]] void forEachPair(const Window& window, const Body& body) const {
    int64_t count = channels;
    windows.forEachTap(window, [&](int64_t, int64_t pixel) {
#pragma clang loop interleave_count(1) unroll(disable)
      for (int64_t channel = 0; channel < count; ++channel)
        body(pixel * count + channel, window.index * count + channel);
    });
  }

  void requireOutputShape(const Tensor& tensor, std::string_view name) const {
    require(tensor.shape() == outputShape, "Expected ", name, " shape to be ", outputShape, ", but got ",
            tensor.shape());
  }

  Windows windows;
  int64_t channels;
  Shape outputShape;
};

void maxPoolChannels(KernelCall& call, const Shape& size, const Shape& strides) {
  const Tensor& input = call.input(0);
  requireRank(input, 4, "tensor_in");
  int64_t width = size[3];
  if (size.slice(0, 3) != Shape{1, 1, 1} || strides[0] != 1)
    fail(Code::Unimplemented,
         "MaxPooling supports exactly one of pooling across depth or pooling across width/height.");
  if (input.dim(3) % width != 0 || strides[3] != width)
    fail(Code::Unimplemented,
         "Depthwise max pooling requires the depth window to evenly divide the input depth, "
         "and to equal the depth stride.");
  call.setOutput(0, reduceAxes(Reducer::Maximum, input.view({input.size() / width, width}), 0b10,
                               input.shape().slice(0, 3).append(input.dim(3) / width)));
}

template <int Rank>
void maxPool(KernelCall& call) {
  if (auto [size, strides] = sizeAndStrides(call, Rank); Rank == 4 && size[3] > 1)
    return maxPoolChannels(call, size, strides);
  const Tensor& input = call.input(0);
  Pool pool(call, input.shape(), Rank);
  dispatch<kWideReals>(input.dtype(), [&]<class T>() {
    T *x = input.data<T>(), *y = numbers<T>(call.output(0, pool.outputShape));
    pool.forEachWindow(
        [=, &pool, lowest = lowestOf<T>(call), channels = pool.channels](const Window& window) {
          inVectors<T>(channels, [&]<int Lanes>(int64_t first) {
            Channels<T, Lanes> most = lowest;
            pool.windows.forEachTap(window, [&](int64_t, int64_t pixel) {
              Channels<T, Lanes> next = channelsAt<Lanes>(x + pixel * channels + first).all;
              most = most < next ? next : most;
            });
            channelsAt<Lanes>(y + window.index * channels + first).all = most;
          });
        });
  });
}

/// Calls `body.operator()<Lanes>(input, output, isGreatest)` with the indices of each pair of vectors that a
/// window joins, and a mask of the lanes in which that is the window's first greatest element.
template <class T, class Body>
void forEachMaximum(const Pool& pool, T* x, const Body& body) {
  pool.forEachWindow([=, &pool, channels = pool.channels](const Window& window) {
    inVectors<T>(channels, [&]<int Lanes>(int64_t first) {
      using Place = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
      Channels<T, Lanes> most = {};
      Channels<Place, Lanes> best = {};
      Place place = 0;
      pool.windows.forEachTap(window, [&](int64_t, int64_t pixel) {
        Channels<T, Lanes> next = channelsAt<Lanes>(x + pixel * channels + first).all;
        most = place == 0 ? next : most;
        best = most < next ? Channels<Place, Lanes>(place) : best;
        most = most < next ? next : most;
        ++place;
      });
      place = 0;
      pool.windows.forEachTap(window, [&](int64_t, int64_t pixel) {
        auto isGreatest = best == place++;
        [[clang::always_inline]] body.template operator()<Lanes>(pixel * channels + first,
                                                                 window.index * channels + first, isGreatest);
      });
    });
  });
}

void maxPoolGrad(KernelCall& call) {
  const Tensor &input = call.input(0), &gradient = call.input(2);
  Pool pool(call, input.shape(), 4);
  pool.requireOutputShape(call.input(1), "orig_output");
  pool.requireOutputShape(gradient, "grad");
  dispatch<kFloats>(input.dtype(), [&]<class T>() {
    T *dy = numbers<T>(gradient),
      *dx = call.setOutput(0, Tensor::zeros(input.dtype(), input.shape())).template data<T>();
    forEachMaximum(pool, input.data<T>(), [=]<int Lanes>(int64_t in, int64_t out, const auto& isGreatest) {
      channelsAt<Lanes>(dx + in).all += isGreatest ? channelsAt<Lanes>(dy + out).all : Channels<T, Lanes>{};
    });
  });
}

/// In three dimensions TensorFlow gives the gradient to every element that is close to the greatest.
void maxPool3DGrad(KernelCall& call) {
  const Tensor& input = call.input(0);
  Pool pool(call, input.shape(), 5);
  pool.requireOutputShape(call.input(1), "orig_output");
  pool.requireOutputShape(call.input(2), "grad");
  const float *x = numbers<float>(input), *y = numbers<float>(call.input(1)),
              *dy = numbers<float>(call.input(2));
  auto* dx = call.setOutput(0, Tensor::zeros(input.dtype(), input.shape())).data<float>();
  pool.forEachWindow([&](const Window& window) {
    pool.forEachPair(
        window, [=](int64_t in, int64_t out) { dx[in] += std::abs(x[in] - y[out]) < 1e-5F ? dy[out] : 0; });
  });
}

template <int Rank>
void maxPoolGradGrad(KernelCall& call) {
  const Tensor &input = call.input(0), &gradient = call.input(2);
  Pool pool(call, input.shape(), Rank);
  pool.requireOutputShape(call.input(1), "orig_output");
  require(gradient.shape() == input.shape(), "Expected grad shape to be ", input.shape(), ", but got ",
          gradient.shape());
  dispatch<kFloats>(input.dtype(), [&]<class T>() {
    T *ddx = numbers<T>(gradient),
      *ddy = call.setOutput(0, Tensor::zeros(input.dtype(), pool.outputShape)).template data<T>();
    forEachMaximum(pool, input.data<T>(), [=]<int Lanes>(int64_t in, int64_t out, const auto& isGreatest) {
      channelsAt<Lanes>(ddy + out).all =
          isGreatest ? channelsAt<Lanes>(ddx + in).all : channelsAt<Lanes>(ddy + out).all;
    });
  });
}

template <int Rank>
void avgPool(KernelCall& call) {
  const Tensor& input = call.input(0);
  Pool pool(call, input.shape(), Rank);
  Tensor& result = call.setOutput(0, Tensor::zeros(input.dtype(), pool.outputShape));
  dispatch<kFloats>(input.dtype(), [&]<class T>() {
    T *x = input.data<T>(), *y = result.data<T>();
    pool.forEachWindow([&](const Window& window) {
      pool.forEachPair(window, [=](int64_t in, int64_t out) { y[out] += x[in]; });
      auto count = static_cast<T>(window.pixels());
      for (T& sum : std::span(y + window.index * pool.channels, pool.channels))
        sum /= count;
    });
  });
}

template <int Rank>
void avgPoolGrad(KernelCall& call) {
  Shape shape = shapeIn(call.input(0), "orig_input_shape");
  const Tensor& gradient = call.input(1);
  Pool pool(call, shape, Rank);
  pool.requireOutputShape(gradient, "grad");
  Tensor& result = call.setOutput(0, Tensor::zeros(gradient.dtype(), shape));
  dispatch<kFloats>(gradient.dtype(), [&]<class T>() {
    T *dy = gradient.data<T>(), *dx = result.data<T>();
    pool.forEachWindow([&](const Window& window) {
      T share = 1 / static_cast<T>(window.pixels());
      pool.forEachPair(window, [=](int64_t in, int64_t out) { dx[in] += dy[out] * share; });
    });
  });
}

bool poolsChannels(const Attributes& attributes) {
  return attributes.find<Attribute::List>("ksize") && !attributes.list<int64_t>("ksize").empty() &&
         attributes.list<int64_t>("ksize").back() != 1;
}

template <TypeSet Types, void (*Run)(KernelCall&)>
constexpr Kernel pooling(std::string_view op) {
  return widening<Types, Run>(op, [](const Attributes& attributes) {
    return hasChannelsLast(attributes) && (Run == maxPool<4> || !poolsChannels(attributes)) &&
           acceptsTypes<withNarrow(Types)>(attributes);
  });
}

} // namespace

KernelTable poolingKernels() {
  static constexpr Kernel kTable[] = {
      pooling<kWideReals, maxPool<4>>("MaxPool"),
      pooling<kWideReals, maxPool<4>>("MaxPoolV2"),
      pooling<kFloats, maxPool<5>>("MaxPool3D"),
      pooling<kFloats, maxPoolGrad>("MaxPoolGrad"),
      pooling<kFloats, maxPoolGrad>("MaxPoolGradV2"),
      pooling<kFloat32, maxPool3DGrad>("MaxPool3DGrad"),
      pooling<kFloats, maxPoolGradGrad<4>>("MaxPoolGradGrad"),
      pooling<kFloats, maxPoolGradGrad<4>>("MaxPoolGradGradV2"),
      pooling<kFloats, maxPoolGradGrad<5>>("MaxPool3DGradGrad"),
      pooling<kFloats, avgPool<4>>("AvgPool"),
      pooling<kFloats, avgPool<5>>("AvgPool3D"),
      pooling<kFloats, avgPoolGrad<4>>("AvgPoolGrad"),
      pooling<kFloats, avgPoolGrad<5>>("AvgPool3DGrad"),
  };
  return kTable;
}

} // namespace tensorspool::runtime
