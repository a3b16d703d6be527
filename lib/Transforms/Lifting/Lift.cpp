#include "LiftDatasetLoop.h"
#include "tensorspool/Analysis/Failures.h"
#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/Dialect/Spool/SpoolDialect.h"
#include "tensorspool/Dialect/TF/TFDialect.h"
#include "tensorspool/Transforms/Transforms.h"

#include <llvm/Support/SaveAndRestore.h>
#include <mlir/IR/IRMapping.h>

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
  if (!tf::sameDTypes(expected, found))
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
    pending.append(carriedInto(op, result.getResultNumber()));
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
    func::ReturnOp::create(builder_, main.getLoc(), spool::castAll(builder_, results, main.getResultTypes()));
    markChecked(std::move(checked_));
  }

private:
  /// A loop's variables start without shapes, which inference finds.
  scf::WhileOp createLoop(Operation* op, ValueRange start, function_ref<Value(ValueRange)> verdict) {
    return spool::createLoop(builder_, op->getLoc(),
                             spool::castAll(builder_, start, shapeless(start.getTypes())), verdict);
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
        Operation* copy = builder_.create(op.getLoc(), builder_.getStringAttr(liftedName(tfName(&op))),
                                          operandsOf(op), op.getResultTypes(), op.getAttrs());
        mapping.map(op.getResults(), copy->getResults());
        locate(copy);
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
    scf::YieldOp::create(builder_, op->getLoc(), spool::castAll(builder_, results, lifted->getResultTypes()));
    builder_.setInsertionPointAfter(lifted);
  }

  Values liftWhile(Operation* op, ValueRange operands) {
    scf::WhileOp loop = createLoop(op, operands, [&](ValueRange variables) {
      Values condition = call(op, op->getAttr("cond"), variables);
      if (condition.size() != 1)
        refuse(op, runtime::Code::InvalidArgument, "A loop's condition must return one tensor");
      return condition[0];
    });
    yieldCall(op, loop, loop.getAfterBody(), op->getAttr("body"), loop.getAfterArguments());
    return loop.getResults();
  }

  /// `For` takes a start, a limit and a step, and passes its body the counter before the other variables.
  Values liftFor(Operation* op, ValueRange operands) {
    Location location = op->getLoc();
    auto apply = [&](Op kind, Type result, ValueRange inputs) {
      NamedAttribute dtype("T", TypeAttr::get(getElementTypeOrSelf(inputs.back())));
      return createTf(builder_, location, kind, UnrankedTensorType::get(result), inputs, dtype)->getResult(0);
    };
    Type flag = builder_.getI1Type(), integer = builder_.getI32Type();
    Value limit = operands[1], step = operands[2];
    Value zero = createConstant(builder_, location, runtime::Tensor::zeros(runtime::DType::Int32, {}));
    auto isAhead = [&](Value counter) {
      return apply(Op::SelectV2, flag,
                   {apply(Op::Greater, flag, {step, zero}), apply(Op::Less, flag, {counter, limit}),
                    apply(Op::SelectV2, flag,
                          {apply(Op::Less, flag, {step, zero}), apply(Op::Greater, flag, {counter, limit}),
                           apply(Op::Less, flag, {zero, zero})})});
    };
    Value isEmpty = apply(Op::Equal, flag, {operands[0], limit});
    Value message = createConstant(
        builder_, location,
        runtime::Tensor::ofObject(runtime::DType::String,
                                  runtime::make<runtime::String>("Invalid start/limit/delta")));
    createTf(builder_, location, Op::Assert, {},
             {apply(Op::SelectV2, flag, {isEmpty, isEmpty, isAhead(operands[0])}), message},
             {{"T", builder_.getTypeArrayAttr(getElementTypeOrSelf(message))},
              {"summarize", builder_.getI64IntegerAttr(3)},
              {tf::kStateful, builder_.getUnitAttr()}});

    Values initial{operands[0]};
    llvm::append_range(initial, operands.drop_front(3));
    scf::WhileOp loop = createLoop(op, initial, [&](ValueRange variables) { return isAhead(variables[0]); });
    Block* after = loop.getAfterBody();
    Values next{apply(Op::AddV2, integer, {after->getArgument(0), step})};
    llvm::append_range(next, call(op, op->getAttr("body"), after->getArguments()));
    requireMatch(op, loop.getResultTypes(), ValueRange(next).getTypes());
    scf::YieldOp::create(builder_, location, spool::castAll(builder_, next, loop.getResultTypes()));
    builder_.setInsertionPointAfter(loop);
    return loop.getResults().drop_front();
  }

  Values liftIf(Operation* op, ValueRange operands) {
    scf::IfOp branch =
        spool::createBranch(builder_, op->getLoc(), operands[0], shapeless(op->getResultTypes()));
    yieldCall(op, branch, branch.thenBlock(), op->getAttr("then_branch"), operands.drop_front());
    yieldCall(op, branch, branch.elseBlock(), op->getAttr("else_branch"), operands.drop_front());
    return branch.getResults();
  }

  Values liftCase(Operation* op, ValueRange operands) {
    auto branches = op->getAttrOfType<ArrayAttr>("branches");
    if (!branches || branches.empty())
      refuse(op, runtime::Code::InvalidArgument, "Case needs at least one branch");
    // The last branch also serves every index that is out of range.
    auto cases = llvm::to_vector(llvm::seq<int64_t>(branches.size() - 1));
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
    if (isa<func::CallOp>(op))
      return call(op, op->getAttr("callee"), operands);
    if (tfName(op).empty() || op->getNumRegions() > 0 || !hasKnownTypes(op))
      refuse(op, runtime::Code::Unimplemented, "Cannot compile " + op->getName().getStringRef());
    if (is(op, Trait::Forwards))
      return operands;
    if (is(op, Op::PartitionedCall, Op::StatefulPartitionedCall))
      return liftCall(op, operands);
    if (is(op, Op::For) && operands.size() >= 3)
      return liftFor(op, operands);
    if (is(op, Op::ReduceDataset))
      return liftDatasetLoop(builder_, op, operands, symbols_, std::bind_front(&Lifter::call, this));

    if (is(op, Op::While))
      return liftWhile(op, operands);
    if (is(op, Op::If) && !operands.empty())
      return liftIf(op, operands);
    if (is(op, Op::Case) && !operands.empty())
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

} // namespace

