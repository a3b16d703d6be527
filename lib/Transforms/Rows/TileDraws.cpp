// A stateless op's random numbers are the blocks of a counter, in row-major order. A tile needs one run of
// them for each position of the axes in front of the rows, and gets it from the same op with the counter
// moved on.
#include "TileProgram.h"

#include "tensorspool/Analysis/AxisRules.h"
#include "tensorspool/runtime/Draws.h"

namespace tensorspool {

using namespace mlir;
using runtime::DType;
using runtime::Shape;

namespace {

constexpr int64_t kMostRuns = 16;

} // namespace

Value TileProgram::draws(Operation* op) {
  Value result = op->getResult(0);
  DType dtype = dtypeOf(result);
  Shape whole = shapeOf(result), own = tf::shapeOf(cast<TensorType>(tileType(result)));
  int last = whole.rank() - 1;
  while (!axisAt(result, last))
    --last;
  const Axis& axis = *axisAt(result, last);
  int64_t runs = elementCount(own.slice(0, last)), inner = elementCount(whole.from(last + 1));
  std::optional<int64_t> algorithm = SizeBuilder::known(op->getOperand(3));
  if (runs < 1 || runs > kMostRuns || inner < 1 || sizeOf(dtype) < 4 ||
      shapeOf(op->getOperand(2)) != Shape{2} ||
      (algorithm != runtime::kPhiloxAlgorithm && algorithm != runtime::kAutomaticAlgorithm))
    throw Obstacle{op, "makes random numbers that cannot be computed row by row"};
  Value shape = tileSizes(op, *axisRuleOf(op));
  int64_t block = drawsPerBlock(op), count = axis.rows.count;
  bool isAligned =
      axis.tileRows * inner % block == 0 && (elementCount(whole.slice(0, last)) == 1 || inner % block == 0 ||
                                             (count >= 0 && count * inner % block == 0));
  Value length = in_.times(axis.size, inner),
        drawn = isAligned ? length : in_.add(length, in_.size(block - 1));
  // How many runs of the whole batch come before one of the tile's.
  auto runsBefore = [&](int64_t run) {
    Value before = in_.size(0);
    for (int position = 0; position < last; ++position) {
      Value at = in_.size(run / elementCount(own.slice(position + 1, last)) % own[position]);
      const Axis* outer = axisAt(result, position);
      before = in_.add(in_.times(before, outer ? outer->count : in_.size(own[position])),
                       outer ? in_.add(at, outer->first) : at);
    }
    return before;
  };

  SmallVector<Value> parts;
  for (int64_t run = 0; run < runs; ++run) {
    Value start = in_.times(in_.add(in_.times(runsBefore(run), axis.count), axis.first), inner);
    auto operands = llvm::map_to_vector(op->getOpOperands(), [&](OpOperand& use) { return operand(use); });
    operands[0] = in_.vector(drawn, dtypeOf(operands[0]));
    operands[2] = in_.skipped(operands[2], in_.binary(Op::RightShift, start, in_.size(llvm::Log2_64(block))));
    Value part = in_.create(op->getLoc(), op->getName().getIdentifier(), operands,
                            in_.typeOf(dtype, SizeBuilder::knownShape(drawn)), op->getAttrs())
                     ->getResult(0);
    parts.push_back(
        isAligned ? part : in_.cut(part, 0, in_.binary(Op::BitwiseAnd, start, in_.size(block - 1)), length));
  }
  Value all = runs == 1 ? parts[0]
                        : in_.exact(Op::Pack, dtype, Shape{runs}.append(shapeOf(parts[0])), parts,
                                    {NamedAttribute("axis", in_.getI64IntegerAttr(0))});
  return in_.exact(Op::Reshape, dtype, own, {all, shape});
}

} // namespace tensorspool
