#include "Attributes.h"

#include "tensorspool/Dialect/TF/RuntimeValues.h"
#include "tensorspool/Dialect/TF/TFDialect.h"
#include "tensorspool/Proto/Tensors.h"

#include <llvm/ADT/SmallVectorExtras.h>
#include <mlir/IR/Builders.h>

#include <bit>

namespace tensorspool::importer {

using namespace mlir;
using namespace proto;
using runtime::require;

namespace {

constexpr int64_t kMaxTensorsPerArgument = 1 << 20;

struct Kind {
  StringRef name;
  uint32_t field, listField;
};
constexpr Kind kKinds[] = {{"string", AttrValue::s, ListValue::s},
                           {"int", AttrValue::i, ListValue::i},
                           {"float", AttrValue::f, ListValue::f},
                           {"bool", AttrValue::b, ListValue::b},
                           {"type", AttrValue::type, ListValue::type},
                           {"shape", AttrValue::shape, ListValue::shape},
                           {"tensor", AttrValue::tensor, ListValue::tensor},
                           {"func", AttrValue::func, ListValue::func}};

bool isNumber(uint32_t field) { return field >= AttrValue::i && field <= AttrValue::type; }

Attribute decodeNumber(Builder builder, uint32_t field, uint64_t bits) {
  switch (field) {
  case AttrValue::i:
    return builder.getI64IntegerAttr(static_cast<int64_t>(bits));
  case AttrValue::f:
    return builder.getF32FloatAttr(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  case AttrValue::b:
    return builder.getBoolAttr(bits != 0);
  default:
    // A few ops say "no type" with DT_INVALID.
    return TypeAttr::get(bits ? tf::elementType(builder.getContext(), decodeDType(static_cast<int64_t>(bits)))
                              : builder.getNoneType());
  }
}

Attribute decodeElements(MLIRContext* context, Message message) {
  DenseElementsAttr elements = tf::toAttribute(context, decodeTensorOrSplat(message));
  TensorType type =
      tf::tensorType(decodeShape(message.message(TensorProto::tensor_shape)), elements.getElementType());
  if (type == elements.getType())
    return elements;
  if (auto strings = dyn_cast<DenseStringElementsAttr>(elements))
    return DenseElementsAttr::get(type, strings.getRawStringData());
  return elements.resizeSplat(type);
}

Attribute decodeBytes(Builder builder, uint32_t field, std::string_view bytes) {
  MLIRContext* context = builder.getContext();
  switch (field) {
  case AttrValue::s:
    return builder.getStringAttr(bytes);
  case AttrValue::shape: {
    runtime::Shape shape = decodeShape(Message(bytes));
    auto dims = llvm::map_to_vector(shape, [](int64_t dim) { return dim < 0 ? ShapedType::kDynamic : dim; });
    return tf::ShapeAttr::get(context, dims, !shape.hasRank());
  }
  case AttrValue::tensor:
    return decodeElements(context, Message(bytes));
  default:
    return FlatSymbolRefAttr::get(context, Message(bytes).bytes(NameAttrList::name));
  }
}

Attribute decode(Builder builder, const OpSignature::Attribute& declared, Message value) {
  StringRef kindName = declared.kind;
  bool isList = kindName.consume_front("list(") && kindName.consume_back(")");
  const Kind* kind = llvm::find_if(kKinds, [&](const Kind& kind) { return kind.name == kindName; });
  uint32_t field = value.lastField();
  require(kind != std::end(kKinds) && (isList ? field <= AttrValue::list : field == kind->field),
          "The attribute '", std::string_view(declared.name), "' is not of type ",
          std::string_view(declared.kind));
  if (!isList)
    return isNumber(field) ? decodeNumber(builder, field, value.integer(field))
                           : decodeBytes(builder, field, value.bytes(field));

  Message list = value.message(AttrValue::list);
  SmallVector<Attribute> items;
  if (isNumber(kind->field)) {
    Encoding encoding = kind->field == AttrValue::f ? Encoding::Fixed32 : Encoding::Varint;
    for (uint64_t bits : list.numbers(kind->listField, encoding))
      items.push_back(decodeNumber(builder, kind->field, bits));
  } else {
    for (std::string_view bytes : list.strings(kind->listField))
      items.push_back(decodeBytes(builder, kind->field, bytes));
  }
  return builder.getArrayAttr(items);
}

} // namespace

NamedAttrList decodeAttributes(MLIRContext* context, Message node, const OpSignature& signature) {
  Builder builder(context);
  NamedAttrList attributes;
  llvm::SmallDenseMap<StringRef, Message, 8> given;
  for (const auto& [name, value] : node.entries(NodeDef::attr)) {
    given[name] = value;
    if (uint32_t field = name.starts_with("_Xla") ? value.lastField() : 0; field == AttrValue::s)
      attributes.set(name, decodeBytes(builder, field, value.bytes(field)));
    else if (isNumber(field))
      attributes.set(name, decodeNumber(builder, field, value.integer(field)));
  }
  for (const OpSignature::Attribute& declared : signature.attributes) {
    auto found = given.find(declared.name);
    require(!declared.name.empty() && (found != given.end() || declared.defaultValue), "The attribute '",
            std::string_view(declared.name), "' is missing");
    Message value = found != given.end() ? found->second : Message(*declared.defaultValue);
    attributes.set(declared.name, decode(builder, declared, value));
  }
  return attributes;
}

SmallVector<Type> argumentTypes(MLIRContext* context, const OpSignature::Argument& argument,
                                const NamedAttrList& attributes) {
  auto typeOf = [&](Attribute attribute) {
    auto type = dyn_cast_if_present<TypeAttr>(attribute);
    require(type && !isa<NoneType>(type.getValue()), "The attribute '",
            std::string_view(argument.typeAttribute), "' is not a dtype");
    return type.getValue();
  };
  Attribute types = argument.typeAttribute.empty()
                        ? TypeAttr::get(tf::elementType(context, decodeDType(argument.dataType)))
                        : attributes.get(argument.typeAttribute);
  if (auto list = dyn_cast_if_present<ArrayAttr>(types))
    return llvm::map_to_vector<6>(list, typeOf);
  if (argument.countAttribute.empty())
    return {typeOf(types)};
  auto count = dyn_cast_if_present<IntegerAttr>(attributes.get(argument.countAttribute));
  require(count && count.getValue().ule(kMaxTensorsPerArgument), "The attribute '",
          std::string_view(argument.countAttribute), "' must be from 0 to ", kMaxTensorsPerArgument);
  return SmallVector<Type>(count.getInt(), typeOf(types));
}

} // namespace tensorspool::importer