func::FuncOp liftedMain(ModuleOp module) {
  func::FuncOp main = mainOf(module);
  main.getBody().walk([](Operation* op) {
    auto loop = dyn_cast<scf::WhileOp>(op);
    bool known =
        isa<spool::CastOp, spool::TruthOp, spool::BranchOp, func::ReturnOp, scf::YieldOp, scf::ConditionOp>(
            op) ||
        (!tfName(op).empty() && op->getName().getStringRef() == liftedName(tfName(op)) &&
         op->getNumRegions() == 0 && hasKnownTypes(op)) ||
        (loop && llvm::equal(loop.getBeforeArguments(), loop.getConditionOp().getArgs()) &&
         hasKnownTypes(op)) ||
        (isa<scf::IfOp, scf::IndexSwitchOp>(op) &&
         llvm::none_of(op->getRegions(), std::mem_fn(&Region::empty)));
    if (!known)
      refuse(op, runtime::Code::InvalidArgument, op->getName().getStringRef() + " is not in lifted form");
  });
  return main;
}

func::FuncOp lift(ModuleOp module) {
  func::FuncOp main = mainOf(module);
  Lifter(module).liftInto(main);
  SymbolTable symbols(module);
  // Ops that are left to TensorFlow may name functions.
  llvm::SetVector<Operation*> kept = functionsReachedFrom(main, symbols);
  for (auto function : llvm::make_early_inc_range(module.getOps<func::FuncOp>()))
    if (!kept.contains(function))
      function.erase();
  return main;
}

} // namespace tensorspool
