// The fused recurrent cells that models from TensorFlow 1 hold.
#include "common/Compute.h"
#include "elementwise/Exponential.h"
#include "tensorspool/runtime/Gemm.h"

namespace tensorspool::runtime {
namespace {

const float* operand(const KernelCall& call, int index, std::string_view name, const Shape& shape) {
  const Tensor& tensor = call.input(index);
  require(tensor.shape() == shape, name, " must have the shape ", shape, ", but has ", tensor.shape());
  return numbers<float>(tensor);
}

struct Sizes {
  int64_t batch, inputs, cells;

  /// gates[batch, width] = [x, h] weights + bias
  void mix(float* gates, int64_t width, const float* x, const float* h, const float* weights,
           const float* bias) const {
    if (batch == 0 || width == 0)
      return;
    for (int64_t row = 0; row < batch; ++row)
      std::copy_n(bias, width, gates + row * width);
    gemm<float>(batch, width, inputs, {x, inputs, 1}, {weights, width, 1}, gates, width, true);
    gemm<float>(batch, width, cells, {h, cells, 1}, {weights + inputs * width, width, 1}, gates, width, true);
  }

  template <class Body>
  void forEachCell(const Body& body) const {
    vectorised<float>([&] {
      for (int64_t row = 0, count = cells; row < batch; ++row)
#pragma clang loop vectorize(assume_safety) interleave_count(1)
        for (int64_t cell = 0; cell < count; ++cell) [[clang::always_inline]]
          body(row, cell);
    });
  }
};

/// The order of an LSTM's gates in its weights: input, forget, candidate and output.
enum class Gates : uint8_t { Icfo, Ifco };

/// With `Steps`, the first input is how many of the steps in `x` to take.
template <bool Steps, Gates Order>
void lstm(KernelCall& call) {
  constexpr int kX = Steps ? 1 : 0;
  const Tensor& input = call.input(kX);
  requireRank(input, kX + 2, "x");
  requireRank(call.input(kX + 1), 2, "cs_prev");
  Sizes sizes{input.dim(kX), input.dim(kX + 1), call.input(kX + 1).dim(1)};
  int64_t n = sizes.cells, width = multiplyDims(n, 4),
          steps = Steps ? scalarIn(call.input(0), "seq_len_max") : 1;
  require(!Steps || (steps >= 0 && steps <= input.dim(0)), "seq_len_max must be in [0, ", input.dim(0),
          "], got ", steps);
  const float *oldState = operand(call, kX + 1, "cs_prev", {sizes.batch, n}),
              *oldH = operand(call, kX + 2, "h_prev", {sizes.batch, n}),
              *weights = operand(call, kX + 3, "w", {addDims(sizes.inputs, n), width}),
              *bias = operand(call, kX + 7, "b", {width});
  bool peeps = call.attribute<bool>("use_peephole");
  Tensor none = Tensor::zeros(DType::Float32, {n}), scratch(DType::Float32, {sizes.batch, width});
  auto peephole = [&](int index) {
    return peeps ? operand(call, kX + index, "A peephole", {n}) : none.data<float>();
  };
  const float *peepI = peephole(4), *peepF = peephole(5), *peepO = peephole(6);
  float forgetBias = call.attributes().getOr("forget_bias", 0.F), clip = call.attribute<float>("cell_clip");
  float limit = clip > 0 ? clip : INFINITY;

  Shape shape = input.shape().slice(0, kX + 1).append(n);
  std::array<float*, 7> results;
  for (int index = 0; index < 7; ++index)
    results[index] = call.setOutput(index, Tensor::zeros(DType::Float32, shape)).template data<float>();
  auto* gates = scratch.data<float>();
  for (int64_t step = 0; step < steps; ++step) {
    sizes.mix(gates, width, numbers<float>(input) + step * sizes.batch * sizes.inputs, oldH, weights, bias);
    sizes.forEachCell([=](int64_t row, int64_t cell) {
      const float* sums = gates + row * width + cell;
      float old = oldState[row * n + cell], seen = peeps ? old : 0;
      float in = logistic(sums[0] + seen * peepI[cell]);
      float candidate = hyperbolicTangent(sums[Order == Gates::Icfo ? n : 2 * n]);
      float forget = logistic(sums[Order == Gates::Icfo ? 2 * n : n] + forgetBias + seen * peepF[cell]);
      float state = std::clamp(in * candidate + forget * old, -limit, limit),
            squashed = hyperbolicTangent(state);
      float out = logistic(sums[3 * n] + (peeps ? state : 0) * peepO[cell]);
      std::array values{in, state, forget, out, candidate, squashed, out * squashed};
#pragma unroll
      for (int index = 0; index < 7; ++index)
        results[index][row * n + cell] = values[index];
    });
    oldState = results[1];
    oldH = results[6];
    for (float*& result : results)
      result += sizes.batch * n;
  }
}

void gru(KernelCall& call) {
  requireRank(call.input(0), 2, "x");
  requireRank(call.input(1), 2, "h_prev");
  Sizes sizes{call.input(0).dim(0), call.input(0).dim(1), call.input(1).dim(1)};
  int64_t n = sizes.cells, both = multiplyDims(n, 2), rows = addDims(sizes.inputs, n);
  Shape shape{sizes.batch, n};
  const float *x = numbers<float>(call.input(0)), *old = operand(call, 1, "h_prev", shape);
  auto output = [&](int index) { return numbers<float>(call.output(index, shape)); };
  float *reset = output(0), *update = output(1), *candidate = output(2), *h = output(3);
  Tensor scratch(DType::Float32, {sizes.batch, both});
  auto* gates = scratch.data<float>();

  sizes.mix(gates, both, x, old, operand(call, 2, "w_ru", {rows, both}), operand(call, 4, "b_ru", {both}));
  sizes.forEachCell([=](int64_t row, int64_t cell) {
    int64_t i = row * n + cell;
    reset[i] = logistic(gates[row * both + cell]);
    update[i] = logistic(gates[row * both + n + cell]);
    h[i] = reset[i] * old[i];
  });
  sizes.mix(candidate, n, x, h, operand(call, 3, "w_c", {rows, n}), operand(call, 5, "b_c", {n}));
  sizes.forEachCell([=](int64_t row, int64_t cell) {
    int64_t i = row * n + cell;
    candidate[i] = hyperbolicTangent(candidate[i]);
    h[i] = update[i] * (old[i] - candidate[i]) + candidate[i];
  });
}

} // namespace

KernelTable cellKernels() {
  static constexpr Kernel kTable[] = {
      widening<kFloat32, lstm<false, Gates::Icfo>>("LSTMBlockCell"),
      widening<kFloat32, lstm<true, Gates::Icfo>>("BlockLSTM"),
      widening<kFloat32, lstm<true, Gates::Ifco>>("BlockLSTMV2"),
      widening<kFloat32, gru>("GRUBlockCell"),
  };
  return kTable;
}

} // namespace tensorspool::runtime
