#include "tensorspool/Analysis/AxisRules.h"

#include "tensorspool/Analysis/Slicing.h"

namespace tensorspool {

using namespace mlir;
using runtime::Shape;

namespace {

constexpr int kMixed = AxisRule::kMixed, kReduced = AxisRule::kReduced;

/// Whether the elements are 0, 1, 2, ...
bool countsUp(Value value) {
  Operation* op = value.getDefiningOp();
  if (is(op, Op::Cast, Op::ExpandDims, Op::Reshape) ||
      (is(op, Op::StridedSlice) && intAttribute(op, "new_axis_mask") == 2))
    return countsUp(op->getOperand(0));
  if (is(op, Op::Range))
    return constantEntry(op->getOperand(0), 0) == 0 && constantEntry(op->getOperand(2), 0) == 1;
  std::optional<Integers> numbers = constantIntegers(value);
  return numbers && llvm::equal(*numbers, llvm::seq<int64_t>(numbers->size()));
}

/// As in `tf.stack([tf.range(n), picks], 1)`.
bool startsWithRowNumber(Value indices) {
  Operation* op = indices.getDefiningOp();
  std::optional<int64_t> axis = is(op, Op::Pack)       ? intAttribute(op, "axis")
                                : is(op, Op::ConcatV2) ? constantEntry(op->getOperands().back(), 0)
                                                       : std::nullopt;
  return shapeOf(indices).rank() == 2 && shapeOf(indices)[1] > 0 && axis && normalAxis(*axis, 2) == 1 &&
         countsUp(op->getOperand(0));
}

/// Gives each axis of an operand the number of the result's axis that it becomes. A method returns false
/// where the op is invalid, or depends on a value that only the run knows.
class RuleBuilder {
public:
  explicit RuleBuilder(Operation* op) : op_(op), result_(shapeOf(op->getResult(0))), rank_(result_.rank()) {
    for (Value operand : op->getOperands())
      rule_.operands.emplace_back(shapeOf(operand).rank(), kMixed);
  }

  std::optional<AxisRule> build() {
    if (!relateOperands())
      return std::nullopt;
    for (Value result : op_->getResults())
      rule_.results.push_back(llvm::map_to_vector<4>(llvm::seq(shapeOf(result).rank()), [&](int axis) {
        bool isTaken = llvm::any_of(rule_.operands, [&](auto& own) { return llvm::is_contained(own, axis); });
        return isTaken || llvm::is_contained(created_, axis) ? axis : kMixed;
      }));
    return rule_;
  }

private:
  bool relateOperands() {
    int count = op_->getNumOperands();
    switch (traitsOf(op_).axes) {
    case Axes::Mixed:
      return false;
    case Axes::Broadcast:
      return llvm::all_of(llvm::seq(count), [&](int operand) { return fromTheRight(operand, true); });
    case Axes::Same:
      return isChannelsLast() &&
             llvm::all_of(llvm::seq(count), [&](int operand) { return fromTheRight(operand, false); });
    case Axes::Select:
      return leading(0, rankOf(0)) && fromTheRight(1, false) && fromTheRight(2, false);
    case Axes::Vectors:
      return batchOf(1);
    case Axes::Matrices:
      return batchOf(2);
    case Axes::Solve:
      return fromTheRight(0, true, 2) && fromTheRight(1, true, 2);
    case Axes::Reduction:
      return reduction(axesIn(1, rankOf(0)));
    case Axes::BiasGrad:
      return isChannelsLast() && rankOf(0) > 1 &&
             reduction(llvm::to_vector<4>(llvm::seq<int64_t>(rankOf(0) - 1)));
    case Axes::Along:
      return allBut(0, axesIn(count - 1, rank_));
    case Axes::MatMul:
      return matMul();
    case Axes::Einsum:
      return einsum();
    case Axes::Reshape:
      return reshape();
    case Axes::UnitAxes:
      return unitAxes();
    case Axes::Transpose:
      return transpose();
    case Axes::Pack:
      return llvm::all_of(llvm::seq(count), [&](int operand) { return pack(operand); });
    case Axes::Unpack:
      return unpack();
    case Axes::Concat:
      return llvm::all_of(llvm::seq(count - 1),
                          [&](int operand) { return allBut(operand, axesIn(count - 1, rank_)); });
    case Axes::Split:
      return is(op_, Op::Split) ? allBut(1, axesIn(0, rank_)) : allBut(0, axesIn(2, rank_));
    case Axes::Slice:
      return slice();
    case Axes::StridedSlice:
      return forWholeAxes(rankOf(0), rank_, [&](int whole, int part) { factor(0, whole) = part; });
    case Axes::SliceGrad:
      rule_.sizes = 0;
      return forWholeAxes(rank_, rankOf(4), [&](int whole, int part) { factor(4, part) = whole; });
    case Axes::SliceUpdate:
      return rankOf(0) == rank_ && forWholeAxes(rank_, rankOf(4), [&](int whole, int part) {
               factor(0, whole) = factor(4, part) = whole;
             });
    case Axes::Pad:
      return pad();
    case Axes::Fill:
    case Axes::Draws:
      return fromShape(0);
    case Axes::Range:
      created_ = {0};
      return dtypeOf(op_->getResult(0)) == runtime::DType::Int32 &&
             constantEntry(op_->getOperand(2), 0) == 1 && rankOf(0) + rankOf(1) + rankOf(2) == 0;
    case Axes::BroadcastTo:
      return fromShape(1) && fromTheRight(0, true);
    case Axes::Tile:
      return tile();
    case Axes::OneHot:
      return intAttribute(op_, "axis", -1) == -1 && leading(0, rankOf(0));
    case Axes::Gather:
      return gather();
    case Axes::GatherNd:
      return gatherNd();
    case Axes::Scatter:
      return scatter();
    }
    return false;
  }

