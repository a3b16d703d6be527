#include "Variants.h"

#include "Tokens.h"
#include "tensorspool/Proto/Tensors.h"
#include "tensorspool/TensorFlow/Values.h"
#include "tensorspool/runtime/Tapes.h"
#include "tensorspool/runtime/Variants.h"

#include <protozero/buffer_string.hpp>
#include <protozero/pbf_writer.hpp>

namespace tensorspool::interop {

using namespace runtime;
using proto::Message;
using protozero::pbf_writer;
namespace TensorProto = proto::TensorProto;
namespace VariantData = proto::VariantTensorDataProto;

namespace {

constexpr std::string_view kListType = "tensorflow::TensorList";
constexpr std::string_view kOptionalType = "tensorflow::data::Optional";
constexpr std::string_view kRaggedType = "RaggedTensorVariant";
constexpr std::string_view kSparsePartType = "tensorflow::Tensor";

/// An element that only TensorFlow understands, such as a sparse matrix.
struct EncodedVariant final : HostObject {
  explicit EncodedVariant(std::string_view bytes) : bytes(bytes) {}
  const std::string bytes;
};

std::string_view firstString(const TF_Tensor* strings) {
  const auto* string = static_cast<const TF_TString*>(TF_TensorData(strings));
  return {TF_StringGetDataPointer(string), TF_StringGetSize(string)};
}

uint64_t takeVarint(std::string_view& bytes) {
  const char* position = bytes.data();
  uint64_t value = protozero::decode_varint(&position, bytes.data() + bytes.size());
  bytes.remove_prefix(position - bytes.data());
  return value;
}

/// The VariantTensorDataProto of each element. In one block of bytes, all the lengths come first.
std::vector<Message> elementsOf(Message tensor, int64_t count) {
  std::string_view content = tensor.bytes(TensorProto::tensor_content);
  if (content.empty())
    return tensor.messages(TensorProto::variant_val);
  std::vector<uint64_t> lengths(count);
  std::ranges::generate(lengths, [&] { return takeVarint(content); });
  std::vector<Message> elements;
  for (uint64_t length : lengths) {
    elements.emplace_back(content.substr(0, length));
    content = content.substr(length);
  }
  return elements;
}

Ref<Object> decodeVariant(Message variant);

Tensor decodeTensor(Message tensor) {
  if (proto::decodeDType(tensor.integer(TensorProto::dtype)) != DType::Variant)
    return proto::decodeTensorOrSplat(tensor); // TensorFlow lists every value here.
  Tensor variants(DType::Variant, proto::decodeShape(tensor.message(TensorProto::tensor_shape)));
  std::vector<Message> elements = elementsOf(tensor, variants.size());
  for (int64_t index = 0; index < variants.size(); ++index)
    variants.setObject(index, decodeVariant(elements.at(index)));
  return variants;
}

/// A list's metadata is the count and the indices of its unset slots, its dtype, its limit and its shape.
Ref<Object> decodeList(Message variant) {
  std::string_view metadata = variant.bytes(VariantData::metadata);
  std::vector<int64_t> unset(takeVarint(metadata));
  std::ranges::generate(unset, [&] { return takeVarint(metadata); });
  DType dtype = proto::decodeDType(takeVarint(metadata));
  auto maxLength = static_cast<int64_t>(takeVarint(metadata));
  std::vector<Message> items = variant.messages(VariantData::tensors);
  Ref<List> list =
      make<List>(dtype, proto::decodeShape(Message(metadata)), items.size() + unset.size(), maxLength);
  auto item = items.begin();
  for (int64_t index = 0; index < list->length(); ++index) {
    if (std::ranges::binary_search(unset, index))
      continue;
    // A scatter past the end leaves float32 tensors in the gap, whatever the list's dtype.
    if (Tensor value = decodeTensor(*item++); value.dtype() == dtype)
      list->set(index, value);
  }
  return list;
}

std::vector<Tensor> decodeTensors(Message variant) {
  std::vector<Tensor> tensors;
  for (Message tensor : variant.messages(VariantData::tensors))
    tensors.push_back(decodeTensor(tensor));
  return tensors;
}

Ref<Object> decodeOptional(Message variant) {
  std::vector<Tensor> values = decodeTensors(variant);
  if (values.size() == 1 && isTicket(values[0]))
    return Ref<Object>::share(redeem(values[0]).object());
  Ref<Optional> optional = make<Optional>();
  if (variant.bytes(VariantData::metadata) == "\1")
    optional->values = std::move(values);
  return optional;
}

Ref<Object> decodeRagged(Message variant) {
  Ref<Ragged> ragged = make<Ragged>();
  ragged->splits = decodeTensors(variant);
  require(!ragged->splits.empty(), "A ragged variant has no values");
  ragged->values = std::move(ragged->splits.back());
  ragged->splits.pop_back();
  return ragged;
}

Ref<Object> decodeVariant(Message variant) {
  std::string_view type = variant.bytes(VariantData::type_name);
  if (type.empty())
    return {};
  if (type == kListType)
    return decodeList(variant);
  if (type == kOptionalType)
    return decodeOptional(variant);
  if (type == kRaggedType)
    return decodeRagged(variant);
  if (type == kSparsePartType)
    return make<SparsePart>(decodeTensor(variant.message(VariantData::tensors)));
  return make<EncodedVariant>(variant.serialized());
}

std::string encodeShape(const Shape& shape) {
  std::string bytes;
  pbf_writer writer(bytes);
  if (!shape.hasRank())
    writer.add_bool(proto::TensorShapeProto::unknown_rank, true);
  for (int64_t dim : shape)
    pbf_writer(writer, proto::TensorShapeProto::dim).add_int64(proto::Dim::size, dim);
  return bytes;
}

std::string encodeVariant(const Object* object);

std::string encodeTensor(const Tensor& tensor) {
  if (tensor.dtype() == DType::Resource)
    fail(Code::Unimplemented, "A list of resource handles cannot be passed to TensorFlow");
  std::string bytes;
  pbf_writer writer(bytes);
  writer.add_int32(TensorProto::dtype, static_cast<int>(tensor.dtype()));
  writer.add_message(TensorProto::tensor_shape, encodeShape(tensor.shape()));
  if (!holdsObjects(tensor.dtype())) {
    writer.add_bytes(TensorProto::tensor_content, tensor.data<char>(), tensor.bytes());
    return bytes;
  }
  for (const Object* element : tensor.elements<Object*>())
    if (tensor.dtype() == DType::Variant)
      writer.add_message(TensorProto::variant_val, encodeVariant(element));
    else
      writer.add_bytes(TensorProto::string_val, element ? static_cast<const String*>(element)->text : "");
  return bytes;
}

void encodeList(const List& list, pbf_writer& writer) {
  std::vector<uint64_t> numbers = {0};
  for (int64_t index = 0; index < list.length(); ++index)
    if (list.isSet(index))
      writer.add_message(VariantData::tensors, encodeTensor(list.get(index)));
    else
      numbers.push_back(index);
  numbers[0] = numbers.size() - 1;
  numbers.insert(numbers.end(),
                 {static_cast<uint64_t>(list.dtype()), static_cast<uint64_t>(list.maxLength())});
  std::string metadata;
  for (uint64_t number : numbers)
    protozero::add_varint_to_buffer(&metadata, number);
  writer.add_bytes(VariantData::metadata, metadata + encodeShape(list.declaredShape()));
  writer.add_string(VariantData::type_name, std::string(kListType));
}

void encodeOptional(const Optional& optional, pbf_writer& writer) {
  writer.add_string(VariantData::type_name, std::string(kOptionalType));
  writer.add_bytes(VariantData::metadata, std::string(1, optional.values.has_value()));
  if (optional.values)
    for (const Tensor& value : *optional.values)
      writer.add_message(VariantData::tensors, encodeTensor(value));
}

void encodeRagged(const Ragged& ragged, pbf_writer& writer) {
  writer.add_string(VariantData::type_name, std::string(kRaggedType));
  for (const Tensor& splits : ragged.splits)
    writer.add_message(VariantData::tensors, encodeTensor(splits));
  writer.add_message(VariantData::tensors, encodeTensor(ragged.values));
}

void encodeSparsePart(const SparsePart& part, pbf_writer& writer) {
  writer.add_string(VariantData::type_name, std::string(kSparsePartType));
  writer.add_message(VariantData::tensors, encodeTensor(part.value));
}

Owned<TF_Tensor> serialize(TF_Tensor* tensor) {
  return EagerOp("SerializeTensor").onCpu().input(tensor).result();
}

std::string encodeVariant(const Object* object) {
  if (const auto* encoded = dynamic_cast<const EncodedVariant*>(object))
    return encoded->bytes;
  if (const auto* held = dynamic_cast<const HeldTensor*>(object))
    return std::string(
        elementsOf(Message(firstString(serialize(held->tensor.get()).get())), 1).at(0).serialized());
  std::string bytes;
  pbf_writer writer(bytes);
  if (const List* list = asList(object))
    encodeList(*list, writer);
  else if (const auto* optional = dynamic_cast<const Optional*>(object))
    encodeOptional(*optional, writer);
  else if (const auto* ragged = dynamic_cast<const Ragged*>(object))
    encodeRagged(*ragged, writer);
  else if (const auto* part = dynamic_cast<const SparsePart*>(object))
    encodeSparsePart(*part, writer);
  else if (object)
    fail(Code::Internal, "A variant that compiled code made cannot be passed to TensorFlow");
  return bytes;
}

/// Asks first, since a dataset cannot be serialized.
bool isKnownKind(TF_Tensor* scalar) {
  Owned<TF_Tensor> description = EagerOp("AsString").onCpu().input(scalar).result();
  std::string_view text = firstString(description.get());
  text.remove_prefix(text.find(' ') + 1); // "Variant<type: "
  text = text.substr(0, text.find(' '));
  return text == kListType || text == kOptionalType || text == kRaggedType || text == kSparsePartType;
}

bool isPlainRows(const List& list) {
  if (!list.isDense() || list.maxLength() >= 0 || list.declaredShape().rank() < 0)
    return false;
  for (int64_t index = 0; index < list.length(); ++index)
    if (!list.isSet(index))
      return false;
  return compatible(list.declaredShape(), list.denseShape());
}

} // namespace

Tensor importVariants(Owned<TF_Tensor> tensor) {
  if (TF_NumDims(tensor.get()) == 0 && !isKnownKind(tensor.get()))
    return Tensor::ofObject(DType::Variant, make<HeldTensor>(std::move(tensor)));
  return decodeTensor(Message(firstString(serialize(tensor.get()).get())));
}

Owned<TF_Tensor> exportVariants(const Tensor& tensor) {
  if (const List* list = tensor.rank() == 0 ? tensor.object<List>() : nullptr; list && isPlainRows(*list)) {
    const Shape& declared = list->declaredShape();
    return EagerOp("TensorListFromTensor")
        .onCpu()
        .input(toTensorFlow(list->denseRows()))
        .input(toTensorFlow(Tensor::ofIntegers(DType::Int64, {declared.rank()}, declared.dims())))
        .result();
  }
  Tensor bytes = Tensor::ofObject(DType::String, make<String>(encodeTensor(tensor)));
  return EagerOp("ParseTensor").onCpu().input(toTensorFlow(bytes)).type("out_type", DType::Variant).result();
}

} // namespace tensorspool::interop
