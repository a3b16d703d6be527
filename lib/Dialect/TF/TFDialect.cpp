#include "tensorspool/Dialect/TF/TFDialect.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/DialectImplementation.h>

#include "tensorspool/Dialect/TF/TFDialect.cpp.inc"
#include "tensorspool/Dialect/TF/TFTypeDialect.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "tensorspool/Dialect/TF/TFTypes.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "tensorspool/Dialect/TF/TFAttributes.cpp.inc"

namespace tensorspool::tf {

void TFDialect::initialize() { allowUnknownOperations(); }

void TFTypeDialect::initialize() {
  addTypes<ResourceType, VariantType, StringType>();
  addAttributes<ShapeAttr>();
}

mlir::Attribute ShapeAttr::parse(mlir::AsmParser& parser, mlir::Type) {
  llvm::SmallVector<int64_t> dims;
  if (parser.parseLess())
    return {};
  bool unranked = succeeded(parser.parseOptionalStar());
  if (!unranked && succeeded(parser.parseOptionalGreater()))
    return get(parser.getContext(), dims, false);
  if ((!unranked && parser.parseDimensionList(dims, /*allowDynamic=*/true, /*withTrailingX=*/false)) ||
      parser.parseGreater())
    return {};
  return get(parser.getContext(), dims, unranked);
}

void ShapeAttr::print(mlir::AsmPrinter& printer) const {
  printer << (getUnranked() ? "<*" : "<");
  printer.printDimensionList(getDims());
  printer << ">";
}

} // namespace tensorspool::tf
