#include "tensorspool/Decompose/Decomposer.h"

#include "Checks.h"
#include "FunctionVersions.h"
#include "HandleUses.h"
#include "tensorspool/Dialect/TF/TFDialect.h"

#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace tensorspool::decompose {
namespace {

using Kind = tf::FunctionalOp::Kind;

bool sameTypes(const Parts& left, const Parts& right) {
  return llvm::equal(ValueRange(left.values).getTypes(), ValueRange(right.values).getTypes());
}

bool anyCollection(ArrayRef<Parts*> signature) { return llvm::any_of(signature, std::identity()); }

/// The parts of each collection as they lie in an expanded signature.
SmallVector<SmallVector<Value, 2>> split(ArrayRef<Parts*> signature, ValueRange expanded) {
  SmallVector<SmallVector<Value, 2>> values;
  ValueRange appended = expanded.drop_front(signature.size());
  for (auto [parts, first] : llvm::zip(signature, expanded)) {
    size_t others = parts ? parts->values.size() - 1 : 0;
    llvm::append_range(values.emplace_back(1, first), appended.take_front(others));
    appended = appended.drop_front(others);
  }
  return values;
}

InFlightDiagnostic resourceError(Operation* op, Type type, StringRef role, size_t index) {
  return op->emitOpError("found unexpected type ")
         << type << " of " << role << " #" << index << ", resource type " << role
         << "s are expected to have been canonicalized away for region based control flow ops";
}

} // namespace

Decomposer::Decomposer(ModuleOp module, Rules rules)
    : rules_(rules), versions_(std::make_unique<FunctionVersions>(module, rules.cloneSuffix)) {}

Decomposer::~Decomposer() = default;

LogicalResult Decomposer::run() {
  for (func::FuncOp root : versions_->roots()) {
    Callee callee{root};
    callStack_ = {root.getSymNameAttr()};
    if (!root.isExternal() &&
        failed(rewriteFunction(callee, Signature(root.getNumArguments()), !rules_.isResource)))
      return failure();
  }
  for (Operation* op : retired_)
    op->dropAllReferences();
  for (Operation* op : retired_)
    op->erase();
  versions_->finish(rules_.hidesCallees);
  return success();
}

void Decomposer::define(Value collection, Parts parts) { parts_[collection] = keep(std::move(parts)); }

void Decomposer::replace(Value old, Value replacement) {
  old.replaceUsesWithIf(replacement, [&](OpOperand& use) {
    return old.getType() == replacement.getType() || !tfName(use.getOwner()).empty();
  });
  if (old.use_empty())
    return;
  OpBuilder builder(old.getDefiningOp());
  old.replaceAllUsesWith(tensor::CastOp::create(builder, old.getLoc(), old.getType(), replacement));
}

LogicalResult Decomposer::retire(Operation* op) {
  retired_.push_back(op);
  return success();
}

LogicalResult Decomposer::giveTensor(Operation* op, Value tensor, unsigned result) {
  if (failed(checkFits(op, op->getResult(result).getType(), tensor.getType())))
    return failure();
  replace(op->getResult(result), tensor);
  return result + 1 == op->getNumResults() ? retire(op) : success();
}

Decomposer::Signature Decomposer::signatureOf(ValueRange values) const {
  return llvm::to_vector_of<Parts*>(llvm::map_range(values, [&](Value value) { return partsOf(value); }));
}

Decomposer::Signature Decomposer::enter(Block& block, const Signature& inputs) {
  Signature inside(inputs.size());
  auto builder = OpBuilder::atBlockBegin(&block);
  for (auto [index, outside] : llvm::enumerate(inputs)) {
    if (!outside)
      continue;
    // The collection keeps a name of its own, because its first part may also be used as a plain tensor.
    BlockArgument argument = block.getArgument(index);
    auto name =
        UnrealizedConversionCastOp::create(builder, argument.getLoc(), argument.getType(), ValueRange());
    retired_.push_back(name);
    argument.replaceAllUsesWith(name.getResult(0));
    argument.setType(outside->values[0].getType());
    inside[index] = parts_[name.getResult(0)] = keep({{argument}, outside->facts});
    for (Value part : llvm::drop_begin(outside->values))
      inside[index]->values.push_back(block.addArgument(part.getType(), argument.getLoc()));
  }
  return inside;
}

