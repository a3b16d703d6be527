// A stateful random op moves its generator on by the same distance at each run. So a loop can take all its
// numbers from the generator before it starts, and each step then finds its own among them without any state.
// A loop whose steps cannot be counted takes more than it could use, and returns the rest.
#include "SizeBuilder.h"
#include "tensorspool/Analysis/Loops.h"
#include "tensorspool/Dialect/TF/TFDialect.h"
#include "tensorspool/Transforms/Parallelize.h"
#include "tensorspool/runtime/Draws.h"

namespace tensorspool {

using namespace mlir;
using runtime::DType;
using runtime::Shape;

namespace {

/// Attributes of an op's stateless twin: the name of that op and, for a tf.random.Generator's, its samples.
constexpr StringLiteral kStandsFor = "_stands_for", kSamples = "_samples";
/// More samples than a loop has time to draw, whose blocks fit in 63 bits. Reservations that cannot be
/// returned add up and carry into the counter's high word, which is another op's seed. With the golden
/// ratio's digits, they land far from the numbers that that op draws.
constexpr int64_t kPlenty = 0x9E3779B97F4A7C15 >> 9;
/// A longer skip takes no more time, and could soon pass kPlenty.
constexpr int64_t kLongestSkip = 1 << 28;

/// Ops that share a generator.
using Draws = SmallVector<Operation*>;

bool isAtHand(Value value, scf::WhileOp before) {
  return constantOf(value) || before.isDefinedOutsideOfLoop(value);
}

Value fetch(SizeBuilder& builder, Value value) {
  return constantOf(value) ? builder.clone(*uncast(value).getDefiningOp())->getResult(0) : value;
}

/// Whether only counters end the loop, and their ranges are known before `outermost`.
bool isCounted(scf::WhileOp loop, scf::WhileOp outermost) {
  Limits limits = limitsOf(loop);
  return limits.areAll && !limits.each.empty() && llvm::all_of(limits.each, [&](const Limits::Limit& each) {
           return strideOf(loop, each.variable) * (each.isUpper ? 1 : -1) > 0 &&
                  isSigned(dtypeOf(each.limit)) && isAtHand(each.limit, outermost) &&
                  isAtHand(loop.getInits()[each.variable], outermost);
         });
}

/// Whether each step of the loop runs the op equally often, and that number is known before the loop.
bool runsEvenly(Operation* op, scf::WhileOp outermost) {
  auto loop = dyn_cast<scf::WhileOp>(op->getParentOp());
  return loop && op->getBlock() == loop.getAfterBody() &&
         (loop == outermost || (isCounted(loop, outermost) && runsEvenly(loop, outermost)));
}

bool hasTwin(Operation* op, scf::WhileOp loop) {
  return traitsOf(op).stateless != Op::Unknown && sizeOf(dtypeOf(op->getResult(0))) >= 4 &&
         shapeOf(op->getOperand(0)).rank() == 1 && isAtHand(op->getOperand(0), loop) && runsEvenly(op, loop);
}

/// Whether the op starts a draw of a known size from a Philox generator.
bool startsDraw(Operation* skip) {
  auto scalar = [&](int operand) {
    Value value = skip->getOperand(operand);
    return shapeOf(value).rank() == 0 ? SizeBuilder::known(value) : std::nullopt;
  };
  return !skip->use_empty() && scalar(1) == runtime::kPhiloxAlgorithm && scalar(2) >= 0 &&
         scalar(2) <= kLongestSkip;
}

/// Two handles might name the same variable, so the ops must all have one.
bool shareOneGenerator(ArrayRef<Operation*> skips, scf::WhileOp loop) {
  Value handle = uncast(skips[0]->getOperand(0));
  TensorType state = tf::heldType(handle.getType());
  return state && tf::shapeOf(state) == Shape{3} && tf::dtypeOf(state) == DType::Int64 &&
         llvm::is_contained(loop->getParentOfType<func::FuncOp>().getArguments(), handle) &&
         llvm::all_of(skips, [&](Operation* op) {
           return uncast(op->getOperand(0)) == handle && startsDraw(op) && runsEvenly(op, loop);
         });
}

scf::WhileOp withStepNumber(scf::WhileOp loop) {
  Value zero = SizeBuilder(loop).size(0);
  loop = spool::withVariable(loop, zero.getType());
  loop.getInitsMutable().append(zero);
  SizeBuilder in(loop.getYieldOp());
  loop.getYieldOp().getResultsMutable().append(in.add(loop.getAfterArguments().back(), in.size(1)));
  return loop;
}

void returnRest(SizeBuilder& builder, Operation* stock, Value used) {
  createTf(builder, stock->getLoc(), Op::ReturnDraws, {}, {stock->getResult(2), used},
           {{tf::kStateful, builder.getUnitAttr()}});
}

/// Unless the outermost loop is counted, its last variable must be the number of the step.
class Reservation {
public:
  Reservation(ArrayRef<Operation*> draws, scf::WhileOp outermost)
      : outermost_(outermost), before_(outermost) {
    for (Operation* op : draws)
      for (; op != outermost; op = op->getParentOp())
        holdDraws_.insert(op);
    bool isExact = isCounted(outermost, outermost);
    stock_ = reserve(draws[0], isExact ? samplesOf(outermost) : before_.size(kPlenty));
    if (!isExact) {
      SizeBuilder after(outermost->getNextNode());
      returnRest(after, stock_, after.times(outermost.getResults().back(), samplesPerStep(outermost)));
    }
    place(outermost, before_.size(0));
    for (auto [op, position] : positions_)
      replace(op, position);
  }

private:
  Draws partsOf(scf::WhileOp loop) const {
    return llvm::filter_to_vector(llvm::make_pointer_range(*loop.getAfterBody()),
                                  [&](Operation* op) { return holdDraws_.contains(op); });
  }

