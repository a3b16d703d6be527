// Each operand is seen as a stride for each label, so that transposes, diagonals and broadcasts cost nothing.
// It is copied only where the labels of one side of a matrix are not evenly spaced in it.
#include "Contraction.h"
#include "common/Copy.h"
#include "elementwise/Arithmetic.h"
#include "reduction/Reduce.h"

namespace tensorspool::runtime {
namespace {

/// Labels are small numbers, and a list of them is kept in a Shape. The first kMaxRank of them are the axes
/// that an ellipsis stands for, counted from the right.
using Labels = Shape;
constexpr int kMaxLabels = 3 * kMaxRank;
using PerLabel = std::array<int64_t, kMaxLabels>;

bool has(const Labels& labels, int64_t label) { return std::ranges::find(labels, label) != labels.end(); }

template <class Predicate>
Labels only(const Labels& labels, const Predicate& keep) {
  Labels kept;
  for (int64_t label : labels)
    if (keep(label) && !has(kept, label))
      kept.append(label);
  return kept;
}

class Equation {
public:
  explicit Equation(const KernelCall& call) {
    std::string_view text = call.attribute<std::string>("equation");
    size_t arrow = text.find("->");
    require(arrow != std::string_view::npos, "Expecting exactly one '->' in einsum equation: ", text);
    std::string_view left = text.substr(0, arrow);
    int count = static_cast<int>(std::ranges::count(left, ',')) + 1;
    require(count <= 2 && count == call.inputCount(), "Expected ", call.inputCount(),
            " input subscripts, and at most 2, in equation: ", text);
    extents.fill(-1);
    size_t comma = left.find(',');
    for (int index = 0; index < count; ++index)
      readInput(index, index == 0 ? left.substr(0, comma) : left.substr(comma + 1), call.input(index));
    std::string_view right = text.substr(arrow + 2);
    require(ellipsisRank_ == 0 || right.find("...") != std::string_view::npos, "Output contains ",
            ellipsisRank_,
            " broadcasting dimension(s) but no ellipsis (...) was found in the output subscripts.");
    output = read(right, ellipsisRank_);
    for (int64_t label : output)
      require(extents[label] >= 0,
              "Output subscripts contain a label not present in the input subscripts: ", text);
  }

  Shape shapeOf(Labels labels) const {
    for (int axis = 0; axis < labels.rank(); ++axis)
      labels[axis] = extents[labels[axis]];
    return labels;
  }

  Labels inputs[2], output;
  PerLabel extents;

private:
  Labels read(std::string_view subscripts, int ellipsisRank) {
    Labels labels;
    for (size_t at = 0; at < subscripts.size(); ++at) {
      if (subscripts.substr(at).starts_with("...")) {
        for (int axis = ellipsisRank - 1; axis >= 0; --axis)
          labels.append(axis);
        at += 2;
        continue;
      }
      size_t known = std::string_view(letters_.data(), letterCount_).find(subscripts[at]);
      if (known == std::string_view::npos) {
        require(letterCount_ < letters_.size(), "The einsum equation has too many labels");
        letters_[known = letterCount_++] = subscripts[at];
      }
      labels.append(kMaxRank + static_cast<int64_t>(known));
    }
    return labels;
  }

  void readInput(int index, std::string_view subscripts, const Tensor& tensor) {
    bool hasEllipsis = subscripts.find("...") != std::string_view::npos;
    int named = static_cast<int>(subscripts.size()) - (hasEllipsis ? 3 : 0);
    int ellipsisRank = hasEllipsis ? std::max(0, tensor.rank() - named) : 0;
    ellipsisRank_ = std::max(ellipsisRank_, ellipsisRank);
    const Labels& labels = inputs[index] = read(subscripts, ellipsisRank);
    require(labels.rank() == tensor.rank(), "Expected input ", index, " to have rank ",
            hasEllipsis ? "at least " : "", named, " but got: ", tensor.rank());
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      int64_t &extent = extents[labels[axis]], dim = tensor.dim(axis);
      bool broadcasts = labels[axis] < kMaxRank;
      if (extent < 0 || (broadcasts && extent == 1))
        extent = dim;
      require(extent == dim || (broadcasts && dim == 1), "Expected dimension ", extent, " at axis ", axis,
              " of the input shaped ", tensor.shape(), " but got dimension ", dim);
    }
  }

  std::array<char, 2 * kMaxRank> letters_;
  size_t letterCount_ = 0;
  int ellipsisRank_ = 0;
};

class Operand {
public:
  Operand(const Equation& equation, const Tensor& tensor, const Labels& labels) : equation_(equation) {
    describe(tensor, labels);
  }
  Operand(const Operand&) = delete;

  const Tensor& tensor() const { return *tensor_; }
  const Labels& labels() const { return labels_; }
  int64_t stride(int64_t label) const { return strides_[label]; }
  Shape strides(Labels labels) const {
    for (int axis = 0; axis < labels.rank(); ++axis)
      labels[axis] = strides_[labels[axis]];
    return labels;
  }

  /// The one stride that steps through these labels in order, if there is one.
  std::optional<int64_t> evenStride(const Labels& labels) const {
    int64_t stride = 1, count = 1;
    for (int axis = labels.rank() - 1; axis >= 0; count *= equation_.extents[labels[axis--]]) {
      if (count == 1 && equation_.extents[labels[axis]] != 1)
        stride = strides_[labels[axis]];
      else if (equation_.extents[labels[axis]] != 1 && strides_[labels[axis]] != stride * count)
        return std::nullopt;
    }
    return stride;
  }

  /// Lays the elements out afresh, with these labels as axes.
  void arrange(const Labels& order) { keep(selected(*tensor_, ownShapeOf(order), strides(order)), order); }