void Decomposer::expandOperands(Operation* op, unsigned first, const Signature& signature, bool append) {
  for (auto [index, parts] : llvm::enumerate(signature)) {
    if (!parts)
      continue;
    op->setOperand(first + index, parts->values[0]);
    if (append)
      op->insertOperands(op->getNumOperands(), ArrayRef(parts->values).drop_front());
  }
}

Operation* Decomposer::expandResults(Operation* op, const Signature& signature, bool append) {
  SmallVector<Type> types(op->getResultTypes());
  for (auto [index, parts] : llvm::enumerate(signature))
    if (parts) {
      types[index] = parts->values[0].getType();
      if (append)
        llvm::append_range(types, ValueRange(parts->values).drop_front().getTypes());
    }
  Operation* expanded =
      Operation::create(op->getLoc(), op->getName(), types, op->getOperands(), op->getRawDictionaryAttrs(),
                        op->getPropertiesStorage(), {}, op->getNumRegions());
  OpBuilder(op).insert(expanded);
  for (auto [to, from] : llvm::zip(expanded->getRegions(), op->getRegions()))
    to.takeBody(from);
  for (StringRef stale : {"T", "Tin", "Tout", "output_shapes", "_output_shapes", "res_attrs", "arg_attrs"})
    expanded->removeAttr(stale);

  for (auto [index, parts] : llvm::enumerate(signature))
    if (!parts)
      op->getResult(index).replaceAllUsesWith(expanded->getResult(index));
  if (!rules_.isResource)
    for (auto [result, parts, values] :
         llvm::zip(op->getResults(), signature, split(signature, expanded->getResults())))
      if (parts)
        define(result, {values, parts->facts});
  retired_.push_back(op);
  return expanded;
}

LogicalResult Decomposer::checkInvariant(Operation* loop, const Signature& before, const Signature& after) {
  for (auto [index, in, out] : llvm::enumerate(before, after)) {
    if (in == out)
      continue;
    if (rules_.isResource)
      return loop->emitOpError("result #")
             << index << " is not the " << rules_.noun << " that the loop was given";
    if (!in || !out || !sameTypes(*in, *out) || join(in->facts, out->facts) != in->facts)
      return loop->emitOpError("changes the capacity, element shape or kind of the ")
             << rules_.noun << " in operand #" << index;
  }
  return success();
}

FailureOr<Decomposer::Signature> Decomposer::merge(Operation* op, ArrayRef<Signature> branches) {
  Signature merged = branches.front();
  for (const Signature& branch : branches.drop_front())
    for (auto [index, parts, other] : llvm::enumerate(merged, branch)) {
      if (parts == other)
        continue;
      Attribute facts =
          parts && other && sameTypes(*parts, *other) ? join(parts->facts, other->facts) : nullptr;
      if (!facts)
        return op->emitOpError("has branches that disagree on the capacity, element shape or kind of the ")
               << rules_.noun << " in result #" << index;
      parts = keep({parts->values, facts});
    }
  return merged;
}

LogicalResult Decomposer::rewriteFunction(Callee& callee, const Signature& inputs, bool appendsResults) {
  func::FuncOp function = callee.function;
  Block& block = function.front();
  if (!isa<func::ReturnOp>(block.back()))
    return function.emitOpError("must be one block that ends in 'func.return'");
  callee.arguments = enter(block, inputs);
  if (failed(rewriteRegion(function.getBody())))
    return failure();
  Operation* terminator = &block.back();
  callee.results = signatureOf(terminator->getOperands());
  expandOperands(terminator, 0, callee.results, appendsResults);
  function.setType(
      FunctionType::get(function.getContext(), block.getArgumentTypes(), terminator->getOperandTypes()));
  if (anyCollection(inputs))
    function->removeAttr("tf._input_shapes");
  return success();
}

