#include "Rules.h"

namespace tensorspool {

using runtime::DType;
using runtime::Shape;

namespace {

void inferElementwise(Inference& at) {
  if (!boolAttribute(at.op, "incompatible_shape_error", true) && at.shape(0).rank() != 0 &&
      at.shape(1).rank() != 0 && !(at.shape(0).isFull() && at.shape(1).isFull()))
    return;
  Shape shape;
  for (const Fact* operand : at.operands)
    shape = broadcastShapes(shape, operand->shape);
  at.give(shape);
  auto fits = [](std::optional<int64_t> number) { return llvm::isInt<32>(number.value_or(0)); };
  if (is(at.op, Op::Cast) && llvm::all_of(at.in(0).integers, fits))
    at.out[0].integers = at.in(0).integers;
}

void likeFirst(Inference& at) { at.give(at.shape(0)); }
void likeSecond(Inference& at) { at.give(at.shape(1)); }

void likeAll(Inference& at) {
  if (dtypeOf(at.op->getResult(0)) == DType::Variant)
    return inferVariantSum(at);
  Shape shape = Shape::unranked();
  for (const Fact* operand : at.operands)
    shape = refined(shape, operand->shape);
  at.give(shape);
}

void reduction(Inference& at) {
  const Shape& input = at.shape(0);
  bool keep = boolAttribute(at.op, "keep_dims");
  std::optional<Integers> axes = at.integers(1);
  if (!axes || !input.hasRank())
    return at.give(keep ? unknownDims(input.rank()) : Shape::unranked());
  Shape shape;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (!llvm::is_contained(*axes, axis) && !llvm::is_contained(*axes, axis - input.rank()))
      shape.append(input[axis]);
    else if (keep)
      shape.append(1);
  }
  at.give(shape);
}

void matMul(Inference& at) {
  const Shape &a = at.shape(0), &b = at.shape(1);
  if (a.rank() < 2 || b.rank() < 2)
    return;
  bool flipA = boolAttribute(at.op, "transpose_a") || boolAttribute(at.op, "adj_x");
  bool flipB = boolAttribute(at.op, "transpose_b") || boolAttribute(at.op, "adj_y");
  at.give(joined(broadcastShapes(a.slice(0, a.rank() - 2), b.slice(0, b.rank() - 2)),
                 {a[a.rank() - 2 + flipA], b[b.rank() - 1 - flipB]}));
}

void einsum(Inference& at) {
  auto [inputs, output] = stringAttribute(at.op, "equation").split("->");
  std::map<char, int64_t> dims;
  Shape batch;
  size_t operand = 0;
  for (llvm::StringRef labels : llvm::split(inputs, ',')) {
    const Shape& shape = at.shape(operand++);
    auto [before, after] = labels.split("...");
    int from = before.size(), to = shape.rank() - after.size();
    if (to < from)
      return;
    batch = broadcastShapes(batch, shape.slice(from, to));
    for (auto [position, label] : llvm::enumerate((before + after).str())) {
      int64_t& dim = dims.try_emplace(label, -1).first->second;
      dim = std::max(dim, shape[position < before.size() ? position : position - from + to]);
    }
  }
  auto named = [&](llvm::StringRef labels) {
    Shape shape;
    for (char label : labels)
      shape = joined(shape, {dims.try_emplace(label, -1).first->second});
    return shape;
  };
  auto [before, after] = output.split("...");
  at.give(joined(joined(named(before), batch), named(after)));
}

void solve(Inference& at) {
  const Shape &matrix = at.shape(0), &sides = at.shape(1);
  if (matrix.rank() >= 2 && sides.rank() >= 2)
    at.give(joined(broadcastShapes(matrix.slice(0, matrix.rank() - 2), sides.slice(0, sides.rank() - 2)),
                   sides.from(sides.rank() - 2)));
}

void topK(Inference& at) {
  Shape shape = at.shape(0);
  if (shape.rank() < 1)
    return;
  shape[shape.rank() - 1] = std::max<int64_t>(at.integer(1).value_or(-1), -1);
  llvm::fill(at.out, Fact::ofShape(shape));
}

void ofShapeOperand(Inference& at) { at.give(at.shapeIn(0)); }

} // namespace

Rule ruleByTraits(mlir::Operation* op) {
  return is(op, Family::Elementwise) ? inferElementwise
         : is(op, Trait::KeepsShape) ? likeFirst
         : is(op, Trait::TakesShape) ? ofShapeOperand
         : is(op, Trait::Reduces)    ? reduction
                                     : nullptr;
}

void addMathRules(Rules& rules) {
  for (const char* name : {"MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "_MatMulOfRow"})
    rules[name] = matMul;
  rules["AddN"] = rules["ZerosLike"] = likeAll;
  rules["Select"] = likeSecond;
  rules["Einsum"] = einsum;
  rules["MatrixSolve"] = rules["MatrixTriangularSolve"] = solve;
  rules["MatrixDeterminant"] = rules["LogMatrixDeterminant"] = [](Inference& at) {
    if (const Shape& shape = at.shape(0); shape.rank() >= 2)
      llvm::fill(at.out, Fact::ofShape(shape.slice(0, shape.rank() - 2)));
  };
  rules["TopKV2"] = topK;
  rules["Multinomial"] = rules["StatelessMultinomial"] = [](Inference& at) {
    at.give(
        {at.shape(0).rank() == 2 ? at.shape(0)[0] : -1, std::max<int64_t>(at.integer(1).value_or(-1), -1)});
  };
  rules["BiasAddGrad"] = [](Inference& at) {
    const Shape& shape = at.shape(0);
    if (shape.rank() >= 2)
      at.give({shape[stringAttribute(at.op, "data_format") == "NCHW" ? 1 : shape.rank() - 1]});
  };
}

} // namespace tensorspool
