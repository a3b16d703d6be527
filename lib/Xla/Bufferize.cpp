// The rewrite is also the analysis. Each place where values meet (a loop variable, a branch result) has a
// layout, which starts as Unreached. A rewrite that finds a value that does not fit widens the layout and is
// thrown away. The first one that widens nothing is the program.
#include "Prepare.h"
#include "Step.h"
#include "tensorspool/Decompose/Decomposer.h"
#include "tensorspool/Dialect/Spool/SpoolDialect.h"
#include "tensorspool/Transforms/Transforms.h"
#include "tensorspool/Xla/Passes.h"

using namespace mlir;

namespace tensorspool::xla {
namespace {

constexpr int kMostRewrites = 1000;
/// After a guess has failed, values may be nonsense, on which a loop need never end. So loops get this many
/// more steps, and so many for each step that went before.
constexpr int64_t kSpareSteps = 256, kSpareStepsPerStep = 64;

Rule ruleFor(Operation* op) {
  static const Rules rules = [] {
    Rules all;
    for (auto add : {addListRules, addArrayRules, addStateRules, addOptimizerRules, addPoolingRules,
                     addRandomRules, addRaggedRules, addLayoutRules, addIndexingRules, addMathRules,
                     addSolveRules, addCheckRules, addPaddedRules, addSelectionRules})
      add(all);
    return all;
  }();
  return is(op, Family::Elementwise) ? rewriteElementwise : rules.lookup(tfName(op));
}

/// A place, and a position among its values.
using Meeting = std::pair<int64_t, size_t>;

struct Knowledge {
  std::map<Meeting, Layout> layouts;
  llvm::StringMap<int> cells;
  bool hasQuestions = false;
};

class Rewriter : public decompose::Decomposer {
public:
  Rewriter(ModuleOp module, const xla::Signature& signature, const Guesses& guesses,
           const ShapeOracle& oracle, Knowledge& knowledge, size_t streamCount)
      : Decomposer(module, {.noun = "value"}), signature_(signature), knowledge_(knowledge),
        rewrite_{xla::Builder(module), guesses, oracle, knowledge.cells} {
    rewrite_.streamCount = streamCount;
  }

  bool widened = false;
  /// An optimistic rewrite may meet shapes that the last one will not, so this waits for the last.
  std::optional<runtime::Error> refusal;
  Bufferized finish() {
    return {{},
            std::move(rewrite_.checks),
            std::move(results_),
            std::move(rewrite_.questions),
            rewrite_.seeds != nullptr};
  }
  bool hasQuestions() const { return !rewrite_.questions.empty(); }

private:
  LogicalResult rewrite(Operation* op, decompose::BufferBuilder&) override {
    rewrite_.b.setInsertionPoint(op);
    rewrite_.b.setLoc(op->getLoc());
    Step at(rewrite_, op);
    Items results;
    attempt(op, [&] {
      for (Value operand : op->getOperands())
        at.operands.push_back(at.settled(itemOf(operand)));
      results = resultsOf(at);
    });
    at.operands.resize(op->getNumOperands());
    results.resize(op->getNumResults());
    if (is(op, Op::Join))
      meet(at);
    else if (isa<spool::TruthOp, spool::BranchOp>(op))
      replaceSelector(at, results[0]);
    else
      for (auto [result, item] : llvm::zip(op->getResults(), results))
        items_[result] = std::move(item);
    return retire(op);
  }

  void attempt(Operation* op, function_ref<void()> work) {
    try {
      work();
    } catch (const AlwaysFails&) {
      return; // The status says why.
    } catch (runtime::Error& error) {
      error.origin = tf::originOf(op->getLoc());
      if (error.origin.op.empty() && !is(op, Family::Marker))
        error.origin.op = tfName(op);
      refusal = refusal.value_or(error);
    }
  }

  Item itemOf(Value value) {
    const decompose::Parts* parts = partsOf(value);
    if (!parts)
      return items_.lookup(value);
    const Value* leaf = parts->values.begin();
    return mapLeaves(rewrite_.b, layoutsInUse_[cast<IntegerAttr>(parts->facts).getInt()],
                     [&](Value) { return *leaf++; });
  }

