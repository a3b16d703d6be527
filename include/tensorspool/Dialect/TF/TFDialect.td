include "mlir/IR/AttrTypeBase.td"

def TF_Dialect : Dialect {
  let name = "tf";
  let cppNamespace = "::tensorspool::tf";
  let summary = "TensorFlow's ops, under their own names and with their own attributes";
  let description = [{
    The dialect is open: any `"tf.Name"` is an op, in generic form. What passes know of an op is its row in
    lib/Dialect/TF/Ops.def.
  }];
  let dependentDialects = ["TFTypeDialect"];
}

def TFType_Dialect : Dialect {
  let name = "tf_type";
  let cppNamespace = "::tensorspool::tf";
  let summary = "TensorFlow's element types and attributes";
  let description = [{
    Any that are not defined here, such as `!tf_type.qint8`, are kept as opaque text.
  }];
  let extraClassDeclaration = [{
    mlir::Type parseType(mlir::DialectAsmParser& parser) const override;
    void printType(mlir::Type type, mlir::DialectAsmPrinter& printer) const override;
    mlir::Attribute parseAttribute(mlir::DialectAsmParser& parser, mlir::Type type) const override;
    void printAttribute(mlir::Attribute attribute, mlir::DialectAsmPrinter& printer) const override;
  }];
}

class TF_HandleType<string name, string keyword> : TypeDef<TFType_Dialect, name> {
  let mnemonic = keyword;
  let parameters = (ins OptionalArrayRefParameter<"::mlir::TensorType">:$subtypes);
  let assemblyFormat = "(`<` $subtypes^ `>`)?";
}

def TF_ResourceType : TF_HandleType<"Resource", "resource"> {
  let summary = "A handle to mutable state. A variable's has the type of its value as the one subtype.";
}

def TF_VariantType : TF_HandleType<"Variant", "variant"> {
  let summary = "An opaque value, such as a list";
}

def TF_StringType : TypeDef<TFType_Dialect, "String"> {
  let mnemonic = "string";
}

def TF_ShapeAttr : AttrDef<TFType_Dialect, "Shape"> {
  let summary = "A partial shape: `#tf_type.shape<2x?>`, `#tf_type.shape<>` or `#tf_type.shape<*>`";
  let mnemonic = "shape";
  let parameters = (ins ArrayRefParameter<"int64_t", "unknown ones are ShapedType::kDynamic">:$dims, "bool":$unranked);
  let hasCustomAssemblyFormat = 1;
}
