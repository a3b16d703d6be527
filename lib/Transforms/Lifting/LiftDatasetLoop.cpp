// `for x in dataset` is traced as dataset.scan(body).reduce(keep the last state), with a take_while between
// the two if the body can break. TensorFlow would run those functions itself. Here they become one loop:
//
//     next = fetch(iterator)
//     while next holds an element:
//       scanned, element = scan(scanned, element of next)
//       if not predicate(element): break
//       reduced = reduce(reduced, element)
//       next = fetch(iterator)
//
// The scan and the take_while may each be absent. Whatever comes before them is the iterator's dataset.
#include "LiftDatasetLoop.h"

#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/Dialect/Spool/SpoolDialect.h"
#include "tensorspool/Dialect/TF/TFDialect.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tensorspool {

using namespace mlir;
using runtime::DType;

namespace {

using Values = SmallVector<Value>;

/// tf.data.Options with `inject_prefetch` off. TensorFlow fetches each element just before the body runs, so
/// a dataset may read the variables that the body assigns.
constexpr StringLiteral kNoPrefetch = StringLiteral::withInnerNUL("\x1a\x03\x98\x01\0");

bool isSame(Value a, Value b) { return uncast(a) == uncast(b); }

/// Whether `after` is plainly `before` in a step where `wanted` is false.
bool isKeptUnless(Value wanted, Value before, Value after) {
  auto result = dyn_cast<OpResult>(uncast(after));
  auto branch = result ? dyn_cast<scf::IfOp>(result.getOwner()) : nullptr;
  auto truth = branch ? branch.getCondition().getDefiningOp<spool::TruthOp>() : nullptr;
  return truth && isSame(truth->getOperand(0), wanted) &&
         isSame(branch.elseYield().getOperand(result.getResultNumber()), before);
}

/// An op whose operands are a dataset, a state and what its function captures.
struct Stage {
  Operation* op;
  Attribute name;
  func::FuncOp function;
  Value input;
  Values state, captured;

  ValueRange element() { return function.getArguments().drop_front(state.size()).drop_back(captured.size()); }
  bool keepsItsState() {
    return tf::sameDTypes(ValueRange(state).getTypes(), function.getResultTypes().take_front(state.size()));
  }

  Values run(InlineCall call, ValueRange now, ValueRange element) const {
    return call(op, name,
                llvm::to_vector(llvm::concat<Value>(Values(now), Values(element), Values(captured))));
  }
};

std::optional<Stage> stageOf(Operation* op, ValueRange operands, StringRef attribute, SymbolTable& symbols) {
  auto name = op->getAttrOfType<FlatSymbolRefAttr>(attribute);
  auto function = name ? symbols.lookup<func::FuncOp>(name.getAttr()) : nullptr;
  auto state = op->getAttrOfType<ArrayAttr>("Tstate");
  size_t count = state ? state.size() : 0;
  if (!function || function.isExternal() || operands.size() <= count ||
      function.getNumArguments() < operands.size() || function.getNumResults() < std::max<size_t>(count, 1))
    return std::nullopt;
  return Stage{op, name, function, operands[0], operands.slice(1, count), operands.drop_front(1 + count)};
}

/// TensorFlow starts such draws again from their seeds each time that it begins the loop.
bool drawsWithSeeds(func::FuncOp function, SymbolTable& symbols) {
  auto draws = [](Operation* op) {
    return op->hasAttr(tf::kStateful) && (intAttribute(op, "seed") || intAttribute(op, "seed2"));
  };
  return llvm::any_of(functionsReachedFrom(function, symbols),
                      [&](Operation* each) { return anyOp(*each, draws); });
}

/// An element may hold datasets and other objects that cannot leave TensorFlow.
bool canBeFetched(Value component) {
  if (dtypeOf(component) != DType::Variant)
    return dtypeOf(component) != DType::Resource && dtypeOf(component) != DType::Invalid;
  return !component.use_empty() && llvm::all_of(component.getUsers(), [](Operation* user) {
    return is(user, Op::RaggedTensorFromVariant, Op::DeserializeSparse);
  });
}

class LoopBuilder {
public:
  LoopBuilder(OpBuilder& builder, InlineCall call, Stage reduce, std::optional<Stage> takeWhile,
              std::optional<Stage> scan)
      : builder_(builder), call_(call), location_(reduce.op->getLoc()), reduce_(std::move(reduce)),
        takeWhile_(std::move(takeWhile)), scan_(std::move(scan)) {}

  Stage& first() { return scan_ ? *scan_ : takeWhile_ ? *takeWhile_ : reduce_; }

  Values build() {
    startIterator();
    Values start = fetch();
    start.append(reduce_.state);
    if (scan_)
      start.append(scan_->state);
    types_ = llvm::map_to_vector(
        start, [](Value value) -> Type { return UnrankedTensorType::get(getElementTypeOrSelf(value)); });
    scf::WhileOp loop = spool::createLoop(builder_, location_, asCarried(start),
                                          [](ValueRange variables) { return variables[0]; });
    Values results = buildStep(loop);
    builder_.setInsertionPointAfter(loop);
    return results;
  }

private:
  /// The loop carries whether it goes on, the next element, the reduction's state and the scan's.
  static constexpr size_t kReduced = 2;

  Type scalar(DType dtype) {
    return RankedTensorType::get({}, tf::elementType(builder_.getContext(), dtype));
  }
  Values asCarried(ValueRange values) { return spool::castAll(builder_, values, types_); }

