#include "tensorspool/Import/VerifySignatures.h"

#include "Library.h"
#include "tensorspool/Dialect/TF/OpForms.h"

#include <mlir/IR/TypeUtilities.h>

namespace tensorspool {

using namespace mlir;
using importer::OpSignature;

namespace {

LogicalResult verifyCount(Operation* op, StringRef what, size_t found, const OpSignature& signature,
                          ArrayRef<OpSignature::Argument> arguments) {
  size_t singles = llvm::count_if(arguments, [&](const OpSignature::Argument& argument) {
    return argument.countAttribute.empty() &&
           llvm::none_of(signature.attributes, [&](const OpSignature::Attribute& attribute) {
             return attribute.name == argument.typeAttribute && attribute.kind == "list(type)";
           });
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