  Shape operandShape(int operand) const { return shapeOf(op_->getOperand(operand)); }
  int rankOf(int operand) const { return rule_.operands[operand].size(); }
  int& factor(int operand, int axis) { return rule_.operands[operand][axis]; }
  bool isChannelsLast() const { return stringAttribute(op_, "data_format") != "NCHW"; }

  std::optional<Integers> axesIn(int operand, int rank) const {
    std::optional<Integers> axes = constantIntegers(op_->getOperand(operand));
    if (!axes || !llvm::all_of(*axes, [&](int64_t axis) { return normalAxis(axis, rank); }))
      return std::nullopt;
    return llvm::map_to_vector<4>(*axes, [&](int64_t axis) -> int64_t { return *normalAxis(axis, rank); });
  }

  /// The operand's last axis is the result's last, and so on, apart from the last `skipped`.
  bool fromTheRight(int operand, bool broadcasts, int skipped = 0) {
    int added = rank_ - rankOf(operand);
    for (int axis = 0; added >= 0 && axis < rankOf(operand) - skipped; ++axis)
      if (!broadcasts || operandShape(operand)[axis] != 1)
        factor(operand, axis) = axis + added;
    return added >= 0;
  }

  bool leading(int operand, int count) {
    for (int axis = 0; axis < std::min(count, rankOf(operand)); ++axis)
      factor(operand, axis) = axis;
    return count <= std::min(rank_, rankOf(operand));
  }

  bool allBut(int operand, const std::optional<Integers>& axes) {
    if (!axes || rankOf(operand) != rank_)
      return false;
    for (int axis = 0; axis < rank_; ++axis)
      factor(operand, axis) = llvm::is_contained(*axes, axis) ? kMixed : axis;
    return true;
  }

  /// A batch of vectors or of matrices, and perhaps a second operand with the same batch.
  bool batchOf(int itemRank) {
    int batch = rankOf(0) - itemRank;
    bool hasSecond = op_->getNumOperands() > 1 && rankOf(1) > 0 && !isSizeOperand(op_->getOpOperand(1));
    // A band of diagonals adds an axis to each item.
    bool namesBand = is(op_, Op::MatrixDiagV3) && rankOf(1) > 0;
    return batch > 0 && !namesBand && leading(0, batch) && (!hasSecond || leading(1, batch)) &&
           llvm::all_of(op_->getResults(), [&](Value result) { return shapeOf(result).rank() >= batch; });
  }

  bool reduction(const std::optional<Integers>& axes) {
    if (!axes)
      return false;
    int kept = 0;
    for (int axis = 0; axis < rankOf(0); ++axis) {
      bool isReduced = llvm::is_contained(*axes, axis);
      factor(0, axis) = isReduced ? kReduced + axis : kept;
      kept += !isReduced || boolAttribute(op_, "keep_dims");
    }
    rule_.adds =
        is(op_, Op::Sum, Op::BiasAddGrad) || (is(op_, Op::Mean) && !isInteger(dtypeOf(op_->getResult(0))));
    return kept == rank_;
  }

  bool matMul() {
    if (rankOf(0) < 2 || rankOf(1) < 2 || !fromTheRight(0, true, 2) || !fromTheRight(1, true, 2))
      return false;
    bool flipsLeft = boolAttribute(op_, "transpose_a") || boolAttribute(op_, "adj_x");
    bool flipsRight = boolAttribute(op_, "transpose_b") || boolAttribute(op_, "adj_y");
    factor(0, rankOf(0) - 2 + flipsLeft) = rank_ - 2;
    factor(1, rankOf(1) - 1 - flipsRight) = rank_ - 1;
    factor(0, rankOf(0) - 1 - flipsLeft) = factor(1, rankOf(1) - 2 + flipsRight) = kReduced;
    return rule_.adds = true;
  }

