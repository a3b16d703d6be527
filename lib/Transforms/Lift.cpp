#include "LiftDatasetLoop.h"
#include "tensorspool/Analysis/Failures.h"
#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/Dialect/Spool/SpoolDialect.h"
#include "tensorspool/Dialect/TF/TFDialect.h"
#include "tensorspool/Transforms/Transforms.h"

#include <llvm/Support/SaveAndRestore.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/IRMapping.h>

#include <numeric>

namespace tensorspool {

using namespace mlir;

namespace {

constexpr size_t kDeepestNesting = 100;
constexpr int64_t kMostOps = 1'000'000;

using Values = SmallVector<Value>;

[[noreturn]] void refuse(Operation* op, runtime::Code code, const Twine& message) {
  throw runtime::Error(code, message.str(), tf::originOf(op->getLoc()));
}

void requireMatch(Operation* op, TypeRange expected, TypeRange found) {
  if (!llvm::equal(expected, found, [](Type a, Type b) { return tf::dtypeOf(a) == tf::dtypeOf(b); }))
    refuse(op, runtime::Code::InvalidArgument,
           "The function that " + tfName(op) + " names does not take or return the types that it should");
}

bool isKnownType(Type type) { return isa<TensorType>(type) && tf::dtypeOf(type) != runtime::DType::Invalid; }

bool hasKnownTypes(Operation* op) {
  return llvm::all_of(op->getOperandTypes(), isKnownType) && llvm::all_of(op->getResultTypes(), isKnownType);
}

func::FuncOp mainOf(ModuleOp module) {
  auto main = module.lookupSymbol<func::FuncOp>("main");
  runtime::require(main && main.getBody().hasOneBlock() && llvm::all_of(main.getArgumentTypes(), isKnownType),
                   "The module has no function @main of one block that takes tensors");
  return main;
}

SmallVector<Type> shapeless(TypeRange types) {
  return llvm::map_to_vector(
      types, [](Type type) -> Type { return UnrankedTensorType::get(getElementTypeOrSelf(type)); });
}

/// Marks the ops that compute these values, through loops and branches.
void markChecked(Values pending) {
  DenseSet<Value> seen;
  while (!pending.empty()) {
    auto result = dyn_cast<OpResult>(pending.pop_back_val());
    if (!result || !seen.insert(result).second)
      continue;
    Operation* op = result.getOwner();
    if (isa<spool::CastOp>(op))
      pending.push_back(op->getOperand(0));
    else if (op->getNumRegions() == 0)
      op->setAttr(kChecked, UnitAttr::get(op->getContext()));
    if (isa<scf::WhileOp>(op))
      pending.push_back(op->getOperand(result.getResultNumber()));
    for (Region& region : op->getRegions())
      if (auto yield = dyn_cast<scf::YieldOp>(region.front().getTerminator()))
        pending.push_back(yield.getOperand(result.getResultNumber()));
  }
}

class Lifter {
public:
  explicit Lifter(ModuleOp module) : symbols_(module), builder_(module.getContext()) {
    module.walk([&](Operation* op) {
      if (Attribute callee = op->getAttr("f"))
        ++callCounts_[callee];
    });
  }

  void liftInto(func::FuncOp main) {
    func::FuncOp copy = main.clone();
    OwningOpRef<func::FuncOp> original(copy);
    main.eraseBody();
    builder_.setInsertionPointToStart(main.addEntryBlock());
    Values results = expand(copy, main.getArguments());
    func::ReturnOp::create(builder_, main.getLoc(), castAll(results, main.getResultTypes()));
    markChecked(std::move(checked_));
  }

private:
  Values castAll(ValueRange values, TypeRange types) {
    Values cast;
    for (auto [value, type] : llvm::zip(values, types))
      cast.push_back(spool::castTo(builder_, value, type));
    return cast;
  }

