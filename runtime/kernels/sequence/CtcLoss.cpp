// Connectionist temporal classification (Graves et al., 2006): the probability of all the paths through the
// frames that spell a label sequence, and its gradient.
#include "Frames.h"
#include "elementwise/Exponential.h"
#include "reduction/Reduce.h"
#include "sparse/Sparse.h"

namespace tensorspool::runtime {
namespace {

using Labels = std::vector<int32_t>;

std::vector<Labels> labelsIn(const KernelCall& call, int64_t batch) {
  Sparse given(call.input(1), call.input(2), integerVector(DType::Int64, Shape{batch, INT64_MAX}.dims()));
  std::vector<Labels> labels(batch);
  for (int64_t entry = 0; entry < given.size(); ++entry) {
    SparseIndex index = given.index(entry);
    require(isIndexInto(index[0], batch) && index[1] >= 0 &&
                (entry == 0 || compareIndices(given.index(entry - 1), index) < 0),
            "label SparseTensor is not valid: indices[", entry,
            "] is out of bounds, out of order or repeated");
    labels[index[0]].push_back(numbers<int32_t>(given.values)[entry]);
  }
  return labels;
}

/// The classes of the states that a path goes through: the labels, with a blank around each. Where the blank
/// is the last class, it and any greater label are padding.
Labels statesOf(const Labels& labels, int32_t blank, int64_t classes, bool collapse, int64_t example) {
  require(blank < classes - 1 || !labels.empty(), "Labels length is zero in batch ", example);
  Labels states{blank};
  bool hasEnded = false;
  for (size_t index = 0; index < labels.size(); ++index) {
    int32_t label = labels[index];
    if (collapse && index > 0 && label == labels[index - 1])
      continue;
    if (blank == classes - 1 && label >= blank) {
      hasEnded = true;
      continue;
    }
    require(!hasEnded,
            "Saw a non-null label (index >= num_classes - 1) following a null label, batch: ", example);
    require(isIndexInto(label, classes) && label != blank,
            "All labels must be nonnegative integers below num_classes, and not blank, batch: ", example);
    states.insert(states.end(), {label, blank});
  }
  return states;
}

template <class T>
[[gnu::always_inline]] inline void softmaxOf(const T* logits, T* shares, int64_t count) {
  T top = reduceRow<Reducer::Maximum>(logits, count);
#pragma clang loop vectorize(assume_safety) interleave_count(1)
  for (int64_t i = 0; i < count; ++i)
    shares[i] = expOfNonPositive(logits[i] - top);
  T sum = sumOfRow(shares, count);
#pragma clang loop interleave_count(1)
  for (int64_t i = 0; i < count; ++i)
    shares[i] /= sum;
}

template <class T>
constexpr T kImpossible = -std::numeric_limits<T>::infinity();

template <class T>
T logOfSum(T a, T b, T c) {
  if (a < b)
    std::swap(a, b);
  if (a < c)
    std::swap(a, c);
  if (b == kImpossible<T> && c == kImpossible<T>)
    return a;
  return a + std::log1p(std::exp(b - a) + (c == kImpossible<T> ? 0 : std::exp(c - a)));
}

/// Returns the loss. `shares` holds the probabilities of the classes, with the frames `stride` apart, and
/// becomes the gradient.
template <class T>
T lossAndGradient(const Labels& states, bool mergeRepeated, T* shares, int64_t frames, int64_t stride) {
  auto count = std::ssize(states);
  auto canStay = [&](int64_t state) { return mergeRepeated || state % 2 == 0; };
  auto canSkipTo = [&](int64_t state) {
    return state % 2 && state >= 2 && state < count && !(mergeRepeated && states[state] == states[state - 2]);
  };
  // No complete path is in any other state at that frame.
  auto firstAt = [&](int64_t frame) { return std::max<int64_t>(0, count - 2 * (frames - frame)); };
  auto endAt = [&](int64_t frame) { return std::min(count, 2 * (frame + 1)); };

  // Logarithms of the probability of emitting a state's class, and of reaching the state with that emission.
  std::vector<T> emitted(frames * count), reached(frames * count, kImpossible<T>);
  for (int64_t frame = 0; frame < frames; ++frame) {
    const T* row = shares + frame * stride;
    T blank = std::log(row[states[0]]);
    for (int64_t state = firstAt(frame); state < endAt(frame); ++state) {
      int64_t at = frame * count + state, before = at - count;
      emitted[at] = reached[at] = state % 2 ? std::log(row[states[state]]) : blank;
      if (frame > 0)
        reached[at] += logOfSum(canStay(state) ? reached[before] : kImpossible<T>,
                                state > 0 ? reached[before - 1] : kImpossible<T>,
                                canSkipTo(state) ? reached[before - 2] : kImpossible<T>);
    }
  }
  T total = logOfSum(reached.back(), count > 1 ? reached.end()[-2] : kImpossible<T>, kImpossible<T>);
  if (total == kImpossible<T>)
    return -total;

  // Logarithms of the probability of completing a path from each state, with its emission.
  std::vector<T> later(count + 2, kImpossible<T>), now(later);
  for (int64_t frame = frames - 1; frame >= 0; --frame) {
    std::ranges::fill(now, kImpossible<T>);
    for (int64_t state = firstAt(frame); state < endAt(frame); ++state) {
      T rest = frame == frames - 1
                   ? 0
                   : logOfSum(canStay(state) ? later[state] : kImpossible<T>, later[state + 1],
                              canSkipTo(state + 2) ? later[state + 2] : kImpossible<T>);
      now[state] = rest + emitted[frame * count + state];
      shares[frame * stride + states[state]] -= std::exp(reached[frame * count + state] + rest - total);
    }
    std::swap(now, later);
  }
  return -total;
}

template <bool BlankIsFirst>
void ctcLoss(KernelCall& call) {
  const Tensor& logits = call.input(0);
  Frames frames(logits, call.input(3), Code::InvalidArgument);
  require(frames.batch > 0, "batch_size must not be 0");
  bool skipsLong = call.attribute<bool>("ignore_longer_outputs_than_inputs"),
       collapse = call.attribute<bool>("preprocess_collapse_repeated"),
       merge = call.attribute<bool>("ctc_merge_repeated");
  std::vector<Labels> labels = labelsIn(call, frames.batch), states;
  size_t mostStates = 0;
  for (int64_t example = 0; example < frames.batch; ++example) {
    require(frames.lengths[example] >= 0, "seq_len(", example, ") < 0");
    states.push_back(
        statesOf(labels[example], BlankIsFirst ? 0 : frames.classes - 1, frames.classes, collapse, example));
    require(skipsLong || std::ssize(labels[example]) <= frames.lengths[example],
            "Not enough time for target transition sequence (required: ", labels[example].size(),
            ", available: ", frames.lengths[example], ") in batch ", example,
            ". You can turn this error into a warning by using the flag ignore_longer_outputs_than_inputs");
    mostStates = std::max(mostStates, states.back().size());
  }
  Tensor& losses = call.setOutput(0, Tensor::zeros(logits.dtype(), {frames.batch}));
  Tensor& gradient = call.setOutput(1, Tensor::zeros(logits.dtype(), logits.shape()));
  dispatch<kFloats>(logits.dtype(), [&]<class T>() {
    parallelFor(
        frames.batch, frames.time * (3 * frames.classes + 150 * mostStates), [&](int64_t begin, int64_t end) {
          for (int64_t example = begin; example < end; ++example) {
            int64_t length = frames.lengths[example];
            if (length == 0 || std::ssize(labels[example]) > length)
              continue;
            for (int64_t frame = 0; frame < length; ++frame) {
              int64_t offset = frames.offsetOf(frame, example);
              vectorised<T>(
                  [&] { softmaxOf(logits.data<T>() + offset, gradient.data<T>() + offset, frames.classes); });
            }
            losses.data<T>()[example] =
                lossAndGradient(states[example], merge, gradient.data<T>() + frames.offsetOf(0, example),
                                length, frames.offsetOf(1, 0));
          }
        });
  });
}

} // namespace

KernelTable ctcLossKernels() {
  static constexpr Kernel kTable[] = {{"CTCLoss", ctcLoss<false>}, {"CTCLossV2", ctcLoss<true>}};
  return kTable;
}

} // namespace tensorspool::runtime