  Items resultsOf(Step& at) {
    Operation* op = at.op;

    if (is(op, Op::Enter))
      return enterFunction(at, signature_.arguments);
    if (is(op, Op::Exit))
      results_ = exitFunction(at, signature_);
    if (is(op, Op::Resume))
      rewrite_.state = at.operands[0];
    if (is(op, Op::Save))
      return {rewrite_.state};
    if (is(op, Op::Exit, Op::Resume, Op::Join) || llvm::any_of(at.operands, std::logical_not()))
      return {};
    if (isa<spool::CastOp>(op))
      return at.operands;
    if (isa<spool::TruthOp>(op) || is(op, Op::Continue))
      return {Item::tensor(at.b.valueOf(verdict(at)))};
    if (isa<spool::BranchOp>(op))
      return {Item::tensor(at.b.valueOf(at.scalar(0)))};
    if (is(op, Op::Assume))
      return {assume(at)};
    if (is(op, Op::Trips))
      return countTrips(at), Items();

    Rule rule = ruleFor(op);
    Outcome outcome = rule ? forEachHandle(at, rule) : std::nullopt;
    Items results = outcome ? std::move(*outcome) : passThrough(at);
    followElements(at, results);
    return results;
  }

  Bool verdict(Step& at) {
    const Item& input = at.in(0);
    Bool holds = true;
    for (const Int& size : input.numbers)
      holds = holds && size > 0;
    if (input.rank() == 0)
      holds = {&at.b, at.b.convert(input.data, at.b.getI1Type())};
    if (!is(at.op, Op::Continue) || endsByItself(at.op->getParentOp()))
      return holds;
    if (!knowledge_.hasQuestions)
      return holds && at.succeeded();
    Builder& b = at.b;
    return holds && (at.succeeded() || (b.test("Less", {at.counter("status"), b.wide(0)}) &&
                                        b.test("Greater", {at.counter("spare"), b.wide(-kSpareSteps)})));
  }

  /// XLA runs a loop faster if its condition is only a count.
  bool endsByItself(Operation* loop) const {
    auto trips = rewrite_.trips.find(intAttribute(loop, "_site"));
    return trips != rewrite_.trips.end() && trips->second.known();
  }

  void countStep(Step& at) {
    Builder& b = at.b;
    at.setCounter("spare", b.add(at.counter("spare"),
                                 b.choose(at.succeeded(), b.wide(kSpareStepsPerStep), b.wide(-1))));
  }

  static Item assume(Step& at) {
    Int counter = at.scalar(0), limit = at.scalar(1);
    Item item = at.in(0);
    bool upper = boolAttribute(at.op, "upper");
    int64_t low = upper ? counter.low : std::max(counter.low, limit.low + 1);
    int64_t high = upper ? std::min(counter.high, limit.high - 1) : counter.high;
    if (low <= high)
      item.elements = {counter.within(low, high)};
    return item;
  }

  void countTrips(Step& at) {
    Int trips = INT32_MAX;
    for (auto [index, stride] : llvm::enumerate(intsAttribute(at.op, "strides"))) {
      Int start = at.scalar(2 * index), limit = at.scalar(2 * index + 1);
      Int distance = max(stride > 0 ? limit - start : start - limit, 0);
      trips = min(trips, divideUp(distance, std::abs(stride)));
    }
    Operation* loop = at.op;
    while (!isa<scf::WhileOp>(loop))
      loop = loop->getNextNode();
    rewrite_.trips[intAttribute(loop, "_site")] = trips;
  }

  void replaceSelector(Step& at, const Item& selector) {
    Builder& b = at.b;
    Value input = selector                     ? selector.data
                  : isa<spool::TruthOp>(at.op) ? b.valueOf(Bool(false))
                                               : b.scalar(0);
    Operation* copy = b.clone(*at.op);
    copy->setOperand(0, input);
    replace(at.op->getResult(0), copy->getResult(0));
  }