  Values expand(func::FuncOp function, ValueRange arguments) {
    IRMapping mapping;
    mapping.map(function.getArguments(), arguments);
    auto operandsOf = [&](Operation& op) {
      return Values(llvm::map_range(op.getOperands(), [&](Value value) { return mapping.lookup(value); }));
    };
    for (Operation& op : function.front().without_terminator()) {
      if (++opCount_ > kMostOps)
        refuse(&op, runtime::Code::ResourceExhausted,
               "The program has more than " + Twine(kMostOps) + " ops once its calls are inlined");
      if (std::optional<Values> results = liftOp(&op, operandsOf(op))) {
        requireMatch(&op, op.getResultTypes(), ValueRange(*results).getTypes());
        mapping.map(op.getResults(), *results);
        if (op.hasAttr(kChecked))
          llvm::append_range(checked_, *results);
      } else {
        locate(builder_.clone(op, mapping));
      }
    }
    return operandsOf(function.front().back());
  }

  Values call(Operation* op, Attribute name, ValueRange arguments) {
    auto symbol = dyn_cast_if_present<FlatSymbolRefAttr>(name);
    auto callee = symbol ? symbols_.lookup<func::FuncOp>(symbol.getAttr()) : nullptr;
    if (!callee || !callee.getBody().hasOneBlock())
      refuse(op, runtime::Code::NotFound, "A function that " + tfName(op) + " names is not in the graph");
    if (llvm::is_contained(callers_, callee))
      refuse(op, runtime::Code::Unimplemented, "The function '" + callee.getName() + "' calls itself");
    if (callers_.size() == kDeepestNesting)
      refuse(op, runtime::Code::ResourceExhausted,
             "Loops, branches and calls are nested more than " + Twine(kDeepestNesting) + " deep");
    requireMatch(op, callee.getArgumentTypes(), arguments.getTypes());
    callers_.push_back(callee);
    Values results = expand(callee, arguments);
    callers_.pop_back();
    return results;
  }

  /// The ops of a function that is called from several places say which call they came from.
  Values liftCall(Operation* op, ValueRange operands) {
    runtime::Origin origin = tf::originOf(op->getLoc());
    bool isAmbiguous = callCounts_.lookup(op->getAttr("f")) > 1 && !origin.node.empty();
    llvm::SaveAndRestore calls(
        calledBy_, isAmbiguous ? " called by " + origin.function + "/" + origin.node + calledBy_ : calledBy_);
    return call(op, op->getAttr("f"), operands);
  }

  void locate(Operation* op) {
    if (calledBy_.empty())
      return;
    runtime::Origin origin = tf::originOf(op->getLoc());
    origin.function += calledBy_;
    op->setLoc(tf::locationOf(op->getContext(), origin));
  }

  /// Fills a region of `lifted` with a call that yields the op's results.
  void yieldCall(Operation* op, Operation* lifted, Block* block, Attribute name, ValueRange arguments) {
    builder_.setInsertionPointToStart(block);
    Values results = call(op, name, arguments);
    requireMatch(op, lifted->getResultTypes(), ValueRange(results).getTypes());
    scf::YieldOp::create(builder_, op->getLoc(), castAll(results, lifted->getResultTypes()));
    builder_.setInsertionPointAfter(lifted);
  }

  Values liftWhile(Operation* op, ValueRange operands) {
    SmallVector<Type> types = shapeless(operands.getTypes());
    SmallVector<Location> locations(types.size(), op->getLoc());
    auto loop = scf::WhileOp::create(builder_, op->getLoc(), types, castAll(operands, types));
    Block* before = builder_.createBlock(&loop.getBefore(), {}, types, locations);
    Values condition = call(op, op->getAttr("cond"), before->getArguments());
    if (condition.size() != 1)
      refuse(op, runtime::Code::InvalidArgument, "A loop's condition must return one tensor");
    scf::ConditionOp::create(
        builder_, op->getLoc(),
        spool::TruthOp::create(builder_, op->getLoc(), builder_.getI1Type(), condition[0]),
        before->getArguments());
    Block* after = builder_.createBlock(&loop.getAfter(), {}, types, locations);
    yieldCall(op, loop, after, op->getAttr("body"), after->getArguments());
    return loop.getResults();
  }