FailureOr<const Decomposer::Callee*> Decomposer::calleeFor(Operation* op, const tf::FunctionalOp& functional,
                                                           size_t index, const Signature& inputs) {
  func::FuncOp original = versions_->lookup(functional.callees[index]);
  bool appendsResults = !rules_.isResource || (functional.kind == Kind::Loop && anyCollection(inputs));
  Builder builder(op);
  SmallVector<Attribute> key{functional.callees[index], builder.getBoolAttr(appendsResults)};
  for (Parts* parts : inputs) {
    key.push_back(builder.getTypeArrayAttr(parts ? TypeRange(ValueRange(parts->values)) : TypeRange()));
    key.push_back(parts && parts->facts ? parts->facts : builder.getUnitAttr());
  }
  if (auto found = callees_.find(builder.getArrayAttr(key)); found != callees_.end()) {
    if (functional.kind == Kind::Call && found->second->function != original)
      versions_->setCalled(original);
    return found->second.get();
  }

  auto callee = std::make_unique<Callee>(Callee{original, inputs, Signature(original.getNumResults())});
  if (original.isExternal() || llvm::is_contained(callStack_, original.getSymNameAttr())) {
    if (anyCollection(inputs))
      return op->emitOpError("passes a ")
             << rules_.noun << " to " << functional.callees[index]
             << (original.isExternal() ? ", which has no body" : ", which is recursive");
  } else {
    if (callStack_.size() >= kDeepestCall)
      return op->emitOpError("is more than ") << kDeepestCall << " calls deep";
    callStack_.push_back(original.getSymNameAttr());
    callee->function = versions_->clone(original);
    if (failed(rewriteFunction(*callee, inputs, appendsResults)))
      return failure();
    callStack_.pop_back();
    if (!anyCollection(inputs) && !anyCollection(callee->results))
      versions_->setEquivalent(original, callee->function);
    if (functional.kind == Kind::Call)
      versions_->setCalled(original);
  }
  return (callees_[builder.getArrayAttr(key)] = std::move(callee)).get();
}

LogicalResult Decomposer::rewriteFunctional(Operation* op, const tf::FunctionalOp& functional) {
  Signature given = signatureOf(op->getOperands().drop_front(functional.firstArgument())), inputs = given;
  for (auto [index, parts] : llvm::enumerate(inputs))
    if (parts)
      parts = keep(passed(op->getOpOperand(functional.firstArgument() + index), *parts));

  SmallVector<FlatSymbolRefAttr> names;
  SmallVector<const Callee*> givers;
  for (size_t index = 0; index < functional.callees.size(); ++index) {
    FailureOr<const Callee*> callee = calleeFor(op, functional, index, inputs);
    if (failed(callee))
      return failure();
    names.push_back(FlatSymbolRefAttr::get(func::FuncOp((*callee)->function).getSymNameAttr()));
    if (functional.givesResults(index))
      givers.push_back(*callee);
  }
  tf::setCallees(op, names);
  auto returned = llvm::map_to_vector(givers, [](const Callee* callee) { return callee->results; });
  if (!anyCollection(inputs) && llvm::none_of(returned, anyCollection))
    return success();
  expandOperands(op, functional.firstArgument(), inputs);

  if (functional.kind == Kind::Loop) {
    if (failed(checkInvariant(op, givers[0]->arguments, returned[0])))
      return failure();
    expandResults(op, inputs);
    for (auto [result, parts] : llvm::zip(op->getResults(), given))
      if (parts && rules_.isResource)
        parts_[result] = parts;
    return success();
  }
  if (!rules_.isResource) {
    FailureOr<Signature> results = merge(op, returned);
    return failed(results) ? failure() : success(expandResults(op, *results));
  }

  // A handle that comes out is known if every callee hands back the same one of those that went in.
  Operation* expanded = expandResults(op, returned[0], /*append=*/false);
  for (OpResult result : op->getResults()) {
    unsigned index = result.getResultNumber();
    auto sources = llvm::map_to_vector(givers, [&](const Callee* callee) -> Parts* {
      const auto* argument = llvm::find(callee->arguments, callee->results[index]);
      return argument == callee->arguments.end() ? nullptr : given[argument - callee->arguments.begin()];
    });
    if (sources[0] && llvm::all_equal(sources))
      parts_[result] = sources[0];
    else if (!result.use_empty())
      replace(result, expanded->getResult(index));
  }
  return success();
}

LogicalResult Decomposer::rejectResources(Operation* op) {
  auto isResource = [](Type type) { return isa<tf::ResourceType>(getElementTypeOrSelf(type)); };
  for (auto [index, operand] : llvm::enumerate(op->getOperands()))
    if (Parts* parts = partsOf(operand); parts || isResource(operand.getType()))
      return resourceError(op, (parts ? parts->values[0] : operand).getType(), "operand", index);
  for (auto [index, type] : llvm::enumerate(op->getResultTypes()))
    if (isResource(type))
      return resourceError(op, type, "result", index);
  return success();
}

