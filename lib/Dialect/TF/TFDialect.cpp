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
  allowUnknownTypes();
}

mlir::Type TFTypeDialect::parseType(mlir::DialectAsmParser& parser) const {
  llvm::StringRef keyword;
  mlir::Type type;
  if (generatedTypeParser(parser, &keyword, type).has_value())
    return type;
  return mlir::OpaqueType::get(parser.getBuilder().getStringAttr(getNamespace()), parser.getFullSymbolSpec());
}

void TFTypeDialect::printType(mlir::Type type, mlir::DialectAsmPrinter& printer) const {
  (void)generatedTypePrinter(type, printer);
}

mlir::Attribute TFTypeDialect::parseAttribute(mlir::DialectAsmParser& parser, mlir::Type type) const {
  llvm::StringRef keyword;
  mlir::Attribute attribute;
  if (generatedAttributeParser(parser, &keyword, type, attribute).has_value())
    return attribute;
  mlir::Builder& builder = parser.getBuilder();
  return mlir::OpaqueAttr::get(builder.getStringAttr(getNamespace()), parser.getFullSymbolSpec(),
                               builder.getNoneType());
}

void TFTypeDialect::printAttribute(mlir::Attribute attribute, mlir::DialectAsmPrinter& printer) const {
  (void)generatedAttributePrinter(attribute, printer);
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