  /// `For` takes a start, a limit and a step, and passes its body the counter before the other variables.
  Values liftFor(Operation* op, ValueRange operands) {
    Location location = op->getLoc();
    auto apply = [&](StringRef name, Type result, ValueRange inputs) {
      NamedAttribute dtype("T", TypeAttr::get(getElementTypeOrSelf(inputs.back())));
      return createTf(builder_, location, name, UnrankedTensorType::get(result), inputs, dtype)->getResult(0);
    };
    Type flag = builder_.getI1Type(), integer = builder_.getI32Type();
    Value limit = operands[1], step = operands[2];
    Value zero = createConstant(builder_, location, runtime::Tensor::zeros(runtime::DType::Int32, {}));
    auto isAhead = [&](Value counter) {
      return apply("SelectV2", flag,
                   {apply("Greater", flag, {step, zero}), apply("Less", flag, {counter, limit}),
                    apply("SelectV2", flag,
                          {apply("Less", flag, {step, zero}), apply("Greater", flag, {counter, limit}),
                           apply("Less", flag, {zero, zero})})});
    };
    Value isEmpty = apply("Equal", flag, {operands[0], limit});
    Value message = createConstant(
        builder_, location,
        runtime::Tensor::ofObject(runtime::DType::String,
                                  runtime::make<runtime::String>("Invalid start/limit/delta")));
    createTf(builder_, location, "Assert", {},
             {apply("SelectV2", flag, {isEmpty, isEmpty, isAhead(operands[0])}), message},
             {{"T", builder_.getTypeArrayAttr(getElementTypeOrSelf(message))},
              {"summarize", builder_.getI64IntegerAttr(3)},
              {tf::kStateful, builder_.getUnitAttr()}});

    Values initial{operands[0]};
    llvm::append_range(initial, operands.drop_front(3));
    SmallVector<Type> types = shapeless(ValueRange(initial).getTypes());
    SmallVector<Location> locations(types.size(), location);
    auto loop = scf::WhileOp::create(builder_, location, types, castAll(initial, types));
    Block* before = builder_.createBlock(&loop.getBefore(), {}, types, locations);
    scf::ConditionOp::create(
        builder_, location, spool::TruthOp::create(builder_, location, flag, isAhead(before->getArgument(0))),
        before->getArguments());
    Block* after = builder_.createBlock(&loop.getAfter(), {}, types, locations);
    Values next{apply("AddV2", integer, {after->getArgument(0), step})};
    llvm::append_range(next, call(op, op->getAttr("body"), after->getArguments()));
    requireMatch(op, types, ValueRange(next).getTypes());
    scf::YieldOp::create(builder_, location, castAll(next, types));
    builder_.setInsertionPointAfter(loop);
    return loop.getResults().drop_front();
  }

  Values liftIf(Operation* op, ValueRange operands) {
    Value condition = spool::TruthOp::create(builder_, op->getLoc(), builder_.getI1Type(), operands[0]);
    auto branch = scf::IfOp::create(builder_, op->getLoc(), shapeless(op->getResultTypes()), condition,
                                    /*addThenBlock=*/true, /*addElseBlock=*/true);
    yieldCall(op, branch, branch.thenBlock(), op->getAttr("then_branch"), operands.drop_front());
    yieldCall(op, branch, branch.elseBlock(), op->getAttr("else_branch"), operands.drop_front());
    return branch.getResults();
  }

  Values liftCase(Operation* op, ValueRange operands) {
    auto branches = op->getAttrOfType<ArrayAttr>("branches");
    if (!branches || branches.empty())
      refuse(op, runtime::Code::InvalidArgument, "Case needs at least one branch");
    // The last branch also serves every index that is out of range.
    Integers cases(branches.size() - 1);
    std::iota(cases.begin(), cases.end(), 0);
    auto choice = scf::IndexSwitchOp::create(
        builder_, op->getLoc(), shapeless(op->getResultTypes()),
        spool::BranchOp::create(builder_, op->getLoc(), builder_.getIndexType(), operands[0]), cases,
        cases.size());
    for (auto [index, name] : llvm::enumerate(branches)) {
      Region& region = index < cases.size() ? choice.getCaseRegions()[index] : choice.getDefaultRegion();
      yieldCall(op, choice, &region.emplaceBlock(), name, operands.drop_front());
    }
    return choice.getResults();
  }

