#include "tensorspool/Proto/Message.h"

#include "tensorspool/runtime/Error.h"

#include <protozero/pbf_reader.hpp>

namespace tensorspool::proto {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

namespace {

[[noreturn]] void failCorrupt(std::string_view cause) {
  runtime::fail(runtime::Code::DataLoss, "The protocol buffer is cut short or corrupt: ", cause);
}

/// `visit` reads or skips each field.
template <class Visit>
void scan(std::string_view bytes, Visit visit) {
  try {
    for (pbf_reader reader(bytes.data(), bytes.size()); reader.next();)
      visit(reader);
  } catch (const protozero::end_of_buffer_exception&) {
    failCorrupt("a field runs past the end");
  } catch (const protozero::exception&) {
    failCorrupt("a field is malformed");
  }
}

template <class Visit>
void scan(std::string_view bytes, uint32_t field, Visit visit) {
  scan(bytes, [&](pbf_reader& reader) { reader.tag() == field ? visit(reader) : reader.skip(); });
}

std::string_view readBytes(pbf_reader& reader) {
  if (reader.wire_type() != pbf_wire_type::length_delimited)
    failCorrupt("a number stands in place of a string or message");
  protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

uint64_t readNumber(pbf_reader& reader) {
  switch (reader.wire_type()) {
  case pbf_wire_type::varint:
    return reader.get_uint64();
  case pbf_wire_type::fixed32:
    return reader.get_fixed32();
  case pbf_wire_type::fixed64:
    return reader.get_fixed64();
  default:
    failCorrupt("a string or message stands in place of a number");
  }
}

} // namespace

bool Message::has(uint32_t field) const {
  bool found = false;
  scan(bytes_, field, [&](pbf_reader& reader) {
    found = true;
    reader.skip();
  });
  return found;
}

uint32_t Message::lastField() const {
  uint32_t field = 0;
  scan(bytes_, [&](pbf_reader& reader) {
    field = reader.tag();
    reader.skip();
  });
  return field;
}

std::string_view Message::bytes(uint32_t field) const {
  std::string_view value;
  scan(bytes_, field, [&](pbf_reader& reader) { value = readBytes(reader); });
  return value;
}

int64_t Message::integer(uint32_t field) const {
  uint64_t value = 0;
  scan(bytes_, field, [&](pbf_reader& reader) { value = readNumber(reader); });
  return static_cast<int64_t>(value);
}

std::vector<std::string_view> Message::strings(uint32_t field) const {
  std::vector<std::string_view> values;
  scan(bytes_, field, [&](pbf_reader& reader) { values.push_back(readBytes(reader)); });
  return values;
}

std::vector<Message> Message::messages(uint32_t field) const {
  std::vector<Message> values;
  scan(bytes_, field, [&](pbf_reader& reader) { values.emplace_back(readBytes(reader)); });
  return values;
}

std::vector<uint64_t> Message::numbers(uint32_t field, Encoding encoding) const {
  std::vector<uint64_t> values;
  auto append = [&](auto packed) { values.insert(values.end(), packed.begin(), packed.end()); };
  scan(bytes_, field, [&](pbf_reader& reader) {
    if (reader.wire_type() != pbf_wire_type::length_delimited)
      return values.push_back(readNumber(reader));
    if (encoding == Encoding::Varint)
      return append(reader.get_packed_uint64());
    if (encoding == Encoding::Fixed32)
      return append(reader.get_packed_fixed32());
    append(reader.get_packed_fixed64());
  });
  return values;
}

std::vector<std::pair<std::string_view, Message>> Message::entries(uint32_t field) const {
  std::vector<std::pair<std::string_view, Message>> values;
  scan(bytes_, field, [&](pbf_reader& reader) {
    Message entry(readBytes(reader));
    values.emplace_back(entry.bytes(AttrEntry::key), entry.message(AttrEntry::value));
  });
  return values;
}

std::optional<Message> Message::lookUp(uint32_t field, std::string_view key) const {
  std::optional<Message> found;
  for (const auto& [name, value] : entries(field))
    if (name == key)
      found = value;
  return found;
}

std::optional<uint64_t> takeVarint(std::string_view& bytes) {
  try {
    const char* next = bytes.data();
    uint64_t number = protozero::decode_varint(&next, next + bytes.size());
    bytes.remove_prefix(next - bytes.data());
    return number;
  } catch (const protozero::exception&) {
    return {};
  }
}

} // namespace tensorspool::proto