  Value stepsOf(scf::WhileOp loop) {
    Value steps;
    for (auto [variable, limit, isUpper] : limitsOf(loop).each) {
      Value own = before_.stepsBetween(sizeFrom(loop.getInits()[variable]), sizeFrom(limit),
                                       strideOf(loop, variable));
      steps = steps ? before_.binary(Op::Minimum, steps, own) : own;
    }
    return before_.binary(Op::Maximum, steps, before_.size(0));
  }

  Value stepNumber(SizeBuilder& in, scf::WhileOp loop) {
    if (!isCounted(loop, outermost_))
      return loop.getAfterArguments().back();
    unsigned counter = limitsOf(loop).each[0].variable;
    return in.stepsBetween(sizeFrom(loop.getInits()[counter]), in.asSize(loop.getAfterArguments()[counter]),
                           strideOf(loop, counter));
  }

  Value sizeFrom(Value atHand) { return before_.asSize(fetch(before_, atHand)); }

  /// Of a draw, or of a whole loop.
  Value samplesOf(Operation* op) {
    if (auto loop = dyn_cast<scf::WhileOp>(op))
      return before_.times(stepsOf(loop), samplesPerStep(loop));
    return is(op, Op::RngReadAndSkip) ? sizeFrom(op->getOperand(2))
                                      : before_.reduced(Op::Prod, sizeFrom(op->getOperand(0)), 1);
  }

  Value samplesPerStep(scf::WhileOp loop) {
    if (Value known = samplesPerStep_.lookup(loop))
      return known;
    Value samples = before_.size(0);
    for (Operation* part : partsOf(loop))
      samples = before_.add(samples, samplesOf(part));
    return samplesPerStep_[loop] = samples;
  }

  Operation* reserve(Operation* draw, Value samples) {
    Type results[] = {before_.typeOf(DType::UInt64, {1}), before_.typeOf(DType::UInt64, {2}),
                      before_.typeOf(DType::Variant, Shape())};
    NamedAttribute stateful(tf::kStateful, before_.getUnitAttr());
    if (is(draw, Op::RngReadAndSkip))
      return createTf(before_, draw->getLoc(), Op::ReserveFromVariable, results,
                      {uncast(draw->getOperand(0)), samples}, stateful);
    return createTf(before_, draw->getLoc(), Op::ReserveDraws, results, samples,
                    {{"seed", before_.getI64IntegerAttr(intAttribute(draw, "seed"))},
                     {"seed2", before_.getI64IntegerAttr(intAttribute(draw, "seed2"))},
                     stateful});
  }

