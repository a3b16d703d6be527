// Non-maximum suppression: boxes are taken in order of score, unless they overlap one taken before.
#include "common/Compute.h"

#include <cmath>
#include <queue>

namespace tensorspool::runtime {
namespace {

/// A box is two opposite corners, each (y, x).
float intersectionOverUnion(const float* a, const float* b) {
  float areaA = 1, areaB = 1, shared = 1;
  for (int axis = 0; axis < 2; ++axis) {
    auto [lowA, highA] = std::minmax(a[axis], a[axis + 2]);
    auto [lowB, highB] = std::minmax(b[axis], b[axis + 2]);
    areaA *= highA - lowA;
    areaB *= highB - lowB;
    shared *= std::max(std::min(highA, highB) - std::max(lowA, lowB), 0.F);
  }
  return areaA <= 0 || areaB <= 0 ? 0 : shared / (areaA + areaB - shared);
}

struct Candidate {
  float score;
  int32_t box;
  size_t compared = 0; ///< How many of the boxes taken its score allows for.

  bool operator<(const Candidate& other) const {
    return score != other.score ? score < other.score : box > other.box;
  }
};

struct Rule {
  int64_t most;
  float overlapThreshold, scoreThreshold;
  float sigma; ///< Above 0, an overlap lowers a score rather than ruling the box out.
};

template <class Overlap>
std::vector<Candidate> chooseBoxes(std::span<const float> scores, const Rule& rule, const Overlap& overlap) {
  std::priority_queue<Candidate> queue;
  for (int32_t box = 0; box < std::ssize(scores); ++box)
    if (scores[box] > rule.scoreThreshold)
      queue.push({scores[box], box});
  std::vector<Candidate> taken;
  while (std::ssize(taken) < rule.most && !queue.empty()) {
    Candidate next = queue.top();
    queue.pop();
    float before = next.score;
    bool ruledOut = false;
    for (size_t index = taken.size(); index > next.compared && !ruledOut; --index) {
      float shared = overlap(next.box, taken[index - 1].box);
      if (rule.sigma > 0)
        next.score *= std::exp(-0.5F / rule.sigma * shared * shared);
      ruledOut =
          !(next.score > rule.scoreThreshold) || (rule.sigma == 0 && !(shared <= rule.overlapThreshold));
    }
    next.compared = taken.size();
    if (!ruledOut)
      next.score == before ? taken.push_back(next) : queue.push(next);
  }
  return taken;
}

/// Each version of the op adds inputs and outputs to those of the one before.
template <bool GivenOverlaps>
void suppress(KernelCall& call) {
  const Tensor &boxes = call.input(0), &scores = call.input(1);
  require(boxes.rank() == 2 && boxes.dim(1) == (GivenOverlaps ? boxes.dim(0) : 4),
          GivenOverlaps ? "overlaps must be square: " : "boxes must be 2-D with 4 columns: ", boxes.shape());
  require(scores.shape() == Shape{boxes.dim(0)}, "scores has incompatible shape ", scores.shape());
  auto argument = [&](int index, std::string_view name, float otherwise) {
    return index < call.inputCount() ? static_cast<float>(realScalarIn(call.input(index), name)) : otherwise;
  };
  Rule rule{scalarIn(call.input(2), "max_output_size"),
            argument(3, "iou_threshold", call.attributes().getOr("iou_threshold", 0.F)),
            argument(4, "score_threshold", std::numeric_limits<float>::lowest()),
            argument(5, "soft_nms_sigma", 0)};
  require(GivenOverlaps || (rule.overlapThreshold >= 0 && rule.overlapThreshold <= 1),
          "iou_threshold must be in [0, 1]");
  require(rule.sigma >= 0, "soft_nms_sigma_val must be >= 0");
  require(rule.most >= 0, "output size must be non-negative");

  const float* data = numbers<float>(boxes);
  std::vector<Candidate> taken = chooseBoxes(
      std::span<const float>(numbers<float>(scores), scores.size()), rule, [&](int64_t a, int64_t b) {
        return GivenOverlaps ? data[a * boxes.dim(0) + b] : intersectionOverUnion(data + 4 * a, data + 4 * b);
      });
  if (call.outputCount() > 1)
    call.setOutput(call.outputCount() - 1, integerScalar(DType::Int32, std::ssize(taken)));
  Shape shape{call.attributes().getOr("pad_to_max_output_size", false) ? rule.most : std::ssize(taken)};
  Tensor& indices = call.setOutput(0, Tensor::zeros(DType::Int32, shape));
  std::ranges::transform(taken, indices.data<int32_t>(), &Candidate::box);
  if (call.outputCount() > 2)
    std::ranges::transform(taken, call.setOutput(1, Tensor::zeros(DType::Float32, shape)).data<float>(),
                           &Candidate::score);
}

} // namespace

KernelTable suppressionKernels() {
  static constexpr Kernel kTable[] = {
      {"NonMaxSuppression", suppress<false>},
      widening<kFloats, suppress<false>>("NonMaxSuppressionV2"),
      widening<kFloats, suppress<false>>("NonMaxSuppressionV3"),
      widening<kFloats, suppress<false>>("NonMaxSuppressionV4"),
      widening<kFloats, suppress<false>>("NonMaxSuppressionV5"),
      {"NonMaxSuppressionWithOverlaps", suppress<true>},
  };
  return kTable;
}

} // namespace tensorspool::runtime