  /// Nothing for an op that stays as it is.
  std::optional<Values> liftOp(Operation* op, const Values& operands) {
    StringRef name = tfName(op);
    if (isa<func::CallOp>(op))
      return call(op, op->getAttr("callee"), operands);
    if (name.empty() || op->getNumRegions() > 0 || !hasKnownTypes(op))
      refuse(op, runtime::Code::Unimplemented, "Cannot compile " + op->getName().getStringRef());
    if (llvm::is_contained({"Identity", "IdentityN", "StopGradient", "PreventGradient", "Snapshot",
                            "DeepCopy", "PlaceholderWithDefault", "DebugGradientIdentity", "GuaranteeConst",
                            "NoOp"},
                           name))
      return operands;
    if (name == "PartitionedCall" || name == "StatefulPartitionedCall")
      return liftCall(op, operands);
    if (name == "For" && operands.size() >= 3)
      return liftFor(op, operands);
    if (name == "ReduceDataset")
      return liftDatasetLoop(builder_, op, operands, symbols_, std::bind_front(&Lifter::call, this));
    name.consume_front("Stateless");
    if (name == "While")
      return liftWhile(op, operands);
    if (name == "If" && !operands.empty())
      return liftIf(op, operands);
    if (name == "Case" && !operands.empty())
      return liftCase(op, operands);
    return std::nullopt;
  }

  SymbolTable symbols_;
  OpBuilder builder_;
  SmallVector<func::FuncOp> callers_;
  DenseMap<Attribute, int> callCounts_;
  std::string calledBy_;
  Values checked_; ///< Results of ops that were marked kChecked, and are gone.
  int64_t opCount_ = 0;
};

/// Ops that are left to TensorFlow may name functions, which may name others.
void keepNamedFunctions(func::FuncOp function, SymbolTable& symbols, DenseSet<Operation*>& kept) {
  SmallVector<Operation*> pending{function};
  kept.insert(function);
  while (!pending.empty())
    if (auto uses = SymbolTable::getSymbolUses(&pending.pop_back_val()->getRegion(0)))
      for (const SymbolTable::SymbolUse& use : *uses)
        if (Operation* named = symbols.lookup(use.getSymbolRef().getRootReference());
            named && kept.insert(named).second)
          pending.push_back(named);
}

} // namespace

func::FuncOp liftedMain(ModuleOp module) {
  func::FuncOp main = mainOf(module);
  main.getBody().walk([](Operation* op) {
    auto loop = dyn_cast<scf::WhileOp>(op);
    bool known = isa_and_present<spool::SpoolDialect>(op->getDialect()) ||
                 isa<func::ReturnOp, scf::YieldOp, scf::ConditionOp>(op) ||
                 (!tfName(op).empty() && op->getNumRegions() == 0 && hasKnownTypes(op)) ||
                 (loop && llvm::equal(loop.getBeforeArguments(), loop.getConditionOp().getArgs()) &&
                  hasKnownTypes(op)) ||
                 (isa<scf::IfOp, scf::IndexSwitchOp>(op) &&
                  llvm::none_of(op->getRegions(), std::mem_fn(&Region::empty)));
    if (!known)
      refuse(op, runtime::Code::InvalidArgument, op->getName().getStringRef() + " is not in lifted form");
  });
  return main;
}

void lift(ModuleOp module) {
  func::FuncOp main = mainOf(module);
  Lifter(module).liftInto(main);
  SymbolTable symbols(module);
  DenseSet<Operation*> kept;
  keepNamedFunctions(main, symbols, kept);
  for (auto function : llvm::make_early_inc_range(module.getOps<func::FuncOp>()))
    if (!kept.contains(function))
      function.erase();
}

} // namespace tensorspool