  /// Finds how many samples come before each draw of the loop, given those before its first step.
  void place(scf::WhileOp loop, Value position) {
    Operation* previous = nullptr;
    for (Operation* part : partsOf(loop)) {
      SizeBuilder in(part);
      position = in.add(position, previous ? samplesOf(previous)
                                           : in.times(stepNumber(in, loop), samplesPerStep(loop)));
      if (auto inner = dyn_cast<scf::WhileOp>(part))
        place(inner, position);
      else
        positions_.emplace_back(part, position);
      previous = part;
    }
  }

  void replace(Operation* op, Value position) {
    SizeBuilder in(op);
    Value key = stock_->getResult(0),
          counter = in.skipped(stock_->getResult(1), in.times(position, runtime::kBlocksPerSample));
    Operation* twin;
    if (is(op, Op::RngReadAndSkip)) {
      twin = in.vector({in.entry(counter, 0), in.entry(counter, 1), in.entry(key, 0)}).getDefiningOp();
      twin->setAttr(kSamples, in.getI64IntegerAttr(*SizeBuilder::known(op->getOperand(2))));
    } else {
      SmallVector<Value> operands{op->getOperand(0), key, counter, in.integer(runtime::kPhiloxAlgorithm)};
      llvm::append_range(operands, op->getOperands().drop_front());
      twin =
          in.inPlaceOf(op, traitsOf(op).stateless, operands, in.typeOf("dtype", dtypeOf(op->getResult(0))));
    }
    twin->setAttr(kStandsFor, op->getName().getIdentifier());
    op->getResult(0).replaceAllUsesWith(spool::castTo(in, twin->getResult(0), op->getResult(0).getType()));
    op->erase();
  }

  scf::WhileOp outermost_;
  SizeBuilder before_;
  /// The draws, and the inner loops around them.
  DenseSet<Operation*> holdDraws_;
  DenseMap<Operation*, Value> samplesPerStep_;
  SmallVector<std::pair<Operation*, Value>> positions_;
  Operation* stock_;
};

/// Follows the twin's key.
Operation* stockOf(Operation* twin) {
  Operation* source = twin->getOperand(twin->hasAttr(kSamples) ? 2 : 1).getDefiningOp();
  while (!is(source, Op::ReserveDraws, Op::ReserveFromVariable))
    source = source->getOperand(0).getDefiningOp();
  return source;
}

void restore(Operation* twin, Operation* stock) {
  SizeBuilder builder(twin);
  SmallVector<Value> operands(twin->getOperands());
  NamedAttrList attributes(stock->getAttrs());
  if (twin->hasAttr(kSamples)) {
    operands = {stock->getOperand(0), builder.integer(runtime::kPhiloxAlgorithm),
                builder.as(DType::UInt64, builder.size(intAttribute(twin, kSamples)))};
  } else {
    operands.erase(operands.begin() + 1, operands.begin() + 4);
    attributes.set("dtype", twin->getAttr("dtype"));
  }
  twin->replaceAllUsesWith(builder.create(twin->getLoc(), twin->getAttrOfType<StringAttr>(kStandsFor),
                                          operands, twin->getResultTypes(), attributes));
  twin->erase();
}

} // namespace

void reserveDraws(scf::WhileOp loop) {
  SmallVector<Draws> generators;
  for (Operation* op : opsWhere(loop, [&](Operation* each) { return hasTwin(each, loop); }))
    generators.push_back({op});
  if (Draws skips = opsIn(loop, Op::RngReadAndSkip); !skips.empty() && shareOneGenerator(skips, loop))
    generators.push_back(skips);
  if (!generators.empty() && !isCounted(loop, loop))
    loop = withStepNumber(loop);
  for (const Draws& draws : generators)
    Reservation(draws, loop);
}

void restoreDrawsInFallbacks(func::FuncOp function) {
  DenseSet<Operation*> returned;
  for (Operation* twin : opsWhere(function, [](Operation* op) {
         return op->hasAttr(kStandsFor) && !op->getParentOfType<spool::ParallelOp>();
       })) {
    Operation* stock = stockOf(twin);
    if (returned.insert(stock).second) {
      auto branch = cast<scf::IfOp>(stock->getBlock()->findAncestorOpInBlock(*twin));
      SizeBuilder builder(&branch.elseBlock()->front());
      returnRest(builder, stock, builder.size(0));
    }
    restore(twin, stock);
  }
}

} // namespace tensorspool
