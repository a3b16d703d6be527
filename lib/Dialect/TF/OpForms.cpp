#include "tensorspool/Dialect/TF/OpForms.h"

#include <llvm/ADT/StringMap.h>
#include <llvm/ADT/StringSwitch.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/Builders.h>

using namespace mlir;

namespace tensorspool::tf {
namespace {

constexpr int kAny = -1;

struct OpForm {
  int operands, results;
  StringRef properties; ///< Separated by spaces.
};

const OpForm* formOf(Operation* op) {
  static const llvm::StringMap<OpForm> forms = {
      {"Const", {0, 1, "value"}},
      {"Identity", {1, 1}},
      {"IdentityN", {kAny, kAny}},
      {"StopGradient", {1, 1}},
      {"AddN", {kAny, 1}},
      {"ZerosLike", {1, 1}},
      {"TensorScatterUpdate", {3, 1, "bad_indices_policy"}},
      {"While", {kAny, kAny, "body cond is_stateless parallel_iterations shape_invariant"}},
      {"If", {kAny, kAny, "else_branch is_stateless then_branch"}},
      {"Case", {kAny, kAny, "branches is_stateless"}},
      {"WhileRegion", {kAny, kAny, "is_stateless parallel_iterations shape_invariant"}},
      {"IfRegion", {1, kAny, "_else_func_name _then_func_name is_stateless"}},
      {"CaseRegion", {1, kAny, "is_stateless"}},
      {"PartitionedCall", {kAny, kAny, "config config_proto executor_type f"}},
      {"StatefulPartitionedCall", {kAny, kAny, "config config_proto executor_type f"}},
      {"LegacyCall", {kAny, kAny, "_disable_call_shape_inference f"}},
      {"TensorArrayV3",
       {1, 2,
        "clear_after_read dtype dynamic_size element_shape identical_element_shapes tensor_array_name"}},
      {"TensorArrayReadV3", {3, 1}},
      {"TensorArrayWriteV3", {4, 1}},
      {"TensorArrayGatherV3", {3, 1, "element_shape"}},
      {"TensorArrayScatterV3", {4, 1}},
      {"TensorArrayConcatV3", {2, 2, "element_shape_except0"}},
      {"TensorArraySplitV3", {4, 1}},
      {"TensorArraySizeV3", {2, 1}},
      {"TensorArrayGradV3", {2, 2, "source"}},
      {"TensorArrayGradWithShape", {3, 2, "source"}},
      {"TensorArrayCloseV3", {1, 0}},
      {"StackV2", {1, 1, "elem_type stack_name"}},
      {"StackPushV2", {2, 1, "swap_memory"}},
      {"StackPopV2", {1, 1}},
      {"StackCloseV2", {1, 0}},
      {"EmptyTensorList", {2, 1}},
      {"TensorListReserve", {2, 1}},
      {"TensorListFromTensor", {2, 1}},
      {"TensorListPushBack", {2, 1}},
      {"TensorListPopBack", {2, 2}},
      {"TensorListGetItem", {3, 1}},
      {"TensorListSetItem", {3, 1, "resize_if_index_out_of_bounds"}},
      {"TensorListLength", {1, 1}},
      {"TensorListElementShape", {1, 1}},
      {"TensorListResize", {2, 1}},
      {"TensorListStack", {2, 1, "num_elements"}},
      {"TensorListGather", {3, 1}},
      {"TensorListScatter", {3, 1}},
      {"TensorListScatterV2", {4, 1}},
      {"TensorListScatterIntoExistingList", {3, 1}},
      {"TensorListConcat", {1, 2}},
      {"TensorListConcatV2", {3, 2}},
      {"TensorListConcatLists", {2, 1}},
      {"TensorListSplit", {3, 1}},
  };
  auto found = forms.find(nameOf(op));
  return found == forms.end() ? nullptr : &found->second;
}

/// The attributes that name the callees; the one of a `Case` is an array.
SmallVector<StringRef, 2> calleeAttributes(Operation* op) {
  if (isa<func::CallOp>(op))
    return {"callee"};
  return llvm::StringSwitch<SmallVector<StringRef, 2>>(nameOf(op))
      .Cases({"While", "StatelessWhile"}, {"cond", "body"})
      .Cases({"If", "StatelessIf"}, {"then_branch", "else_branch"})
      .Cases({"Case", "StatelessCase"}, {"branches"})
      .Cases({"PartitionedCall", "StatefulPartitionedCall", "LegacyCall"}, {"f"})
      .Default({});
}

LogicalResult expectCount(Operation* op, StringRef what, size_t found, size_t expected) {
  if (found == expected)
    return success();
  return op->emitOpError() << "expects " << expected << " " << what << ", but there are " << found;
}

LogicalResult verifyCallees(Operation* op, const FunctionalOp& form, const SymbolTable& symbols) {
  if (form.callees.empty() || llvm::is_contained(form.callees, FlatSymbolRefAttr()))
    return op->emitOpError("needs a function in each of: ") << llvm::join(calleeAttributes(op), ", ");
  if (op->getNumOperands() < form.firstArgument())
    return op->emitOpError("needs an operand that picks the branch");
  if (form.kind == FunctionalOp::Kind::Loop &&
      failed(expectCount(op, "results", op->getNumResults(), op->getNumOperands())))
    return failure();
  for (auto [index, name] : llvm::enumerate(form.callees)) {
    auto callee = symbols.lookup<func::FuncOp>(name.getAttr());
    if (!callee)
      return op->emitOpError("refers to an undefined function: ") << name;
    std::string of = (" of @" + name.getValue()).str();
    if (failed(expectCount(op, "arguments" + of, callee.getNumArguments(),
                           op->getNumOperands() - form.firstArgument())) ||
        failed(expectCount(op, "results" + of, callee.getNumResults(),
                           form.givesResults(index) ? op->getNumResults() : 1)))
      return failure();
  }
  return success();
}

LogicalResult verifyRegions(Operation* op) {
  StringRef name = nameOf(op);
  bool loop = name == "WhileRegion";
  size_t regions = loop || name == "IfRegion" ? 2
                   : name == "CaseRegion"     ? std::max(op->getNumRegions(), 1U)
                                              : 0;
  if (failed(expectCount(op, "regions", op->getNumRegions(), regions)) ||
      (loop && failed(expectCount(op, "results", op->getNumResults(), op->getNumOperands()))))
    return failure();
  for (Region& region : op->getRegions()) {
    if (!region.hasOneBlock() || region.front().empty() || nameOf(&region.front().back()) != "Yield")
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

  const OpForm* form = formOf(op);
  std::optional<FunctionalOp> functional = asFunctional(op);
  if (nameOf(op).empty() || (!form && !functional))
    return success();
  if (!llvm::all_of(op->getOperandTypes(), llvm::IsaPred<TensorType>) ||
      !llvm::all_of(op->getResultTypes(), llvm::IsaPred<TensorType>))
    return op->emitOpError("takes and gives only tensors");
  if (failed(expectCount(op, "successors", op->getNumSuccessors(), 0)) || failed(verifyRegions(op)))
    return failure();
  if (functional)
    return verifyCallees(op, *functional, symbols);
  if ((form->operands != kAny && failed(expectCount(op, "operands", op->getNumOperands(), form->operands))) ||
      (form->results != kAny && failed(expectCount(op, "results", op->getNumResults(), form->results))))
    return failure();
  if (forwardsOperands(op))
    return expectCount(op, "results", op->getNumResults(), op->getNumOperands());
  if (nameOf(op) == "AddN" && op->getNumOperands() == 0)
    return op->emitOpError("needs at least one operand");
  if (nameOf(op) == "Const" && !op->getAttrOfType<ElementsAttr>("value"))
    return op->emitOpError("needs a tensor as its 'value'");
  return success();
}

} // namespace

StringRef nameOf(Operation* op) {
  StringRef name = op->getName().getStringRef();
  return name.consume_front("tf.") ? name : "";
}

bool forwardsOperands(Operation* op) {
  return llvm::is_contained({"Identity", "IdentityN", "StopGradient"}, nameOf(op));
}

std::optional<FunctionalOp> asFunctional(Operation* op) {
  SmallVector<StringRef, 2> names = calleeAttributes(op);
  if (names.empty())
    return std::nullopt;
  using enum FunctionalOp::Kind;
  FunctionalOp form{names[0] == "cond" ? Loop : names[0].contains("branch") ? Branch : Call};
  if (names[0] != "branches")
    for (StringRef name : names)
      form.callees.push_back(op->getAttrOfType<FlatSymbolRefAttr>(name));
  else if (auto branches = op->getAttrOfType<ArrayAttr>("branches"))
    for (Attribute branch : branches)
      form.callees.push_back(dyn_cast<FlatSymbolRefAttr>(branch));
  return form;
}

void setCallees(Operation* op, ArrayRef<FlatSymbolRefAttr> callees) {
  SmallVector<StringRef, 2> names = calleeAttributes(op);
  if (names[0] == "branches")
    return op->setAttr("branches", Builder(op).getArrayAttr(llvm::to_vector_of<Attribute>(callees)));
  for (auto [name, callee] : llvm::zip(names, callees))
    op->setAttr(name, callee);
}

bool isProperty(Operation* op, StringRef attribute) {
  const OpForm* form = formOf(op);
  return form && llvm::is_contained(llvm::split(form->properties, ' '), attribute);
}

LogicalResult verifyOpForms(ModuleOp module) {
  SymbolTable symbols(module);
  WalkResult result = module->walk<WalkOrder::PreOrder>([&](Operation* op) -> WalkResult {
    if (op != module && isa<ModuleOp>(op))
      return failed(verifyOpForms(cast<ModuleOp>(op))) ? WalkResult::interrupt() : WalkResult::skip();
    return verifyOp(op, symbols);
  });
  return failure(result.wasInterrupted());
}

} // namespace tensorspool::tf
