// One description of the layout, `transfer`, serves both directions.
#include "tensorspool/runtime/Serialize.h"

#include <cstring>

namespace tensorspool::runtime {
namespace {

constexpr uint64_t kVersion = 1;
constexpr int kMaxListNesting = 8;

class Stream {
public:
  Stream() = default;
  explicit Stream(std::string_view bytes) : isReading(true), unread(bytes) {}

  void check(bool condition) const {
    if (!condition)
      fail(Code::DataLoss, "The compiled program is corrupt, or comes from another version");
  }
  /// Checks, before anything is allocated for them, that this many items can follow.
  void expect(int64_t count, int64_t itemBytes = 1) const {
    check(!isReading || (count >= 0 && count <= std::ssize(unread) / itemBytes));
  }
  void raw(void* data, int64_t bytes) {
    if (bytes == 0)
      return;
    if (!isReading) {
      written.append(static_cast<char*>(data), bytes);
      return;
    }
    expect(bytes);
    std::memcpy(data, unread.data(), bytes);
    unread.remove_prefix(bytes);
  }

  const bool isReading = false;
  std::string written;
  std::string_view unread;
  int nesting = 0;
};

template <class T>
  requires std::is_arithmetic_v<T>
void transfer(Stream& stream, T& number) {
  stream.raw(&number, sizeof number);
}

/// Writing never changes what it is given, which other threads may be using.
template <class T>
T transferred(Stream& stream, T value) {
  transfer(stream, value);
  return value;
}

void transfer(Stream& stream, bool& flag) {
  if (bool value = transferred<uint8_t>(stream, flag); stream.isReading)
    flag = value;
}

void transfer(Stream& stream, DType& dtype) {
  stream.raw(&dtype, sizeof dtype);
  stream.check(dtype == DType::Invalid || sizeOf(dtype) > 0);
}

void transfer(Stream& stream, std::string& text) {
  int64_t length = transferred(stream, std::ssize(text));
  stream.expect(length);
  if (stream.isReading)
    text.resize(length);
  stream.raw(text.data(), length);
}

void transfer(Stream& stream, Shape& shape) {
  int rank = transferred(stream, shape.rank());
  stream.check(rank >= -1 && rank <= kMaxRank);
  if (stream.isReading)
    shape = rank < 0 ? Shape::unranked() : Shape(std::vector<int64_t>(rank));
  for (int axis = 0; axis < rank; ++axis)
    transfer(stream, shape[axis]);
}

void transfer(Stream& stream, TensorType& type) {
  transfer(stream, type.dtype);
  transfer(stream, type.shape);
}

void transfer(Stream& stream, Tensor& tensor) {
  auto [dtype, shape] = transferred(stream, TensorType{tensor.dtype(), tensor.shape()});
  if (dtype == DType::Invalid)
    return;
  stream.check(shape.isFull() && dtype != DType::Variant && dtype != DType::Resource);
  int64_t count = shape.size();
  stream.expect(count, sizeOf(dtype));
  if (stream.isReading)
    tensor = Tensor(dtype, shape);
  if (dtype != DType::String)
    return stream.raw(tensor.data(), tensor.bytes());
  for (int64_t index = 0; index < count; ++index) {
    const auto* element = tensor.object<String>(index);
    std::string text = transferred(stream, element ? element->text : "");
    if (stream.isReading)
      tensor.setObject(index, make<String>(std::move(text)));
  }
}

void transfer(Stream& stream, FunctionName& function) { transfer(stream, function.name); }

template <class T>
void transfer(Stream& stream, std::vector<T>& items) {
  int64_t count = transferred(stream, std::ssize(items));
  for (int64_t index = 0; index < count; ++index)
    transfer(stream, stream.isReading ? items.emplace_back() : items[index]);
}

template <size_t Kind = 0>
void transferValue(Stream& stream, Attribute& attribute, size_t kind) {
  if constexpr (Kind == std::variant_size_v<decltype(attribute.value)>)
    stream.check(false);
  else if (kind != Kind)
    transferValue<Kind + 1>(stream, attribute, kind);
  else
    transfer(stream, stream.isReading ? attribute.value.emplace<Kind>() : std::get<Kind>(attribute.value));
}

void transfer(Stream& stream, Attribute& attribute) {
  stream.check(++stream.nesting <= kMaxListNesting);
  transferValue(stream, attribute, transferred(stream, attribute.value.index()));
  --stream.nesting;
}

void transfer(Stream& stream, Attributes::Entry& entry) {
  transfer(stream, entry.first);
  transfer(stream, entry.second);
}

void transfer(Stream& stream, Site& site) {
  transfer(stream, site.origin.op);
  transfer(stream, site.origin.node);
  transfer(stream, site.origin.function);
  for (auto& [name, value] : transferred(stream, site.attributes.entries()))
    if (stream.isReading)
      site.attributes.set(std::move(name), std::move(value));
  transfer(stream, site.resultTypes);
  transfer(stream, site.onHost);
}

void transfer(Stream& stream, ProgramImage& image) {
  stream.check(transferred(stream, kVersion) == kVersion);
  transfer(stream, image.arguments);
  transfer(stream, image.results);
  transfer(stream, image.sites);
  transfer(stream, image.constants);
  transfer(stream, image.slotCount);
  transfer(stream, image.scratchBytes);
}

} // namespace

std::string serialize(const ProgramImage& image) {
  Stream stream;
  transfer(stream, const_cast<ProgramImage&>(image));
  return std::move(stream.written);
}

ProgramImage deserialize(std::string_view bytes) {
  Stream stream(bytes);
  ProgramImage image;
  transfer(stream, image);
  stream.check(stream.unread.empty());
  return image;
}

} // namespace tensorspool::runtime
