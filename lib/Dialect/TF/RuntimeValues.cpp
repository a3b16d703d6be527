#include "tensorspool/Dialect/TF/RuntimeValues.h"

#include "tensorspool/Dialect/Spool/SpoolDialect.h"
#include "tensorspool/Dialect/TF/TFDialect.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/TypeUtilities.h>

#include <cstring>

namespace tensorspool::tf {

using namespace mlir;
using runtime::DType;
using runtime::Shape;
using runtime::Tensor;

namespace {

Shape partialShape(ArrayRef<int64_t> dims) {
  Shape shape;
  for (int64_t dim : dims)
    shape.append(ShapedType::isDynamic(dim) ? -1 : dim);
  return shape;
}

runtime::Attribute convert(Attribute attribute) {
  return TypeSwitch<Attribute, runtime::Attribute>(attribute)
      .Case([](BoolAttr flag) { return runtime::Attribute{flag.getValue()}; })
      .Case([](IntegerAttr number) { return runtime::Attribute{number.getValue().getSExtValue()}; })
      .Case(
          [](FloatAttr number) { return runtime::Attribute{static_cast<float>(number.getValueAsDouble())}; })
      .Case([](StringAttr text) { return runtime::Attribute{text.str()}; })
      .Case([](TypeAttr type) { return runtime::Attribute{dtypeOf(type.getValue())}; })
      .Case([](ShapeAttr shape) {
        return runtime::Attribute{shape.getUnranked() ? Shape::unranked() : partialShape(shape.getDims())};
      })
      .Case([](DenseElementsAttr elements) { return runtime::Attribute{toTensor(elements)}; })
      .Case([](FlatSymbolRefAttr name) {
        return runtime::Attribute{runtime::FunctionName{name.getValue().str()}};
      })
      .Case([](ArrayAttr items) {
        runtime::Attribute::List list;
        for (Attribute item : items)
          list.push_back(convert(item));
        return runtime::Attribute{std::move(list)};
      })
      .Default([](Attribute) { return runtime::Attribute{true}; });
}

} // namespace

DType dtypeOf(Type type) {
  using enum DType;
  auto integer = [](IntegerType type) {
    for (DType dtype : {Int32, Int64, Int8, Int16, UInt8, UInt16, UInt32, UInt64})
      if (8 * runtime::sizeOf(dtype) == type.getWidth() && runtime::isUnsigned(dtype) == type.isUnsigned())
        return dtype;
    return type.getWidth() == 1 ? Bool : Invalid;
  };
  return TypeSwitch<Type, DType>(getElementTypeOrSelf(type))
      .Case<IntegerType>(integer)
      .Case([](Float32Type) { return Float32; })
      .Case([](Float64Type) { return Float64; })
      .Case([](Float16Type) { return Float16; })
      .Case([](BFloat16Type) { return BFloat16; })
      .Case([](ComplexType type) {
        return type.getElementType().isF32()   ? Complex64
               : type.getElementType().isF64() ? Complex128
                                               : Invalid;
      })
      .Case([](StringType) { return String; })
      .Case([](ResourceType) { return Resource; })
      .Case<VariantType, spool::ListType>([](Type) { return Variant; })
      .Default(Invalid);
}

bool sameDTypes(TypeRange a, TypeRange b) {
  return llvm::equal(llvm::map_range(a, dtypeOf), llvm::map_range(b, dtypeOf));
}

Type elementType(MLIRContext* context, DType dtype) {
  using enum DType;
  if (runtime::isInteger(dtype))
    return IntegerType::get(context, 8 * runtime::sizeOf(dtype),
                            runtime::isUnsigned(dtype) ? IntegerType::Unsigned : IntegerType::Signless);
  switch (dtype) {
  case Bool:
    return IntegerType::get(context, 1);
  case Float16:
    return Float16Type::get(context);
  case BFloat16:
    return BFloat16Type::get(context);
  case Float32:
    return Float32Type::get(context);
  case Float64:
    return Float64Type::get(context);
  case Complex64:
    return ComplexType::get(Float32Type::get(context));
  case Complex128:
    return ComplexType::get(Float64Type::get(context));
  case String:
    return StringType::get(context);
  case Resource:
    return ResourceType::get(context, {});
  case Variant:
    return VariantType::get(context, {});
  default:
    return {};
  }
}

TensorType heldType(Type type) {
  return TypeSwitch<Type, TensorType>(getElementTypeOrSelf(type))
      .Case([](spool::ListType list) { return list.getItem(); })
      .Case<VariantType, ResourceType>([](auto handle) {
        return handle.getSubtypes().size() == 1 ? handle.getSubtypes()[0] : TensorType();
      })
      .Default(TensorType());
}

Shape shapeOf(TensorType type) { return type.hasRank() ? partialShape(type.getShape()) : Shape::unranked(); }

TensorType tensorType(const Shape& shape, Type element) {
  if (!shape.hasRank())
    return UnrankedTensorType::get(element);
  SmallVector<int64_t> dims;
  for (int64_t dim : shape)
    dims.push_back(dim < 0 ? ShapedType::kDynamic : dim);
  return RankedTensorType::get(dims, element);
}

Tensor toTensor(DenseElementsAttr attribute) {
  Tensor tensor(dtypeOf(attribute.getType()), shapeOf(cast<TensorType>(attribute.getType())));
  if (tensor.dtype() == DType::String) {
    for (auto [index, text] : llvm::enumerate(attribute.getValues<StringRef>()))
      tensor.setObject(index, runtime::make<runtime::String>(text.str()));
  } else if (tensor.dtype() == DType::Bool) {
    llvm::copy(attribute.getValues<bool>(), tensor.data<bool>());
  } else if (ArrayRef<char> raw = attribute.getRawData(); !raw.empty()) {
    // A splat stores one element.
    for (int64_t offset = 0; offset < tensor.bytes(); offset += raw.size())
      std::memcpy(tensor.data() + offset, raw.data(), raw.size());
  }
  return tensor;
}

DenseElementsAttr toAttribute(MLIRContext* context, const Tensor& tensor) {
  TensorType type = tensorType(tensor.shape(), elementType(context, tensor.dtype()));
  if (tensor.dtype() == DType::String) {
    SmallVector<StringRef> texts;
    for (int64_t index = 0; index < tensor.size(); ++index) {
      auto* text = tensor.object<runtime::String>(index);
      texts.push_back(text ? StringRef(text->text) : "");
    }
    return DenseElementsAttr::get(type, texts);
  }
  if (runtime::holdsObjects(tensor.dtype()))
    return {};
  if (tensor.dtype() == DType::Bool)
    return DenseElementsAttr::get(type, ArrayRef(tensor.data<bool>(), tensor.size()));
  return DenseElementsAttr::getFromRawBuffer(type, ArrayRef(tensor.data<char>(), tensor.bytes()));
}

Location locationOf(MLIRContext* context, const runtime::Origin& origin) {
  auto named = [&](const std::string& name, Location inner) {
    return NameLoc::get(StringAttr::get(context, name), inner);
  };
  return named(origin.op, named(origin.node, named(origin.function, UnknownLoc::get(context))));
}

runtime::Origin originOf(Location location) {
  runtime::Origin origin;
  auto name = location->findInstanceOf<NameLoc>();
  for (std::string* part : {&origin.op, &origin.node, &origin.function}) {
    if (!name)
      break;
    *part = name.getName().str();
    name = dyn_cast<NameLoc>(name.getChildLoc());
  }
  return origin;
}

runtime::Site siteOf(Operation* op) {
  runtime::Site site{.origin = originOf(op->getLoc())};
  site.origin.op = tfName(op).str();
  for (NamedAttribute attribute : op->getAttrs())
    if (isa<UnitAttr>(attribute.getValue()))
      site.attributes.set(attribute.getName().str(), {true});
    else if (!attribute.getName().strref().starts_with("_"))
      site.attributes.set(attribute.getName().str(), convert(attribute.getValue()));
  for (Type type : op->getResultTypes())
    site.resultTypes.push_back(dtypeOf(type));
  return site;
}

} // namespace tensorspool::tf
