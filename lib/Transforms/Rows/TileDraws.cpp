// A stateless op's random numbers are the blocks of a counter, in row-major order. A tile needs one run of
// them for each position of the axes in front of the rows, and gets it from the same op with the counter
// moved on.
#include "TileProgram.h"

#include "tensorspool/Analysis/AxisRules.h"

namespace tensorspool {

using namespace mlir;
using runtime::DType;
using runtime::Shape;

namespace {

constexpr int64_t kMostRuns = 16;
constexpr int64_t kPhiloxAlgorithm = 1, kAutomaticAlgorithm = 3;

/// The 128-bit counter, some blocks later.
Value skipped(SizeBuilder& builder, Value counter, Value blocks) {
  blocks = builder.as(DType::UInt64, blocks);
  Value low = builder.binary(Op::AddV2, builder.entry(counter, 0), blocks);
  Value carry = builder.as(DType::UInt64, builder.compare(Op::Less, low, blocks));
  return builder.vector({low, builder.binary(Op::AddV2, builder.entry(counter, 1), carry)}, DType::UInt64);
}

} // namespace

Value TileProgram::draws(Operation* op, int axis) {
  Value result = op->getResult(0);
  DType dtype = dtypeOf(result);
  int64_t runs = elementCount(shapeOf(result).slice(0, axis)),
          inner = elementCount(shapeOf(result).from(axis + 1));
  std::optional<int64_t> algorithm = SizeBuilder::known(op->getOperand(3));
  if (runs < 1 || runs > kMostRuns || inner < 1 || sizeOf(dtype) < 4 ||
      shapeOf(op->getOperand(2)) != Shape{2} ||
      (algorithm != kPhiloxAlgorithm && algorithm != kAutomaticAlgorithm))
    throw Obstacle{op, "makes random numbers that cannot be computed row by row"};
  Value shape = tileSizes(op, *axisRuleOf(op), axis);
  int64_t block = drawsPerBlock(op);
  bool isAligned =
      tiling_.rows * inner % block == 0 &&
      (runs == 1 || inner % block == 0 || (rows_.count >= 0 && rows_.count * inner % block == 0));
  Value length = in_.times(size_, inner), drawn = isAligned ? length : in_.add(length, in_.size(block - 1));

  SmallVector<Value> parts;
  for (int64_t run = 0; run < runs; ++run) {
    Value start = in_.times(in_.add(in_.times(count_, run), first_), inner);
    auto operands = llvm::map_to_vector(op->getOpOperands(), [&](OpOperand& use) { return operand(use); });
    operands[0] = in_.vector(drawn, dtypeOf(operands[0]));
    operands[2] =
        skipped(in_, operands[2], in_.binary(Op::RightShift, start, in_.size(llvm::Log2_64(block))));
    Value part = in_.create(op->getLoc(), op->getName().getIdentifier(), operands,
                            in_.typeOf(dtype, SizeBuilder::knownShape(drawn)), op->getAttrs())
                     ->getResult(0);
    parts.push_back(
        isAligned ? part : in_.cut(part, 0, in_.binary(Op::BitwiseAnd, start, in_.size(block - 1)), length));
  }
  Value all = runs == 1 ? parts[0]
                        : in_.exact(Op::Pack, dtype, Shape{runs}.append(shapeOf(parts[0])), parts,
                                    {NamedAttribute("axis", in_.getI64IntegerAttr(0))});
  return in_.exact(Op::Reshape, dtype, tf::shapeOf(cast<TensorType>(tileType(result))), {all, shape});
}

} // namespace tensorspool