  bool einsum() {
    auto [inputs, output] = stringAttribute(op_, "equation").split("->");
    // The axes of an ellipsis are numbered from the right, below any letter.
    auto spelled = [](StringRef labels, int rank) {
      auto [before, after] = labels.split("...");
      std::string all = before.str();
      for (int left = rank - before.size() - after.size(); labels.contains("...") && left > 0; --left)
        all += static_cast<char>(left);
      return all + after.str();
    };
    std::string kept = spelled(output, rank_);
    auto terms = llvm::to_vector(llvm::split(inputs, ','));
    if (terms.size() != op_->getNumOperands() || std::ssize(kept) != rank_)
      return false;
    for (auto [operand, term] : llvm::enumerate(terms)) {
      std::string labels = spelled(term, rankOf(operand));
      if (std::ssize(labels) != rankOf(operand))
        return false;
      for (auto [axis, label] : llvm::enumerate(labels)) {
        if (llvm::count(labels, label) > 1 || llvm::count(kept, label) > 1)
          return false;
        bool broadcasts = !llvm::isAlpha(label) && operandShape(operand)[axis] == 1;
        size_t place = kept.find(label);
        factor(operand, axis) = broadcasts ? kMixed : place == std::string::npos ? kReduced + label : place;
      }
    }
    return rule_.adds = true;
  }

  /// An axis survives if as many elements lie before it, or after it, as did.
  bool reshape() {
    rule_.sizes = 1;
    Shape input = operandShape(0);
    auto agree = [](const Shape& a, const Shape& b) {
      return elementCount(a) > 0 && elementCount(a) == elementCount(b);
    };
    for (int from = 0; from < input.rank(); ++from)
      for (int to = 0; to < rank_; ++to) {
        bool before = agree(input.slice(0, from), result_.slice(0, to));
        bool after = agree(input.from(from + 1), result_.from(to + 1));
        bool sameSize = input[from] > 1 && input[from] == result_[to];
        if (input[from] != 1 && before + after + sameSize >= 2)
          factor(0, from) = to;
      }
    return rankOf(1) == 1;
  }

  bool unitAxes() {
    auto longAxes = [](const Shape& shape) {
      return llvm::filter_to_vector(llvm::seq(shape.rank()), [&](int axis) { return shape[axis] != 1; });
    };
    auto from = longAxes(operandShape(0)), to = longAxes(result_);
    // Unless the op names the unit axis, one of unknown size may be it.
    bool isNamed = is(op_, Op::Squeeze)
                       ? !intsAttribute(op_, "squeeze_dims").empty() || operandShape(0).isFull()
                       : constantOf(op_->getOperand(1)) != nullptr;
    for (auto [source, target] : llvm::zip(from, to))
      factor(0, source) = target;
    return isNamed && from.size() == to.size();
  }

  bool transpose() {
    std::optional<Integers> order = axesIn(1, rank_);
    if (!order || rankOf(0) != rank_ || std::ssize(*order) != rank_)
      return false;
    for (auto [to, from] : llvm::enumerate(*order))
      factor(0, from) = to;
    return true;
  }

  bool pack(int operand) {
    std::optional<int> added = normalAxis(intAttribute(op_, "axis"), rank_);
    for (int axis = 0; added && axis < rankOf(operand); ++axis)
      factor(operand, axis) = axis + (axis >= added);
    return added && rankOf(operand) == rank_ - 1;
  }

  bool unpack() {
    std::optional<int> removed = normalAxis(intAttribute(op_, "axis"), rankOf(0));
    for (int axis = 0; removed && axis < rankOf(0); ++axis)
      factor(0, axis) = axis == removed ? kMixed : axis - (axis > removed);
    return removed.has_value();
  }

  bool slice() {
    rule_.sizes = 2;
    for (int axis = 0; axis < rank_ && rankOf(0) == rank_; ++axis)
      if (constantEntry(op_->getOperand(1), axis) == 0)
        factor(0, axis) = axis;
    return rankOf(2) == 1;
  }

