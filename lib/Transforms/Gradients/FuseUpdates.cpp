// The gradient of `x[i]`, of a gather or of `array.read(i)` is a whole tensor or list of zeros with one
// element set, which a loop adds to its running sum. That makes n steps cost n * n. Here the sum's one
// element is updated instead.
//
// Where the term comes out of a branch or an inner loop, the sum goes in to meet it:
//
//     sum + (if c then term else zeros)        becomes    if c then sum + term else sum
//     sum + (loop s = zeros: s + term)         becomes    loop s = sum: s + term
#include "Patterns.h"
#include "SparseTerms.h"
#include "tensorspool/Dialect/Spool/KernelOps.h"

namespace tensorspool {

using namespace mlir;
using runtime::DType;

namespace {

Value addAll(TfBuilder& builder, ValueRange terms) {
  return builder.make(Op::AddN, dtypeOf(terms[0]), terms, {{"N", builder.getI64IntegerAttr(terms.size())}});
}

Value addToSlice(TfBuilder& builder, Value sum, Operation* gradient) {
  SmallVector<Value> operands(gradient->getOperands().drop_back());
  operands[0] = sum;
  Value before = builder.make(Op::StridedSlice, dtypeOf(sum), operands, gradient->getAttrs());
  operands.push_back(addAll(builder, {before, gradient->getOperands().back()}));
  return builder.make(Op::TensorStridedSliceUpdate, dtypeOf(sum), operands, gradient->getAttrs());
}

Value addToSlot(TfBuilder& builder, Value sum, spool::ListSetOp write) {
  Value length = write.getList().getDefiningOp<spool::ListReserveOp>().getLength(), item = write.getItem();
  // Lists of different lengths must still be refused.
  Value index = builder.select(builder.equal(builder.make(Op::TensorListLength, DType::Int32, sum), length),
                               write.getIndex(), builder.integer(-1));
  Value before = builder.make(Op::TensorListGetItem, dtypeOf(item), {sum, index, builder.shape(item)},
                              builder.typeOf("element_dtype", dtypeOf(item)));
  return builder.make(Op::TensorListSetItem, DType::Variant, {sum, index, addAll(builder, {before, item})},
                      write->getAttrs());
}

Value addSegments(TfBuilder& builder, Value sum, Operation* term) {
  SmallVector<Value> operands;
  std::string steps;
  for (; !is(term, Op::UnsortedSegmentSum); term = term->getOperand(0).getDefiningOp()) {
    steps.insert(0, is(term, Op::Transpose) ? "t" : "r");
    operands.insert(operands.begin(), term->getOperand(1));
  }
  operands.insert(operands.begin(), {sum, term->getOperand(0), term->getOperand(1), term->getOperand(2)});
  return builder.make(Op::AddSegments, dtypeOf(sum), operands, {{"steps", builder.getStringAttr(steps)}});
}

Value addUpdate(TfBuilder& builder, Value sum, Operation* update) {
  if (is(update, Op::UnsortedSegmentSum, Op::Reshape, Op::Transpose))
    return addSegments(builder, sum, update);
  if (is(update, Op::StridedSliceGrad))
    return addToSlice(builder, sum, update);
  if (auto write = dyn_cast<spool::ListSetOp>(update))
    return addToSlot(builder, sum, write);
  SmallVector<Value> operands{sum};
  llvm::append_range(operands, update->getOperands());
  Op fused = is(update, Op::ScatterNd) ? Op::AddScattered
             : is(update, Op::Pad)     ? Op::AddPadded
                                       : Op::AddToSlots;
  return builder.make(fused, dtypeOf(sum), operands, update->getAttrs());
}

/// Nothing is left to do but to refuse another shape.
Value addZeros(TfBuilder& builder, Value sum, Value zeros, const runtime::Shape& shapeOfSum) {
  if (dtypeOf(sum) == DType::Variant)
    return addAll(builder, {sum, zeros});
  if (shapeOfSum.isFull() && shapeOfSum == shapeOf(zeros))
    return sum;
  Operation *fill = producer(zeros, Op::Fill), *like = producer(zeros, Op::ZerosLike);
  Value shape = fill ? fill->getOperand(0) : builder.shape(like ? like->getOperand(0) : zeros, DType::Int64);
  return builder.make(Op::AddZeros, dtypeOf(sum), {sum, shape});
}

bool hasEffect(Operation* root, Effect least) {
  return anyOp(*root, [&](Operation* op) { return effectOf(op) >= least; });
}

/// Moves what computes the value ahead of `place`, unless something must stay behind it.
bool computeBefore(Value value, Operation* place) {
  llvm::SetVector<Operation*> moved;
  auto need = [&](Value needed) {
    Operation* op = needed.getDefiningOp();
    if (op && op->getBlock() == place->getBlock() && !op->isBeforeInBlock(place))
      moved.insert(op);
  };
  need(value);
  for (size_t next = 0; next < moved.size(); ++next)
    moved[next]->walk([&](Operation* op) { llvm::for_each(op->getOperands(), need); });
  if (moved.empty())
    return true;
  Effect barred =
      hasEffect(place->getParentOp(), Effect::ChangesState) ? Effect::ReadsState : Effect::ChangesState;
  if (moved.contains(place) || llvm::any_of(moved, [&](Operation* op) { return hasEffect(op, barred); }))
    return false;
  SmallVector<Operation*> ordered = moved.takeVector();
  llvm::sort(ordered, [](Operation* a, Operation* b) { return a->isBeforeInBlock(b); });
  for (Operation* op : ordered)
    op->moveBefore(place);
  return true;
}

/// What the sums of a function have taken into themselves.
struct Absorbed {
  DenseSet<Operation*> sums;
  /// Zeros and sparse updates, which need not be computed any more.
  llvm::SetVector<Operation*> terms;
};

/// TensorFlow may still ask a term for its shape, which is the term's first operand or the shape of that.
void answerShapes(Operation* term) {
  for (Operation* user : llvm::to_vector(term->getUsers())) {
    if (!is(user, Op::Shape))
      continue;
    if (is(term, Op::ZerosLike))
      user->setOperand(0, term->getOperand(0));
    else if (is(term, Op::Fill, Op::StridedSliceGrad) && shapeOf(term->getOperand(0)).rank() != 0 &&
             dtypeOf(term->getOperand(0)) == dtypeOf(user->getResult(0)))
      user->getResult(0).replaceAllUsesWith(term->getOperand(0));
  }
}

/// Rewrites one sum.
class Fuser {
public:
  Fuser(Value total, Absorbed& absorbed) : total_(total), absorbed_(absorbed) {}

