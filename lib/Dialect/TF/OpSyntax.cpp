#include "tensorspool/Dialect/TF/OpSyntax.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/Builders.h>

using namespace mlir;

namespace tensorspool::tf {
namespace {

constexpr int kAny = OpTraits::kAny;

/// The attributes that name the callees; the one of a `Case` is an array.
SmallVector<StringRef, 2> calleeAttributes(Operation* op) {
  if (isa<func::CallOp>(op))
    return {"callee"};
  if (is(op, Op::While))
    return {"cond", "body"};
  if (is(op, Op::If))
    return {"then_branch", "else_branch"};
  if (is(op, Op::Case, Op::PartitionedCall, Op::StatefulPartitionedCall, Op::LegacyCall))
    return {is(op, Op::Case) ? "branches" : "f"};
  return {};
}

LogicalResult expectCount(Operation* op, StringRef what, size_t found, size_t expected) {
  if (found == expected)
    return success();
  return op->emitOpError() << "expects " << expected << " " << what << ", but there are " << found;
}

LogicalResult verifyCallees(Operation* op, const FunctionalOp& functional, const SymbolTable& symbols) {
  if (functional.callees.empty() || llvm::is_contained(functional.callees, FlatSymbolRefAttr()))
    return op->emitOpError("needs a function in each of: ") << llvm::join(calleeAttributes(op), ", ");
  if (op->getNumOperands() < functional.firstArgument())
    return op->emitOpError("needs an operand that picks the branch");
  if (functional.kind == FunctionalOp::Kind::Loop &&
      failed(expectCount(op, "results", op->getNumResults(), op->getNumOperands())))
    return failure();
  for (auto [index, name] : llvm::enumerate(functional.callees)) {
    auto callee = symbols.lookup<func::FuncOp>(name.getAttr());
    if (!callee)
      return op->emitOpError("refers to an undefined function: ") << name;
    std::string of = (" of @" + name.getValue()).str();
    if (failed(expectCount(op, "arguments" + of, callee.getNumArguments(),
                           op->getNumOperands() - functional.firstArgument())) ||
        failed(expectCount(op, "results" + of, callee.getNumResults(),
                           functional.givesResults(index) ? op->getNumResults() : 1)))
      return failure();
  }
  return success();
}

LogicalResult verifyRegions(Operation* op) {
  bool loop = is(op, Op::WhileRegion);
  size_t regions = loop || is(op, Op::IfRegion) ? 2
                   : is(op, Op::CaseRegion)     ? std::max(op->getNumRegions(), 1U)
                                                : 0;
  if (failed(expectCount(op, "regions", op->getNumRegions(), regions)) ||
      (loop && failed(expectCount(op, "results", op->getNumResults(), op->getNumOperands()))))
    return failure();
  for (Region& region : op->getRegions()) {
    if (!region.hasOneBlock() || region.front().empty() || !is(&region.front().back(), Op::Yield))
      return op->emitOpError("expects each region to be one block that ends in 'tf.Yield'");
    size_t yielded = region.front().back().getNumOperands(), expected = op->getNumResults();
    // A condition may hand the loop's values on, after its verdict.
    if (loop && region.getRegionNumber() == 0)
      expected = yielded > 1 ? expected + 1 : 1;
    if (failed(
            expectCount(op, "region arguments", region.getNumArguments(), loop ? op->getNumOperands() : 0)) ||
        failed(expectCount(op, "yielded values", yielded, expected)))
      return failure();
  }
  return success();
}

LogicalResult verifyOp(Operation* op, const SymbolTable& symbols) {
  for (OpOperand& operand : op->getOpOperands())
    if (Operation* definition = operand.get().getDefiningOp()) {
      Operation* user = definition->getBlock()->findAncestorOpInBlock(*op);
      if (user && (user == definition || user->isBeforeInBlock(definition)))
        return op->emitOpError("uses operand #") << operand.getOperandNumber() << " before its definition";
    }

  const std::optional<OpTraits::Syntax>& syntax = traitsOf(op).syntax;
  std::optional<FunctionalOp> functional = asFunctional(op);
  if (tfName(op).empty() || (!syntax && !functional))
    return success();
  if (!llvm::all_of(op->getOperandTypes(), llvm::IsaPred<TensorType>) ||
      !llvm::all_of(op->getResultTypes(), llvm::IsaPred<TensorType>))
    return op->emitOpError("takes and gives only tensors");
  if (failed(expectCount(op, "successors", op->getNumSuccessors(), 0)) || failed(verifyRegions(op)))
    return failure();
  if (functional)
    return verifyCallees(op, *functional, symbols);
  if ((syntax->operands != kAny &&
       failed(expectCount(op, "operands", op->getNumOperands(), syntax->operands))) ||
      (syntax->results != kAny && failed(expectCount(op, "results", op->getNumResults(), syntax->results))))
    return failure();
  if (forwardsOperands(op))
    return expectCount(op, "results", op->getNumResults(), op->getNumOperands());
  if (is(op, Op::AddN) && op->getNumOperands() == 0)
    return op->emitOpError("needs at least one operand");
  if (is(op, Op::Const) && !op->getAttrOfType<ElementsAttr>("value"))
    return op->emitOpError("needs a tensor as its 'value'");
  return success();
}

} // namespace

bool forwardsOperands(Operation* op) { return is(op, Trait::Forwards) && traitsOf(op).syntax; }

std::optional<FunctionalOp> asFunctional(Operation* op) {
  SmallVector<StringRef, 2> names = calleeAttributes(op);
  if (names.empty())
    return std::nullopt;
  using enum FunctionalOp::Kind;
  FunctionalOp functional{is(op, Op::While) ? Loop : is(op, Op::If, Op::Case) ? Branch : Call};
  if (!is(op, Op::Case))
    for (StringRef name : names)
      functional.callees.push_back(op->getAttrOfType<FlatSymbolRefAttr>(name));
  else if (auto branches = op->getAttrOfType<ArrayAttr>("branches"))
    for (Attribute branch : branches)
      functional.callees.push_back(dyn_cast<FlatSymbolRefAttr>(branch));
  return functional;
}

void setCallees(Operation* op, ArrayRef<FlatSymbolRefAttr> callees) {
  SmallVector<StringRef, 2> names = calleeAttributes(op);
  if (is(op, Op::Case))
    return op->setAttr("branches", Builder(op).getArrayAttr(llvm::to_vector_of<Attribute>(callees)));
  for (auto [name, callee] : llvm::zip(names, callees))
    op->setAttr(name, callee);
}

bool isProperty(Operation* op, StringRef attribute) {
  const std::optional<OpTraits::Syntax>& syntax = traitsOf(op).syntax;
  return syntax && llvm::is_contained(llvm::split(syntax->properties, ' '), attribute);
}

LogicalResult verifyOpSyntax(ModuleOp module) {
  SymbolTable symbols(module);
  WalkResult result = module->walk<WalkOrder::PreOrder>([&](Operation* op) -> WalkResult {
    if (op != module && isa<ModuleOp>(op))
      return failed(verifyOpSyntax(cast<ModuleOp>(op))) ? WalkResult::interrupt() : WalkResult::skip();
    return verifyOp(op, symbols);
  });
  return failure(result.wasInterrupted());
}

} // namespace tensorspool::tf