LogicalResult Decomposer::rewriteRegionLoop(Operation* op) {
  Signature inputs = signatureOf(op->getOperands());
  Block &condition = op->getRegion(0).front(), &body = op->getRegion(1).front();
  enter(condition, inputs);
  if (failed(rewriteRegion(op->getRegion(0))))
    return failure();
  Signature outputs = inputs;
  if (isa<scf::WhileOp>(op) || condition.back().getNumOperands() > 1) {
    outputs = signatureOf(condition.back().getOperands().drop_front());
    expandOperands(&condition.back(), 1, outputs);
  }
  enter(body, outputs);
  if (failed(rewriteRegion(op->getRegion(1))))
    return failure();
  Signature next = signatureOf(body.back().getOperands());
  if (failed(checkInvariant(op, inputs, next)))
    return failure();
  expandOperands(&body.back(), 0, next);
  expandOperands(op, 0, inputs);
  if (anyCollection(outputs))
    expandResults(op, outputs);
  return success();
}

LogicalResult Decomposer::rewriteRegionBranches(Operation* op) {
  SmallVector<Signature> branches;
  for (Region& region : op->getRegions()) {
    if (failed(rewriteRegion(region)))
      return failure();
    if (region.empty() || region.front().empty())
      continue;
    Operation* terminator = &region.front().back();
    Signature yielded = signatureOf(terminator->getOperands());
    bool givesResults = yielded.size() == op->getNumResults();
    if (anyCollection(yielded) && (rules_.isResource || !givesResults))
      return terminator->emitOpError("takes a ") << rules_.noun << " out of its region";
    expandOperands(terminator, 0, yielded);
    branches.push_back(givesResults ? yielded : Signature(op->getNumResults()));
  }
  expandOperands(op, 0, signatureOf(op->getOperands()), /*append=*/false);
  if (llvm::none_of(branches, anyCollection))
    return success();
  FailureOr<Signature> results = merge(op, branches);
  return failed(results) ? failure() : success(expandResults(op, *results));
}

LogicalResult Decomposer::rewriteOp(Operation* op) {
  if (isa<UnrealizedConversionCastOp>(op) &&
      llvm::any_of(op->getResults(), [&](Value name) { return partsOf(name); }))
    return success();
  if (std::optional<tf::FunctionalOp> functional = tf::asFunctional(op))
    return rewriteFunctional(op, *functional);

  if (op->getNumRegions()) {
    bool loop = isa<scf::WhileOp>(op) || is(op, Op::WhileRegion);
    if (rules_.isResource && is(op, Trait::HasRegions) && failed(rejectResources(op)))
      return failure();
    if (anyCollection(signatureOf(op->getOperands())) && (!loop || rules_.isResource))
      return op->emitOpError("takes a ") << rules_.noun << " into its regions";
    beforeRegions(op);
    return loop ? rewriteRegionLoop(op) : rewriteRegionBranches(op);
  }

  if (tf::forwardsOperands(op) || (isa<tensor::CastOp>(op) && partsOf(op->getOperand(0)))) {
    // Only a collection has no gradient to stop.
    if (is(op, Op::StopGradient) && !partsOf(op->getOperand(0)))
      return success();
    for (auto [operand, result] : llvm::zip(op->getOperands(), op->getResults()))
      if (Parts* parts = partsOf(operand))
        parts_[result] = parts;
      else
        replace(result, operand);
    return retire(op);
  }

  BufferBuilder builder(op);
  if (failed(rewrite(op, builder)))
    return failure();
  if (retired_.empty() || retired_.back() != op)
    expandOperands(op, 0, signatureOf(op->getOperands()), /*append=*/false);
  return success();
}

LogicalResult Decomposer::rewriteRegion(Region& region) {
  if (region.empty())
    return success();
  if (!region.hasOneBlock())
    return region.getParentOp()->emitOpError("has a region of several blocks, which is not supported");
  // The last op is the terminator, which belongs to the region's owner.
  Block& block = region.front();
  for (Operation& op : llvm::make_early_inc_range(block))
    if (&op != &block.back() && failed(rewriteOp(&op)))
      return failure();
  return success();
}

} // namespace tensorspool::decompose