  /// `sum`, which may be null, plus the terms, computed in front of `place`.
  Value add(Value sum, ArrayRef<Term> given, Operation* place) {
    SmallVector<Term> terms;
    for (Term term : given)
      spread(term, terms);
    auto sparsities = llvm::map_to_vector(terms, sparsityOf);
    Sparsity densest = sum ? Sparsity::Dense : *llvm::min_element(sparsities);
    SmallVector<Value> whole;
    SmallVector<Term> sparse;
    if (sum)
      whole.push_back(sum);
    for (auto [term, sparsity] : llvm::zip(terms, sparsities))
      if (sparsity == Sparsity::Dense || (whole.empty() && sparsity == densest))
        whole.push_back(term.value);
      else
        sparse.push_back(term);
    TfBuilder builder(place);
    sum = whole.size() == 1 ? whole[0] : addAll(builder, whole);

    // The sum passes through the regions in their order, and then gets the other terms.
    auto entered = [&](Term term) {
      Operation* op = regionOpOf(term);
      return op && op->getBlock() == place->getBlock() ? op : place;
    };
    while (!sparse.empty()) {
      Term* first =
          llvm::min_element(sparse, [&](Term a, Term b) { return entered(a)->isBeforeInBlock(entered(b)); });
      sum = addOne(sum, *first, place);
      sparse.erase(first);
    }
    return sum;
  }

private:
  void spread(Term term, SmallVector<Term>& terms) {
    if (term.indices && namesEveryRow(term) && shapeOf(term.value).rank() > 0 && shapeOf(total_).rank() > 0 &&
        shapeOf(term.value)[0] == shapeOf(total_)[0] && sparsityOf({term.value}) != Sparsity::Dense)
      term = {term.value};
    SmallVector<Term> parts = partsOf(term);
    if (parts.empty() || (!term.indices && sparsityOf(term) == Sparsity::Dense))
      return terms.push_back(term);
    if (!term.indices)
      absorbed_.sums.insert(term.value.getDefiningOp());
    for (Term part : parts)
      spread(part, terms);
  }

