// Reading TensorFlow's protocol buffers in place. To write a message, give these field numbers to
// protozero::pbf_writer.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tensorspool::proto {

/// Field numbers, such as `proto::NodeDef::input`.
#define FIELD(message, name, number, type)                                                                   \
  namespace message {                                                                                        \
  inline constexpr uint32_t name = number;                                                                   \
  }
#include "tensorspool/Proto/Schema.def"

/// How the numbers of a repeated field are stored.
enum class Encoding { Varint, Fixed32, Fixed64 };

/// A view of a serialized message. Each look-up scans it, and throws DataLoss where it is cut or corrupt.
class Message {
public:
  Message() = default;
  explicit Message(std::string_view bytes) : bytes_(bytes) {}

  std::string_view serialized() const { return bytes_; }
  bool has(uint32_t field) const;
  /// The number of the last field, which tells the case of a `oneof`; 0 if there is none.
  uint32_t lastField() const;

  /// An absent field is empty or zero. A float comes as its bits.
  std::string_view bytes(uint32_t field) const;
  int64_t integer(uint32_t field) const;
  Message message(uint32_t field) const { return Message(bytes(field)); }

  std::vector<std::string_view> strings(uint32_t field) const;
  std::vector<Message> messages(uint32_t field) const;
  /// Packed or not.
  std::vector<uint64_t> numbers(uint32_t field, Encoding encoding) const;
  /// The entries of a map from strings to messages, in the order stored.
  std::vector<std::pair<std::string_view, Message>> entries(uint32_t field) const;
  std::optional<Message> lookUp(uint32_t field, std::string_view key) const;
  /// Empty where the map lacks the key.
  Message entry(uint32_t field, std::string_view key) const { return lookUp(field, key).value_or(Message()); }

private:
  std::string_view bytes_;
};

/// Removes a varint from the front of the bytes. Nothing if it is cut short or too long.
std::optional<uint64_t> takeVarint(std::string_view& bytes);

/// Converts the text format of a message of Schema.def to the binary one. Other fields are skipped. Throws
/// DataLoss with the line.
std::string fromText(std::string_view message, std::string_view text);

/// The name of the first field of a text, which tells what message it is.
std::string firstFieldName(std::string_view text);

/// TensorFlow's name for a DataType, such as "DT_QINT8".
std::string dataTypeName(int64_t number);

} // namespace tensorspool::proto
