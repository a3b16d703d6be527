#include "tensorspool/Import/Signatures.h"

#include "Attributes.h"
#include "tensorspool/Dialect/TF/RuntimeValues.h"
#include "tensorspool/Dialect/TF/TFDialect.h"

#include <mlir/IR/Builders.h>
#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace tensorspool {
namespace {

using importer::OpSignature;

/// Sets the attributes that the arguments name, and gives how many tensors each stands for.
SmallVector<size_t> derive(Operation* op, const OpSignature& signature,
                           ArrayRef<OpSignature::Argument> arguments, TypeRange types) {
  Builder builder(op);
  auto plain = [&](Type type) { return tf::elementType(op->getContext(), tf::dtypeOf(type)); };
  // Where no attribute says otherwise, a run of tensors takes all that the other arguments leave.
  size_t run = types.size() + 1 - arguments.size();
  SmallVector<size_t> lengths;
  for (const OpSignature::Argument& argument : arguments) {
    bool isList = signature.takesList(argument);
    auto given = isList ? op->getAttrOfType<ArrayAttr>(argument.typeAttribute) : nullptr;
    auto count = op->getAttrOfType<IntegerAttr>(argument.countAttribute);
    size_t length = given                                        ? given.size()
                    : count                                      ? count.getInt()
                    : isList || !argument.countAttribute.empty() ? run
                                                                 : 1;
    TypeRange own = types.take_front(length);
    types = types.drop_front(lengths.emplace_back(own.size()));
    if (llvm::any_of(own, [](Type type) { return tf::dtypeOf(type) == runtime::DType::Invalid; }))
      continue;
    if (!argument.countAttribute.empty())
      op->setAttr(argument.countAttribute, builder.getI64IntegerAttr(own.size()));
    if (isList)
      op->setAttr(argument.typeAttribute, builder.getTypeArrayAttr(llvm::map_to_vector(own, plain)));
    else if (!own.empty() && !argument.typeAttribute.empty())
      op->setAttr(argument.typeAttribute, TypeAttr::get(plain(own[0])));
  }
  return lengths;
}

LogicalResult verifyCount(Operation* op, StringRef what, size_t found, const OpSignature& signature,
                          ArrayRef<OpSignature::Argument> arguments) {
  size_t singles = llvm::count_if(arguments, [&](const OpSignature::Argument& argument) {
    return argument.countAttribute.empty() && !signature.takesList(argument);
  });
  bool hasRuns = singles < arguments.size();
  if (found == singles || (hasRuns && found > singles))
    return success();
  return op->emitOpError() << "expects " << (hasRuns ? "at least " : "") << singles << " " << what
                           << ", but there are " << found;
}

LogicalResult verifyConstant(Operation* op) {
  auto value = op->getAttrOfType<DenseElementsAttr>("value");
  Type type = op->getResult(0).getType();
  if (!value || !isa<TensorType>(value.getType()))
    return op->emitOpError("needs a dense tensor as its 'value'");
  if (value.getElementType() != getElementTypeOrSelf(type) ||
      failed(verifyCompatibleShape(value.getType(), type)))
    return op->emitOpError("has a value of type ") << value.getType() << ", but gives " << type;
  return success();
}

} // namespace

std::optional<std::vector<std::string>> completeAttributes(Operation* op) {
  thread_local importer::Library library({}, {});
  const OpSignature* signature = tfName(op).empty() ? nullptr : library.signature(tfName(op));
  if (!signature)
    return std::nullopt;
  derive(op, *signature, signature->inputs, op->getOperandTypes());
  SmallVector<size_t> lengths = derive(op, *signature, signature->outputs, op->getResultTypes());

  OpSignature missing;
  llvm::copy_if(signature->attributes, std::back_inserter(missing.attributes),
                [&](const OpSignature::Attribute& attribute) {
                  return attribute.defaultValue && !op->hasAttr(attribute.name);
                });
  for (NamedAttribute attribute : importer::decodeAttributes(op->getContext(), {}, missing))
    op->setAttr(attribute.getName(), attribute.getValue());
  if (signature->stateful)
    op->setAttr(tf::kStateful, UnitAttr::get(op->getContext()));

  std::vector<std::string> names;
  for (auto [output, length] : llvm::zip(signature->outputs, lengths))
    for (size_t index = 0; index < length; ++index)
      names.push_back((output.name + ":" + Twine(index)).str());
  return names;
}

LogicalResult verifySignatures(ModuleOp module) {
  importer::Library library({}, {});
  WalkResult result = module.walk([&](Operation* op) -> WalkResult {
    StringRef name = tfName(op);
    const OpSignature* signature = library.signature(name);
    if (!signature)
      return success();
    if (failed(verifyCount(op, "operands", op->getNumOperands(), *signature, signature->inputs)) ||
        failed(verifyCount(op, "results", op->getNumResults(), *signature, signature->outputs)))
      return failure();
    return name == "Const" ? verifyConstant(op) : success();
  });
  return failure(result.wasInterrupted());
}

} // namespace tensorspool