  /// Calls `relate` for each axis that a strided slice takes whole, with its place in the slice.
  bool forWholeAxes(int wholeRank, int partRank, function_ref<void(int, int)> relate) {
    std::optional<Integers> strides = constantIntegers(op_->getOperand(3));
    auto steps = strides ? sliceSteps(op_, wholeRank, *strides) : std::nullopt;
    auto isKept = [](const SliceStep& step) { return step.kind != SliceStep::Index; };
    if (!steps || llvm::count_if(*steps, isKept) != partRank)
      return false;
    int whole = 0, part = 0;
    for (const SliceStep& step : *steps) {
      if (step.kind == SliceStep::Range && step.begin < 0 && step.end < 0 && step.stride == 1)
        relate(whole, part);
      whole += step.kind != SliceStep::NewAxis;
      part += isKept(step);
    }
    return true;
  }

  bool pad() {
    std::optional<Integers> widths = constantIntegers(op_->getOperand(1));
    if (!widths || std::ssize(*widths) != 2 * rank_)
      return false;
    return allBut(0, llvm::filter_to_vector<4>(llvm::seq<int64_t>(rank_), [&](int64_t axis) {
                    return (*widths)[2 * axis] != 0 || (*widths)[2 * axis + 1] != 0;
                  }));
  }

  bool fromShape(int operand) {
    rule_.sizes = operand;
    llvm::append_range(created_, llvm::seq(rank_));
    return rankOf(operand) == 1;
  }

  bool tile() {
    rule_.sizes = 1;
    rule_.sizesRepeat = true;
    for (int axis = 0; axis < rank_ && rankOf(0) == rank_; ++axis)
      if (operandShape(0)[axis] == 1)
        created_.push_back(axis);
      else if (constantEntry(op_->getOperand(1), axis) == 1)
        factor(0, axis) = axis;
    return rankOf(1) == 1;
  }

  bool gather() {
    std::optional<Integers> picked = axesIn(2, rankOf(0));
    int64_t batch = intAttribute(op_, "batch_dims");
    if (!picked || picked->size() != 1 || batch < 0 || batch > std::min<int64_t>(picked->front(), rankOf(1)))
      return false;
    int axis = picked->front(), added = rankOf(1) - batch;
    for (int own = 0; own < rankOf(0); ++own)
      factor(0, own) = own < axis ? own : own == axis ? kMixed : own + added - 1;
    for (int own = 0; own < rankOf(1); ++own)
      factor(1, own) = own < batch ? own : axis + own - batch;
    return rank_ == rankOf(0) + added - 1;
  }

  /// How many axes of the first operand a row of the second names; -1 if that is unknown.
  int64_t indexDepth() const { return rankOf(1) > 0 ? operandShape(1)[rankOf(1) - 1] : -1; }

  bool gatherNd() {
    int64_t depth = indexDepth();
    if (depth < 0 || depth > rankOf(0) || rank_ != rankOf(1) - 1 + rankOf(0) - depth)
      return false;
    for (int axis = depth; axis < rankOf(0); ++axis)
      factor(0, axis) = rank_ - rankOf(0) + axis;
    rule_.numbersRows = startsWithRowNumber(op_->getOperand(1));
    if (rule_.numbersRows)
      factor(0, 0) = 0;
    return leading(1, rankOf(1) - 1);
  }

  bool scatter() {
    int64_t depth = indexDepth();
    if (depth < 0 || depth > rank_ || rankOf(0) != rank_ || rankOf(2) != rankOf(1) - 1 + rank_ - depth)
      return false;
    for (int axis = depth; axis < rank_; ++axis)
      factor(0, axis) = factor(2, rankOf(2) - rank_ + axis) = axis;
    rule_.numbersRows = startsWithRowNumber(op_->getOperand(1));
    if (rule_.numbersRows)
      factor(0, 0) = factor(1, 0) = factor(2, 0) = 0;
    return true;
  }

  Operation* op_;
  Shape result_;
  int rank_;
  AxisRule rule_;
  /// The axes of the result along which it repeats, or draws, as its sizes say.
  SmallVector<int> created_;
};

} // namespace

std::optional<AxisRule> axisRuleOf(Operation* op) {
  auto isRanked = [](Value value) {
    return shapeOf(value).hasRank() && dtypeOf(value) != runtime::DType::Variant;
  };
  if (traitsOf(op).axes == Axes::Mixed || op->getNumResults() == 0 ||
      !llvm::all_of(op->getOperands(), isRanked) || !llvm::all_of(op->getResults(), isRanked))
    return std::nullopt;
  return RuleBuilder(op).build();
}

std::optional<int64_t> constantEntry(Value vector, int64_t position) {
  Operation* pack = shapeOf(vector).rank() == 1 ? producer(vector, Op::Pack) : nullptr;
  if (pack && position < pack->getNumOperands())
    return constantEntry(pack->getOperand(position), 0);
  std::optional<Integers> entries = constantIntegers(vector);
  return entries && position < std::ssize(*entries) ? std::optional((*entries)[position]) : std::nullopt;
}

} // namespace tensorspool