  /// Sums over the labels that neither list has.
  void sumExcept(const Labels& some, const Labels& others) {
    Labels distinct = only(labels_, [](int64_t) { return true; });
    Labels kept = only(labels_, [&](int64_t label) { return has(some, label) || has(others, label); });
    if (kept.rank() == distinct.rank())
      return;
    if (distinct.rank() != labels_.rank())
      arrange(distinct);
    uint32_t axes = 0;
    for (int axis = 0; axis < labels_.rank(); ++axis)
      axes |= static_cast<uint32_t>(!has(kept, labels_[axis])) << axis;
    DType dtype = tensor_->dtype(), wide = contains(kHalves, dtype) ? DType::Float32 : dtype;
    keep(convert(reduceAxes(Reducer::Sum, convert(*tensor_, wide), axes, ownShapeOf(kept)), dtype), kept);
  }

  /// Copies into an operand with the same labels. If that repeats one, it is zero off its diagonal.
  void copyTo(const Operand& to) const {
    Labels distinct = only(to.labels_, [](int64_t) { return true; });
    DType dtype = tensor_->dtype();
    if (distinct.rank() != to.labels_.rank())
      zeroElements(dtype, to.tensor_->data(), to.tensor_->size());
    StridedCopy()
        .axes(equation_.shapeOf(distinct), to.strides(distinct), strides(distinct))
        .run(dtype, to.tensor_->data(), tensor_->data());
  }

private:
  /// An axis along which this operand is broadcast stays of length 1.
  Shape ownShapeOf(const Labels& labels) const {
    Shape shape = equation_.shapeOf(labels);
    for (int axis = 0; axis < shape.rank(); ++axis)
      shape[axis] = strides_[labels[axis]] == 0 ? 1 : shape[axis];
    return shape;
  }
  void keep(Tensor tensor, const Labels& labels) {
    copy_ = std::move(tensor);
    describe(copy_, labels);
  }
  void describe(const Tensor& tensor, const Labels& labels) {
    tensor_ = &tensor;
    labels_ = labels;
    strides_.fill(0);
    for (int64_t axis = labels.rank() - 1, stride = 1; axis >= 0; stride *= tensor.dim(axis--))
      strides_[labels[axis]] += tensor.dim(axis) == 1 ? 0 : stride;
  }

  const Equation& equation_;
  const Tensor* tensor_;
  Tensor copy_;
  Labels labels_;
  PerLabel strides_;
};

void contract(const Equation& equation, Operand& a, Operand& b, const Operand& result) {
  const Labels& output = result.labels();
  Labels batch =
      only(output, [&](int64_t label) { return has(a.labels(), label) && has(b.labels(), label); });
  Labels rows = only(output, [&](int64_t label) { return !has(b.labels(), label); });
  Labels columns = only(output, [&](int64_t label) { return !has(a.labels(), label); });
  Labels summed = only(a.labels(), [&](int64_t label) { return !has(output, label); });
  if (rows.rank() > 0 && has(rows, output[output.rank() - 1]) && columns.rank() > 0)
    return contract(equation, b, a, result);

  if (!a.evenStride(rows) || !a.evenStride(summed))
    a.arrange(Labels(batch).append(rows).append(summed));
  if (!b.evenStride(summed) || !b.evenStride(columns))
    b.arrange(Labels(batch).append(summed).append(columns));
  Labels order = Labels(batch).append(rows).append(columns);
  bool direct = order.rank() == output.rank() && result.evenStride(rows) && result.evenStride(columns) == 1;
  Tensor scratch = direct ? Tensor() : Tensor(a.tensor().dtype(), equation.shapeOf(order));
  Operand c(equation, direct ? result.tensor() : scratch, direct ? output : order);

  auto sizeOfLabels = [&](const Labels& labels) { return sizeFromAxis(equation.shapeOf(labels), 0); };
  Contraction plan;
  plan.m = sizeOfLabels(rows);
  plan.n = sizeOfLabels(columns);
  plan.k = sizeOfLabels(summed);
  plan.aRowStride = *a.evenStride(rows);
  plan.aColumnStride = *a.evenStride(summed);
  plan.bRowStride = *b.evenStride(summed);
  plan.bColumnStride = *b.evenStride(columns);
  plan.cRowStride = plan.m == 1 ? plan.n : *c.evenStride(rows);
  for (int64_t label : batch)
    plan.addBatchAxis({equation.extents[label], a.stride(label), b.stride(label), c.stride(label)});
  plan.run(a.tensor(), b.tensor(), c.tensor());
  if (!direct)
    c.copyTo(result);
}

void einsum(KernelCall& call) {
  Equation equation(call);
  Tensor& output = call.output(0, equation.shapeOf(equation.output));
  for (int index = 0; index < call.inputCount(); ++index) {
    requireType(call.input(index), output.dtype());
    if (call.input(index).size() == 0)
      return zeroElements(output.dtype(), output.data(), output.size());
  }
  Operand result(equation, output, equation.output), a(equation, call.input(0), equation.inputs[0]);
  a.sumExcept(equation.output, equation.inputs[1]);
  if (call.inputCount() == 1)
    return a.copyTo(result);
  Operand b(equation, call.input(1), equation.inputs[1]);
  b.sumExcept(equation.output, equation.inputs[0]);
  contract(equation, a, b, result);
}

/// A product reads 16-bit floats as they are.
void einsumOfAnyType(KernelCall& call) {
  isFloating(call.outputType(0)) ? einsum(call) : runWidened(call, einsum);
}

} // namespace

KernelTable einsumKernels() {
  static constexpr Kernel kTable[] = {{"Einsum", einsumOfAnyType, acceptsTypes<kNumbers | kHalves>}};
  return kTable;
}

} // namespace tensorspool::runtime
