// tf.random.stateless_categorical has a kernel and no inline form. For a GPU it is spelled out: each sample
// is the number of running sums of weights that a uniform number has passed.
#include "SizeBuilder.h"
#include "tensorspool/Transforms/Parallelize.h"
#include "tensorspool/runtime/Draws.h"

namespace tensorspool {

using namespace mlir;
using runtime::DType;
using runtime::Shape;

namespace {

/// The place of each sample's number in the generator's stream is a constant.
constexpr int64_t kMostSamples = 1 << 22;

Value uniformsFor(SizeBuilder& builder, Value seed, int64_t rows, int64_t classes, int64_t count) {
  runtime::CategoricalStream stream(rows, classes, count);
  Integers places;
  for (int64_t sample = 0; sample < rows * count; ++sample)
    places.push_back(stream.numbersBefore(sample / count) + sample % count);
  int64_t length = *llvm::max_element(places) + 1;
  Value numbers =
      builder.exact(Op::StatelessRandomUniform, DType::Float64, {length}, {builder.integers({length}), seed},
                    {builder.typeOf("dtype", DType::Float64), builder.typeOf("Tseed", dtypeOf(seed))});
  Shape shape{rows, count, 1};
  Value indices =
      createConstant(builder, builder.location, runtime::Tensor::ofIntegers(DType::Int32, shape, places));
  return builder.exact(Op::GatherV2, DType::Float64, shape, {numbers, indices, builder.integer(0)},
                       {NamedAttribute("batch_dims", builder.getI64IntegerAttr(0))});
}

Value samplesOf(Operation* op, int64_t rows, int64_t classes, int64_t count) {
  SizeBuilder builder(op);
  auto real = [&](double value) {
    runtime::Tensor scalar(DType::Float64, {});
    *scalar.data<double>() = value;
    return createConstant(builder, builder.location, scalar);
  };
  Shape shape{rows, 1, classes};
  auto each = [&](Op kind, ValueRange operands) {
    return builder.exact(kind, DType::Float64, shape, operands, {}, operands.size() - 1);
  };
  auto largest = [&](Value values) {
    return builder.exact(Op::Max, DType::Float64, {rows, 1, 1}, {values, builder.integer(2)},
                         {NamedAttribute("keep_dims", builder.getBoolAttr(true))});
  };
  Value logits = each(Op::ExpandDims, {builder.as(DType::Float64, op->getOperand(0)), builder.integer(1)});
  Value counts = builder.exact(Op::IsFinite, DType::Bool, shape, logits);
  Value peak = largest(each(Op::SelectV2, {counts, logits, real(std::numeric_limits<double>::lowest())}));
  Value weights = each(Op::SelectV2, {counts, each(Op::Exp, each(Op::Sub, {logits, peak})), real(0)});
  Value sums =
      builder.exact(Op::Cumsum, DType::Float64, shape, {weights, builder.integer(2)},
                    {{"exclusive", builder.getBoolAttr(false)}, {"reverse", builder.getBoolAttr(false)}});
  Value goals = builder.exact(Op::Mul, DType::Float64, {rows, count, 1},
                              {uniformsFor(builder, op->getOperand(2), rows, classes, count), largest(sums)});
  Value isPassed = builder.exact(Op::LessEqual, DType::Bool, {rows, count, classes}, {sums, goals});
  DType dtype = dtypeOf(op->getResult(0));
  return builder.exact(Op::Sum, dtype, {rows, count}, {builder.as(dtype, isPassed), builder.integer(2)},
                       {NamedAttribute("keep_dims", builder.getBoolAttr(false))});
}

} // namespace

void spellOutCategorical(scf::WhileOp loop) {
  for (Operation* op : opsIn(loop, Op::StatelessMultinomial)) {
    Shape logits = shapeOf(op->getOperand(0));
    int64_t count =
        shapeOf(op->getOperand(1)).rank() == 0 ? SizeBuilder::known(op->getOperand(1)).value_or(0) : 0;
    if (logits.rank() != 2 || elementCount(logits) < 1 || count < 1 || count > kMostSamples / logits[0] ||
        shapeOf(op->getOperand(2)) != Shape{2})
      continue;
    Value samples = samplesOf(op, logits[0], logits[1], count);
    OpBuilder builder(op);
    op->getResult(0).replaceAllUsesWith(spool::castTo(builder, samples, op->getResult(0).getType()));
    op->erase();
  }
}

} // namespace tensorspool
