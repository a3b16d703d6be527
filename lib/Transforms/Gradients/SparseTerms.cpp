#include "SparseTerms.h"

#include "tensorspool/Analysis/Demands.h"
#include "tensorspool/Dialect/Spool/KernelOps.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

namespace tensorspool {

using namespace mlir;

namespace {

bool isZeroConstant(Value value) {
  DenseElementsAttr elements = constantOf(value);
  return elements && !holdsObjects(dtypeOf(value)) &&
         llvm::all_of(elements.getRawData(), [](char byte) { return byte == 0; });
}

/// A small term costs less than a kernel call does.
bool isLarge(Value value) {
  runtime::Shape shape = shapeOf(value);
  return dtypeOf(value) == runtime::DType::Variant || !shape.isFull() || shape.size() > 512;
}

/// A sum that takes the value's place has its shape.
bool isReadOnce(Value value) {
  return llvm::count_if(value.getUsers(), [](Operation* user) { return !is(user, Op::Shape); }) == 1;
}

SmallVector<Term> yieldsOf(Term term) {
  Operation* op = term.value.getDefiningOp();
  if (!isa_and_present<scf::IfOp, scf::IndexSwitchOp>(op) ||
      (term.indices && term.indices.getDefiningOp() != op))
    return {};
  auto yielded = [&](Value result) { return carriedInto(op, cast<OpResult>(result).getResultNumber()); };
  SmallVector<Term> terms;
  for (auto [index, value] : llvm::enumerate(yielded(term.value)))
    terms.push_back({value, term.indices ? yielded(term.indices)[index] : Value()});
  return terms;
}

SmallVector<Term> piecesOf(Term term);

/// Whether there is proven to be one index for each row.
bool isAligned(Term term) {
  runtime::Shape rows = shapeOf(term.value), indices = shapeOf(term.indices);
  if (indices.rank() != 1)
    return false;
  if ((rows.rank() > 0 && rows[0] >= 0 && rows[0] == indices[0]) || namesEveryRow(term))
    return true;
  Operation *shaped = producer(term.value, Op::Reshape), *flat = producer(term.indices, Op::Reshape);
  if (Operation* dims = shaped && flat ? producer(shaped->getOperand(1), Op::ConcatV2) : nullptr)
    return llvm::is_contained(dims->getOperands().take_front(), flat->getOperand(1));
  SmallVector<Term> yields = yieldsOf(term);
  return yields.empty() ? !piecesOf(term).empty() : llvm::all_of(yields, isAligned);
}

/// Slices are added by concatenating them.
SmallVector<Term> piecesOf(Term term) {
  Operation *rows = producer(term.value, Op::ConcatV2), *indices = producer(term.indices, Op::ConcatV2);
  if (!rows || !indices || rows->getNumOperands() != indices->getNumOperands() ||
      constantIntegers(rows->getOperands().back()) != Integers{0})
    return {};
  SmallVector<Term> pieces;
  for (auto [value, index] : llvm::zip(rows->getOperands().drop_back(), indices->getOperands()))
    pieces.push_back({value, index});
  return llvm::all_of(pieces, isAligned) ? pieces : SmallVector<Term>();
}

Sparsity ofAll(ArrayRef<Term> terms) {
  auto all = llvm::map_to_vector(terms, sparsityOf);
  return all.empty() ? Sparsity::Dense : llvm::all_equal(all) ? all[0] : Sparsity::Sometimes;
}

} // namespace

bool namesEveryRow(Term term) {
  if (std::optional<Integers> indices = constantIntegers(term.indices))
    return shapeOf(term.value).rank() > 0 && llvm::equal(*indices, llvm::seq(shapeOf(term.value)[0]));
  Operation* range = producer(term.indices, Op::Range);
  if (!range || constantIntegers(range->getOperand(0)) != Integers{0} ||
      constantIntegers(range->getOperand(2)) != Integers{1})
    return false;
  if (std::optional<Integers> end = constantIntegers(range->getOperand(1)))
    return shapeOf(term.value).rank() > 0 && *end == Integers{shapeOf(term.value)[0]};
  Operation* first = producer(range->getOperand(1), Op::StridedSlice);
  Operation* shape = first ? producer(first->getOperand(0), Op::Shape) : nullptr;
  return shape && shape->getOperand(0) == term.value && intAttribute(first, "shrink_axis_mask") == 1 &&
         constantIntegers(first->getOperand(1)) == Integers{0};
}

Value makeZeros(TfBuilder& builder, Value dims, Type type) {
  runtime::DType dtype = tf::dtypeOf(type);
  Value zero = createConstant(builder, dims.getLoc(), runtime::Tensor::zeros(dtype, {}));
  Value zeros = builder.make(Op::Fill, dtype, {dims, zero}, builder.typeOf("index_type", dtypeOf(dims)), 1);
  zeros.setType(type);
  return zeros;
}

bool isZeros(Value value) {
  if (Operation* op = value.getDefiningOp(); op && op->hasAttr(kLoadsZeros))
    return value == loadedResult(op);
  Operation* fill = producer(value, Op::Fill);
  return isZeroConstant(fill ? fill->getOperand(1) : value) || producer(value, Op::ZerosLike) ||
         producer(value, Op::TensorListReserve);
}

Operation* sparseUpdate(Value value) {
  Operation* op = value.getDefiningOp();
  auto startsZeros = [](Value list, Value items) {
    return list.getDefiningOp<spool::ListReserveOp>() && !holdsObjects(dtypeOf(items));
  };
  if (auto set = dyn_cast_if_present<spool::ListSetOp>(op))
    return startsZeros(set.getList(), set.getItem()) && !set.mayResize() ? op : nullptr;
  if (auto scatter = dyn_cast_if_present<spool::ListScatterIntoOp>(op))
    return startsZeros(scatter.getList(), scatter.getRows()) ? op : nullptr;
  if (is(op, Op::Reshape, Op::Transpose)) // The gradient of a gather along another axis, or in batches.
    return is(sparseUpdate(op->getOperand(0)), Op::UnsortedSegmentSum, Op::Reshape, Op::Transpose) ? op
                                                                                                   : nullptr;
  // A scatter would round halves at each row.
  if (is(op, Op::UnsortedSegmentSum) || (is(op, Op::ScatterNd) && sizeOf(dtypeOf(value)) >= 4))
    return isLarge(value) ? op : nullptr;
  return is(op, Op::StridedSliceGrad) || (is(op, Op::Pad) && isLarge(value)) ? op : nullptr;
}

SmallVector<Term> partsOf(Term term) {
  if (term.indices)
    return term.value.hasOneUse() ? piecesOf(term) : SmallVector<Term>();
  Operation* sum = producer(term.value, Op::AddN);
  if (!sum || !term.value.hasOneUse())
    return {};
  return llvm::map_to_vector(sum->getOperands(), [](Value value) { return Term{value}; });
}

SmallVector<Term> branchesOf(Term term) {
  bool isFree = term.indices ? term.value.hasOneUse() : isReadOnce(term.value) && isLarge(term.value);
  return isFree ? yieldsOf(term) : SmallVector<Term>();
}

SmallVector<Term> incrementsOf(Term term) {
  auto loop = term.value.getDefiningOp<scf::WhileOp>();
  if (!loop || term.indices || !isReadOnce(term.value) || !isLarge(term.value))
    return {};
  unsigned index = cast<OpResult>(term.value).getResultNumber();
  Value running = loop.getAfterArguments()[index];
  if (!running.hasOneUse() || !loop.getBeforeArguments()[index].hasOneUse())
    return {};
  SmallVector<Term> increments, pending{{loop.getYieldOp().getOperand(index)}};
  bool adds = false;
  while (!pending.empty()) {
    Term next = pending.pop_back_val();
    if (SmallVector<Term> parts = partsOf(next); !parts.empty())
      pending.append(parts);
    else if (next.value == running)
      adds = true;
    else
      increments.push_back(next);
  }
  return adds ? increments : SmallVector<Term>();
}

Sparsity sparsityOf(Term term) {
  if (SmallVector<Term> parts = partsOf(term); !parts.empty())
    return *llvm::min_element(llvm::map_to_vector(parts, sparsityOf));
  if (term.indices || sparseUpdate(term.value) || (isLarge(term.value) && isZeros(term.value)))
    return Sparsity::Always;
  if (SmallVector<Term> increments = incrementsOf(term); !increments.empty()) {
    auto result = cast<OpResult>(term.value);
    Sparsity start = sparsityOf({result.getOwner()->getOperand(result.getResultNumber())});
    return std::min(start, ofAll(increments));
  }
  return ofAll(branchesOf(term));
}

} // namespace tensorspool