  /// Puts each value in the layout of its place, and leaves its leaves for the Decomposer to carry.
  void meet(Step& at) {
    if (knowledge_.hasQuestions && boolAttribute(at.op, "back") && !endsByItself(at.op->getParentOp()))
      countStep(at);
    at.operands.push_back(rewrite_.state);
    for (auto [index, item] : llvm::enumerate(at.operands)) {
      Meeting meeting(intAttribute(at.op, "place"), index);
      Layout& layout = knowledge_.layouts[meeting];
      bool joined = false;
      attempt(at.op, [&] {
        layout = xla::join(layout, item, /*widen=*/boolAttribute(at.op, "back"));
        joined = true;
      });
      auto [entry, isFirst] = layoutNumbers_.try_emplace(meeting, layoutsInUse_.size());
      if (isFirst)
        layoutsInUse_.push_back(layout);
      const Layout& inUse = layoutsInUse_[entry->second];
      bool fits = sameLayout(layout, inUse);
      widened |= !fits;
      SmallVector<Value> leaves = leavesOf(convert(at.b, fits && joined ? item : Item(), inUse));
      if (leaves.empty())
        leaves.push_back(at.b.scalar(0));
      define(at.op->getResult(index),
             {{leaves.begin(), leaves.end()}, at.b.getI64IntegerAttr(entry->second)});
    }
  }

  const xla::Signature& signature_;
  Knowledge& knowledge_;
  Rewrite rewrite_;
  DenseMap<Value, Item> items_;
  /// The layouts as they were when this rewrite first used them.
  std::vector<Layout> layoutsInUse_;
  std::map<Meeting, size_t> layoutNumbers_;
  std::vector<Result> results_;
};

void setArgumentTypes(func::FuncOp main, ArrayRef<Argument> arguments) {
  runtime::require(main.getNumArguments() == arguments.size(), "Expected ", main.getNumArguments(),
                   " arguments");
  MLIRContext* context = main.getContext();
  for (auto [value, argument] : llvm::zip(main.getArguments(), arguments))
    if (argument.kind == Argument::Tensor) {
      runtime::Shape shape = argument.type.shape;
      for (size_t axis = 0; 2 * axis < argument.layout.size(); ++axis)
        shape[axis] = argument.layout[2 * axis] < 0 ? shape[axis] : -1;
      value.setType(tf::tensorType(shape, tf::elementType(context, argument.type.dtype)));
    }
  main.setType(FunctionType::get(context, main.front().getArgumentTypes(), main.getResultTypes()));
}

void clean(func::FuncOp main) {
  // Each exposes work for the other: a list that nobody reads, then the loop variables that fed it.
  for (int round = 0; round < 2; ++round) {
    simplify(main);
    removeDeadCode(main);
  }
}

} // namespace

Bufferizer::Bufferizer(OwningOpRef<ModuleOp> module, Signature signature, ShapeOracle oracle)
    : module_(std::move(module)), signature_(std::move(signature)), oracle_(std::move(oracle)) {
  func::FuncOp main = lift(*module_);
  setArgumentTypes(main, signature_.arguments);
  prepare(main, Backend::Xla);
  streams_ = numberStreams(main);
  addMarkers(main);
}

std::string Bufferizer::identity() const {
  std::string text;
  llvm::raw_string_ostream out(text);
  module_.get().print(out, OpPrintingFlags().printGenericOpForm().elideLargeElementsAttrs());
  for (const Argument& argument : signature_.arguments) {
    out << ';' << static_cast<int>(argument.kind) << ':';
    llvm::interleaveComma(argument.type.shape, out);
  }
  return text;
}

Bufferized Bufferizer::bufferize(const Guesses& guesses) const {
  Knowledge knowledge;
  for (int round = 0; round < kMostRewrites; ++round) {
    OwningOpRef<ModuleOp> module = module_.get().clone();
    Rewriter rewriter(*module, signature_, guesses, oracle_, knowledge, streams_.size());
    if (failed(rewriter.run()))
      runtime::fail(runtime::Code::Internal, "The rewrite for XLA gave a value two layouts");
    bool isFirstToAsk = rewriter.hasQuestions() && !std::exchange(knowledge.hasQuestions, true);
    if (rewriter.widened || isFirstToAsk)
      continue;
    if (rewriter.refusal)
      throw runtime::Error(*rewriter.refusal);
    auto main = module->lookupSymbol<func::FuncOp>("main");
    main.getBody().walk([](Operation* op) { op->removeAttr("_site"); });
    amendOps(main);
    clean(main);
    writeInPlace(main);
    keepRounding(main);
    clean(main);
    Bufferized result = rewriter.finish();
    result.module = std::move(module);
    result.streams = streams_;
    return result;
  }
  refuse("a loop nests a list in itself, or grows a tensor in a way that has no bound");
}

} // namespace tensorspool::xla