  Operation* onElements(Op kind, TypeRange results, ValueRange operands) {
    SmallVector<Attribute> dtypes, shapes;
    for (Value component : first().element()) {
      auto type = cast<TensorType>(component.getType());
      dtypes.push_back(TypeAttr::get(tf::elementType(builder_.getContext(), dtypeOf(component))));
      shapes.push_back(tf::ShapeAttr::get(
          builder_.getContext(), type.hasRank() ? type.getShape() : ArrayRef<int64_t>(), !type.hasRank()));
    }
    return createTf(
        builder_, location_, kind, results, operands,
        {{"output_types", builder_.getArrayAttr(dtypes)}, {"output_shapes", builder_.getArrayAttr(shapes)}});
  }

  Operation* stateful(Operation* op) {
    op->setAttr(tf::kStateful, builder_.getUnitAttr());
    return op;
  }

  void startIterator() {
    Operation* dataset = onElements(Op::OptionsDataset, scalar(DType::Variant), first().input);
    dataset->setAttr("serialized_options", builder_.getStringAttr(kNoPrefetch));
    iterator_ = stateful(onElements(Op::AnonymousIteratorV3, scalar(DType::Resource), {}))->getResult(0);
    stateful(createTf(builder_, location_, Op::MakeIterator, {}, {dataset->getResult(0), iterator_}));
  }

  Values fetch() {
    Value next =
        stateful(onElements(Op::IteratorGetNextAsOptional, scalar(DType::Variant), iterator_))->getResult(0);
    return {createTf(builder_, location_, Op::OptionalHasValue, scalar(DType::Bool), next)->getResult(0),
            next};
  }

  /// Returns the results of the reduction, which are among the loop's.
  Values buildStep(scf::WhileOp loop) {
    Values carried(loop.getAfterArguments());
    size_t count = reduce_.state.size(), firstScanned = kReduced + count;
    Values reduced(ArrayRef(carried).slice(kReduced, count)), scanned;
    Values element = onElements(Op::OptionalGetValue, first().element().getTypes(), carried[1])->getResults();
    if (scan_) {
      scanned = scan_->run(call_, ArrayRef(carried).drop_front(firstScanned), element);
      element = Values(ArrayRef(scanned).drop_front(scan_->state.size()));
      scanned.truncate(scan_->state.size());
    }
    Value wanted = takeWhile_ ? takeWhile_->run(call_, {}, element)[0] : nullptr;
    scf::IfOp branch;
    if (wanted) {
      branch = spool::createBranch(builder_, location_, wanted, ArrayRef(types_).take_front(firstScanned));
      builder_.setInsertionPointToStart(branch.elseBlock());
      Values stopped(ArrayRef(carried).take_front(firstScanned));
      stopped[0] = wanted;
      scf::YieldOp::create(builder_, location_, asCarried(stopped));
      builder_.setInsertionPointToStart(branch.thenBlock());
    }
    Values updated = reduce_.run(call_, reduced, element), next = fetch();
    next.append(updated);
    if (wanted) {
      scf::YieldOp::create(builder_, location_, asCarried(next));
      builder_.setInsertionPointAfter(branch);
      next = branch.getResults();
    }
    next.append(scanned);
    scf::YieldOp::create(builder_, location_, asCarried(next));

    // The reduction of a `for` loop only mirrors the scan's state. An array in both would be copied each
    // step.
    Values results(loop.getResults().slice(kReduced, count));
    for (size_t own = 0; own < count; ++own)
      for (size_t other = 0; other < scanned.size(); ++other) {
        Value before = carried[firstScanned + other];
        if (isSame(reduce_.state[own], scan_->state[other]) && isSame(updated[own], scanned[other]) &&
            (!wanted || isKeptUnless(wanted, before, scanned[other]))) {
          reduced[own].replaceAllUsesWith(before);
          results[own] = loop.getResult(firstScanned + other);
        }
      }
    return results;
  }

  OpBuilder& builder_;
  InlineCall call_;
  Location location_;
  Stage reduce_;
  std::optional<Stage> takeWhile_, scan_;
  SmallVector<Type> types_;
  Value iterator_;
};

} // namespace

std::optional<Values> liftDatasetLoop(OpBuilder& builder, Operation* reduce, ValueRange operands,
                                      SymbolTable& symbols, InlineCall call) {
  auto usable = [&](Operation* op, ValueRange inputs, StringRef attribute) {
    std::optional<Stage> stage = stageOf(op, inputs, attribute, symbols);
    return stage && stage->keepsItsState() && !drawsWithSeeds(stage->function, symbols) ? stage
                                                                                        : std::nullopt;
  };
  std::optional<Stage> last = usable(reduce, operands, "f");
  if (!last || last->function.getNumResults() != last->state.size())
    return std::nullopt;
  Value dataset = last->input;
  bool isWhole = true;
  auto absorb = [&](Op kind, StringRef attribute) {
    Operation* op = producer(uncast(dataset), kind);
    std::optional<Stage> stage = op ? usable(op, op->getOperands(), attribute) : std::nullopt;
    isWhole &= !op || stage;
    dataset = stage ? stage->input : dataset;
    return stage;
  };
  std::optional<Stage> takeWhile = absorb(Op::TakeWhileDataset, "predicate");
  std::optional<Stage> scan = absorb(Op::ScanDataset, "f");
  LoopBuilder loop(builder, call, std::move(*last), std::move(takeWhile), std::move(scan));
  if (!isWhole || !llvm::all_of(loop.first().element(), canBeFetched))
    return std::nullopt;
  return loop.build();
}

} // namespace tensorspool