  /// The slices that an UnsortedSegmentSum adds up, if they are more than one gather's.
  static std::optional<Term> slicesOf(Term term) {
    Operation* op = term.indices ? nullptr : producer(term.value, Op::UnsortedSegmentSum);
    if (!op || !term.value.hasOneUse() || !sparseUpdate(term.value))
      return std::nullopt;
    Term slices{op->getOperand(0), op->getOperand(1)};
    bool isCompound = !branchesOf(slices).empty() || !partsOf(slices).empty();
    return isCompound ? std::optional(slices) : std::nullopt;
  }

  static Operation* regionOpOf(Term term) {
    term = slicesOf(term).value_or(term);
    return branchesOf(term).empty() && incrementsOf(term).empty() ? nullptr : term.value.getDefiningOp();
  }

  Value addOne(Value sum, Term term, Operation* place) {
    TfBuilder builder(place);
    if (std::optional<Term> slices = slicesOf(term)) {
      Value count = term.value.getDefiningOp()->getOperand(2);
      sum = add(sum, *slices, place);
      if (shapeOf(total_).isFull() && shapeOf(total_) == shapeOf(term.value))
        return sum;
      return builder.make(Op::AddZeros, dtypeOf(sum), {sum, count});
    }
    if (Operation* op = regionOpOf(term); op && op->getBlock() == place->getBlock() && computeBefore(sum, op))
      return addInside(op, sum, term);
    if (term.indices) {
      Value count = builder.at(builder.shape(sum, DType::Int64), builder.integer(0));
      return builder.make(Op::AddSegments, dtypeOf(sum), {sum, term.value, term.indices, count});
    }
    if (sparseUpdate(term.value) || isZeros(term.value))
      absorbed_.terms.insert(term.value.getDefiningOp());
    if (Operation* update = sparseUpdate(term.value))
      return addUpdate(builder, sum, update);
    return isZeros(term.value) ? addZeros(builder, sum, term.value, shapeOf(total_))
                               : addAll(builder, {sum, term.value});
  }

  Value addInside(Operation* op, Value sum, Term term) {
    unsigned index = cast<OpResult>(term.value).getResultNumber();
    if (isa<scf::WhileOp>(op)) {
      op->setOperand(index, add(sum, Term{op->getOperand(index)}, op));
      return term.value;
    }
    for (auto [region, yielded] : llvm::zip(op->getRegions(), branchesOf(term))) {
      Operation* yield = region.front().getTerminator();
      yield->setOperand(index, add(sum, yielded, yield));
    }
    term.value.setType(total_.getType());
    return term.value;
  }

  Value total_;
  Absorbed& absorbed_;
};

/// A loop may add up the gradients of tensors with AddV2, which acts as AddN does on terms of one shape.
bool isSum(Operation* op) {
  if (!is(op, Op::AddV2))
    return is(op, Op::AddN);
  runtime::Shape shape = shapeOf(op->getOperand(0));
  return isa<BlockArgument>(op->getOperand(0)) && shape.isFull() && shape == shapeOf(op->getOperand(1)) &&
         sparseUpdate(op->getOperand(1));
}

} // namespace

void fuseUpdates(func::FuncOp function) {
  WithoutCasts plain(function);
  auto sums =
      opsWhere(function, [](Operation* op) { return isSum(op) && op->getParentOfType<scf::WhileOp>(); });
  // Outer sums first, while the inner ones that they go into still look like sums.
  Absorbed absorbed;
  for (Operation* op : llvm::reverse(sums)) {
    if (absorbed.sums.contains(op))
      continue;
    auto terms = llvm::map_to_vector(op->getOperands(), [](Value value) { return Term{value}; });
    auto [least, most] = std::ranges::minmax(llvm::map_to_vector(terms, sparsityOf));
    if (least != Sparsity::Always && most != Sparsity::Dense)
      op->getResult(0).replaceAllUsesWith(Fuser(op->getResult(0), absorbed).add({}, terms, op));
  }
  llvm::for_each(absorbed.terms, answerShapes);
}

} // namespace tensorspool
