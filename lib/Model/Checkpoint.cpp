#include "tensorspool/Model/Checkpoint.h"

#include "Table.h"
#include "tensorspool/Proto/Tensors.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FormatVariadic.h>

#include <bit>

namespace tensorspool {

using namespace proto;
using namespace runtime;
using llvm::StringRef;

namespace {

/// A range along one axis. A length of -1 is the whole axis.
struct Range {
  int64_t start = 0, length = -1;
};
using Box = std::vector<Range>;

void appendCount(std::string& key, uint8_t count) {
  key += static_cast<char>(count != 0);
  if (count)
    key += static_cast<char>(count);
}

/// Big-endian, in as few bytes as leave room for a leading bit per byte.
void appendSigned(std::string& key, int64_t number) {
  int length = std::bit_width(static_cast<uint64_t>(number < 0 ? ~number : number)) / 7 + 1;
  __int128 bits = number ^ ((__int128{1} << length) - 1) << 7 * length;
  for (int byte = length - 1; byte >= 0; --byte)
    key += static_cast<char>(bits >> 8 * byte);
}

/// The key under which a part of a tensor is stored, in an encoding that sorts as its fields do.
std::string keyOfPart(std::string_view name, const Box& box) {
  std::string key;
  appendCount(key, 0);
  for (char c : name) {
    key += c;
    if (c == '\0' || c == '\xff')
      key += static_cast<char>(~c);
  }
  key += {'\0', '\1'};
  appendCount(key, box.size());
  for (auto [start, length] : box) {
    appendSigned(key, start);
    appendSigned(key, length);
  }
  return key;
}

/// The shape of the part, which is checked to lie inside the whole.
Shape shapeOf(const Box& box, const Shape& whole, std::string_view name) {
  Shape shape;
  bool fits = std::ssize(box) == whole.rank();
  for (int axis = 0; fits && axis < whole.rank(); ++axis) {
    auto [start, length] = box[axis];
    shape.append(length == -1 ? whole[axis] : length);
    fits = start >= 0 && shape[axis] >= 0 && start <= whole[axis] - shape[axis];
  }
  if (!fits)
    fail(Code::DataLoss, "A slice of '", name, "' does not fit its shape in the checkpoint, ", whole);
  return shape;
}

/// Calls `visit(offset in the whole, offset in the part)` for each element of the part.
template <class Visit>
void forEachElement(const Box& box, const Shape& part, const Shape& whole, Visit visit) {
  for (int64_t index = 0, count = part.size(); index < count; ++index) {
    int64_t offset = 0, stride = 1, rest = index;
    for (int axis = part.rank() - 1; axis >= 0; rest /= part[axis], stride *= whole[axis--])
      offset += (box[axis].start + rest % part[axis]) * stride;
    visit(offset, index);
  }
}

void copyElement(const Tensor& to, int64_t toIndex, const Tensor& from, int64_t fromIndex) {
  int64_t width = sizeOf(to.dtype());
  copyElements(to.dtype(), to.data() + toIndex * width, from.data() + fromIndex * width, 1);
}

/// Strings are stored as their lengths, a checksum of those, and their bytes. The checksum of the whole takes
/// each length as four bytes. Nothing if they are corrupt.
std::optional<Tensor> readStrings(const Shape& shape, std::string_view data, uint32_t checksum) {
  constexpr size_t kChecksumBytes = 4;
  std::vector<uint32_t> lengths;
  uint64_t total = kChecksumBytes;
  while (std::ssize(lengths) < shape.size()) {
    std::optional<uint64_t> length = takeVarint(data);
    if (!length || *length > UINT32_MAX)
      return std::nullopt;
    total += lengths.emplace_back(*length);
  }
  std::string summed(reinterpret_cast<const char*>(lengths.data()), lengths.size() * sizeof(uint32_t));
  summed += data;
  if (total != data.size() || !hasChecksum(summed, checksum))
    return std::nullopt;
  data.remove_prefix(kChecksumBytes);
  Tensor tensor(DType::String, shape);
  for (auto [index, length] : llvm::enumerate(lengths)) {
    tensor.setObject(index, make<String>(std::string(data.substr(0, length))));
    data.remove_prefix(length);
  }
  return tensor;
}

Tensor cut(const Tensor& whole, StringRef slice, std::string_view name) {
  Box box;
  for (StringRef text : llvm::split(slice.rsplit(' ').second, ':')) {
    Range& range = box.emplace_back();
    auto [start, length] = text.split(',');
    require(text == "-" ||
                (llvm::to_integer(start, range.start, 10) && llvm::to_integer(length, range.length, 10)),
            "The slice '", slice.str(), "' of '", name, "' is malformed");
  }
  Tensor part(whole.dtype(), shapeOf(box, whole.shape(), name));
  forEachElement(box, part.shape(), whole.shape(),
                 [&](int64_t from, int64_t to) { copyElement(part, to, whole, from); });
  return part;
}

} // namespace

Checkpoint::Checkpoint(Open open) : open_(std::move(open)), entries_(readTable(open_(".index"))) {
  Message header(entry("", "its header"));
  shardCount_ = header.integer(BundleHeaderProto::num_shards);
  if (header.integer(BundleHeaderProto::endianness) != 0)
    fail(Code::Unimplemented, "The checkpoint is big-endian, which is not supported");
}

std::vector<std::string> Checkpoint::keys() const {
  std::vector<std::string> keys;
  for (const auto& [key, entry] : entries_)
    if (key[0] != '\0')
      keys.push_back(key);
  return keys;
}

Tensor Checkpoint::read(const std::string& key, std::string_view slice) const {
  std::string_view found = entry(key, "'" + key + "'");
  Tensor whole =
      Message(found).has(BundleEntryProto::slices) ? readParts(found, key) : readStored(found, key);
  return slice.empty() ? whole : cut(whole, slice, key);
}

std::string_view Checkpoint::entry(const std::string& key, std::string_view name) const {
  auto found = entries_.find(key);
  if (found == entries_.end())
    fail(Code::DataLoss, "The checkpoint lacks ", name);
  return found->second;
}

Tensor Checkpoint::readStored(std::string_view serialized, std::string_view name) const {
  Message entry(serialized);
  DType dtype = decodeDType(entry.integer(BundleEntryProto::dtype));
  if (holdsObjects(dtype) && dtype != DType::String)
    fail(Code::Unimplemented, "The variable '", name, "' has dtype ", dtype, ", which is not supported");
  Shape shape = decodeShape(entry.message(BundleEntryProto::shape));
  int64_t shard = entry.integer(BundleEntryProto::shard_id);
  if (shard < 0 || shard >= shardCount_ || !shape.isFull())
    fail(Code::DataLoss, "The checkpoint's entry for '", name, "' is corrupt");

  std::string suffix = llvm::formatv(".data-{0,0+5}-of-{1,0+5}", shard, shardCount_);
  std::string_view data = open_(suffix);
  uint64_t offset = entry.integer(BundleEntryProto::offset), size = entry.integer(BundleEntryProto::size);
  if (offset > data.size() || size > data.size() - offset)
    fail(Code::DataLoss, "The checkpoint's shard ", suffix, " is cut short: it has ", data.size(),
         " bytes, but '", name, "' ends at byte ", offset + size);
  data = data.substr(offset, size);
  uint32_t checksum = entry.integer(BundleEntryProto::crc32c);
  if (dtype != DType::String && hasChecksum(data, checksum))
    return tensorFromBytes(dtype, shape, data);
  if (auto strings = dtype == DType::String ? readStrings(shape, data, checksum) : std::nullopt)
    return *strings;
  fail(Code::DataLoss, "The checkpoint's shard ", suffix, " is corrupt: '", name, "' fails its checksum");
}

Tensor Checkpoint::readParts(std::string_view serialized, const std::string& name) const {
  Message whole(serialized);
  DType dtype = decodeDType(whole.integer(BundleEntryProto::dtype));
  Shape shape = decodeShape(whole.message(BundleEntryProto::shape));
  auto check = [&](bool condition) {
    if (!condition)
      fail(Code::DataLoss, "The slices of '", name, "' in the checkpoint do not make up its shape, ", shape);
  };
  check(shape.isFull());

  std::map<std::string, std::pair<Box, Tensor>> parts;
  int64_t count = 0;
  for (Message slice : whole.messages(BundleEntryProto::slices)) {
    Box box;
    for (Message extent : slice.messages(TensorSliceProto::extent))
      box.push_back(
          {extent.integer(Extent::start), extent.has(Extent::length) ? extent.integer(Extent::length) : -1});
    Shape partShape = shapeOf(box, shape, name);
    std::string key = keyOfPart(name, box);
    Tensor part = readStored(entry(key, "a slice of '" + name + "'"), name);
    count += part.size();
    check(part.dtype() == dtype && part.shape() == partShape && parts.try_emplace(key, box, part).second);
  }
  check(count == shape.size() && !parts.empty());

  Tensor tensor(dtype, shape);
  std::vector<bool> isSet(count);
  for (const auto& [box, part] : llvm::make_second_range(parts)) {
    forEachElement(box, part.shape(), shape, [&](int64_t to, int64_t from) {
      check(!isSet[to]);
      isSet[to] = true;
      copyElement(tensor, to, part, from);
    });
  }
  return tensor;
}

} // namespace tensorspool
