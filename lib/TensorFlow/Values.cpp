#include "tensorspool/TensorFlow/Values.h"

#include "Tokens.h"
#include "Variants.h"
#include "tensorspool/Proto/Tensors.h"

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/xxhash.h>
#include <protozero/pbf_reader.hpp>

namespace tensorspool::interop {

using namespace runtime;

namespace {

/// TensorFlow never writes to the memory, and keeps `owner` until it is done with it.
Owned<TF_Tensor> lend(DType dtype, const Shape& shape, void* data, size_t bytes, Ref<Object> owner) {
  auto release = [](void*, size_t, void* owner) { static_cast<Object*>(owner)->release(); };
  return Owned<TF_Tensor>(
      TF_NewTensor(dtype, shape.begin(), shape.rank(), data, bytes, release, owner.leak()));
}

struct ExportedStrings final : Object {
  explicit ExportedStrings(int64_t count) : memory(DType::UInt8, count * sizeof(TF_TString)) {
    for (TF_TString& string : strings())
      TF_StringInit(&string);
  }
  ~ExportedStrings() override {
    for (TF_TString& string : strings())
      TF_StringDealloc(&string);
  }
  std::span<TF_TString> strings() const {
    return {reinterpret_cast<TF_TString*>(memory.data()), memory.capacity() / sizeof(TF_TString)};
  }
  Buffer memory;
};

Owned<TF_Tensor> exportStrings(const Tensor& tensor) {
  Ref<ExportedStrings> owner = make<ExportedStrings>(tensor.size());
  std::span<TF_TString> strings = owner->strings();
  for (int64_t index = 0; index < std::ssize(strings); ++index)
    if (const auto* string = tensor.object<String>(index))
      TF_StringCopy(&strings[index], string->text.data(), string->text.size());
  return lend(DType::String, tensor.shape(), strings.data(), strings.size_bytes(), std::move(owner));
}

const HeldTensor* heldIn(const Tensor& tensor) {
  return holdsObjects(tensor.dtype()) && tensor.rank() == 0 ? tensor.object<HeldTensor>() : nullptr;
}

} // namespace

Shape shapeOf(const TF_Tensor* tensor) {
  Shape shape;
  for (int axis = 0, rank = TF_NumDims(tensor); axis < rank; ++axis)
    shape.append(TF_Dim(tensor, axis));
  return shape;
}

uint64_t identityOf(const TF_Tensor* resource) {
  if (TF_NumDims(resource) != 0)
    fail(Code::Unimplemented, "A tensor of several resource handles is not supported");
  if (!serializeResourceHandle)
    lacks("use variables");
  std::string bytes = serializeResourceHandle(TF_TensorData(resource));
  // Its device, container and name come first. What follows may differ between handles of one resource.
  protozero::pbf_reader fields(bytes);
  size_t end = 0;
  while (fields.next() && fields.tag() <= proto::ResourceHandleProto::name) {
    fields.skip();
    end = bytes.size() - fields.length();
  }
  return llvm::xxh3_64bits(llvm::StringRef(bytes).take_front(end));
}

Tensor importStrings(const TF_Tensor* tensor) {
  Tensor strings(DType::String, shapeOf(tensor));
  const auto* from = static_cast<const TF_TString*>(TF_TensorData(tensor));
  for (int64_t index = 0, end = strings.size(); index < end; ++index)
    strings.setObject(index, make<String>(std::string(TF_StringGetDataPointer(from + index),
                                                      TF_StringGetSize(from + index))));
  return strings;
}

Tensor fromTensorFlow(Owned<TF_Tensor> tensor) {
  DType dtype = proto::decodeDType(static_cast<int>(TF_TensorType(tensor.get())));
  if (dtype == DType::String)
    return importStrings(tensor.get());
  if (dtype == DType::Variant)
    return importVariants(std::move(tensor));
  Shape shape = shapeOf(tensor.get());
  if (dtype == DType::Resource) {
    if (shape.rank() != 0)
      fail(Code::Unimplemented, "A tensor of several resource handles is not supported");
    return Tensor::ofObject(dtype, make<HeldTensor>(std::move(tensor)));
  }
  if (shape.size() == 0) // TensorFlow gives these no address.
    return Tensor(dtype, shape);
  void* data = TF_TensorData(tensor.get());
  return Tensor(dtype, shape, make<HeldTensor>(std::move(tensor)), data);
}

Exported toTensorFlow(const Tensor& tensor) {
  if (const HeldTensor* held = heldIn(tensor))
    return Exported(*held);
  switch (tensor.dtype()) {
  case DType::String:
    return Exported(exportStrings(tensor));
  case DType::Variant:
    return Exported(exportVariants(tensor));
  case DType::Resource:
    fail(Code::Unimplemented, "The handle of an array or stack that compiled code made cannot be passed to "
                              "TensorFlow. Use the handle inside the one function only.");
  default:
    Tensor kept = tensor.view(tensor.shape()); // A borrowed tensor gets an owner.
    return Exported(
        lend(kept.dtype(), kept.shape(), kept.data(), kept.bytes(), Ref<Object>::share(kept.owner())));
  }
}

Exported toTensorFlowOrToken(const Tensor& tensor) {
  if (tensor.dtype() != DType::Variant || tensor.rank() != 0 || heldIn(tensor))
    return toTensorFlow(tensor);
  return Exported(newToken(tensor));
}

} // namespace tensorspool::interop
