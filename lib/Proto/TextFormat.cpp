// protobuf reads the text, into messages that are described to it from Schema.def.
#include "tensorspool/Proto/Message.h"
#include "tensorspool/runtime/Error.h"

#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/dynamic_message.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>
#include <llvm/ADT/StringRef.h>

namespace tensorspool::proto {

namespace pb = google::protobuf;
using llvm::StringRef;

namespace {

struct Field {
  const char *message, *name;
  int number;
  StringRef type;
};

constexpr Field kFields[] = {
#define FIELD(message, name, number, type) {#message, #name, number, #type},
#include "tensorspool/Proto/Schema.def"
};

/// Indexed by number, with "DT_" left off.
constexpr StringRef kDataTypes[] = {"INVALID",
                                    "FLOAT",
                                    "DOUBLE",
                                    "INT32",
                                    "UINT8",
                                    "INT16",
                                    "INT8",
                                    "STRING",
                                    "COMPLEX64",
                                    "INT64",
                                    "BOOL",
                                    "QINT8",
                                    "QUINT8",
                                    "QINT32",
                                    "BFLOAT16",
                                    "QINT16",
                                    "QUINT16",
                                    "UINT16",
                                    "COMPLEX128",
                                    "HALF",
                                    "RESOURCE",
                                    "VARIANT",
                                    "UINT32",
                                    "UINT64",
                                    "FLOAT8_E5M2",
                                    "FLOAT8_E4M3FN",
                                    "FLOAT8_E4M3FNUZ",
                                    "FLOAT8_E4M3B11FNUZ",
                                    "FLOAT8_E5M2FNUZ",
                                    "INT4",
                                    "UINT4",
                                    "INT2",
                                    "UINT2",
                                    "FLOAT4_E2M1FN"};
constexpr int kReferenceOffset = 100;
constexpr int kMaxDepth = 100;

void describeDataTypes(pb::EnumDescriptorProto& type) {
  type.set_name("DataType");
  for (int number = 0; number < std::ssize(kDataTypes); ++number)
    for (auto [suffix, offset] : {std::pair("", 0), std::pair("_REF", kReferenceOffset)}) {
      pb::EnumValueDescriptorProto& value = *type.add_value();
      value.set_name(dataTypeName(number) + suffix);
      value.set_number(number + offset);
    }
}

/// A repeated field takes a single value too, is written even if zero, and gives the same bytes.
void describe(const Field& field, bool isRepeated, pb::FieldDescriptorProto& described) {
  using Described = pb::FieldDescriptorProto;
  described.set_name(field.name);
  described.set_number(field.number);
  described.set_label(isRepeated ? Described::LABEL_REPEATED : Described::LABEL_OPTIONAL);
  for (int type = Described::Type_MIN; type <= Described::Type_MAX; ++type)
    if (field.type == pb::FieldDescriptor::TypeName(static_cast<pb::FieldDescriptor::Type>(type)))
      return described.set_type(static_cast<Described::Type>(type));
  described.set_type_name(field.type == "Any" ? ".google.protobuf.Any" : field.type.str());
}

class Schema : public pb::TextFormat::Finder {
public:
  Schema() {
    // The reader knows an Any by its package.
    pb::FileDescriptorProto standard, own;
    standard.set_name("standard");
    standard.set_package("google.protobuf");
    own.set_name("own");
    own.add_dependency(standard.name());
    describeDataTypes(*own.add_enum_type());
    own.add_message_type()->set_name("Unknown");
    pb::DescriptorProto* message = nullptr;
    for (const Field& field : kFields) {
      bool isStandard = StringRef(field.message) == "Any";
      if (!message || message->name() != field.message) {
        message = (isStandard ? standard : own).add_message_type();
        message->set_name(field.message);
      }
      describe(field, !isStandard, *message->add_field());
    }
    if (!pool_.BuildFile(standard) || !pool_.BuildFile(own))
      runtime::fail(runtime::Code::Internal, "The schema of TensorFlow's messages is not valid");
  }

  std::unique_ptr<pb::Message> make(std::string_view message) {
    return std::unique_ptr<pb::Message>(
        factory_.GetPrototype(pool_.FindMessageTypeByName(std::string(message)))->New());
  }

  const pb::Descriptor* FindAnyType(const pb::Message&, const std::string&,
                                    const std::string& name) const override {
    const pb::Descriptor* known = pool_.FindMessageTypeByName(StringRef(name).rsplit('.').second.str());
    return known ? known : pool_.FindMessageTypeByName("Unknown");
  }

private:
  pb::DescriptorPool pool_;
  pb::DynamicMessageFactory factory_;
};

struct FirstError : pb::io::ErrorCollector {
  void AddError(int line, int, const std::string& message) override {
    if (text.empty())
      text = "line " + std::to_string(line + 1) + ": " + message;
  }
  std::string text;
};

pb::io::ArrayInputStream streamOf(StringRef text) {
  text.consume_front("\xEF\xBB\xBF");
  runtime::require(text.size() <= INT_MAX, "A graph in text must be smaller than 2 GiB");
  return {text.data(), static_cast<int>(text.size())};
}

} // namespace

std::string fromText(std::string_view message, std::string_view text) {
  static Schema& schema = *new Schema; // A compilation may outlast the process's destructors.
  FirstError error;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetFinder(&schema);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kMaxDepth);
  pb::io::ArrayInputStream stream = streamOf(text);
  std::unique_ptr<pb::Message> parsed = schema.make(message);
  if (!parser.Parse(&stream, parsed.get()))
    runtime::fail(runtime::Code::DataLoss, "The text is cut short or corrupt on ", error.text);
  return parsed->SerializeAsString();
}

std::string firstFieldName(std::string_view text) {
  FirstError ignored;
  pb::io::ArrayInputStream stream = streamOf(text);
  pb::io::Tokenizer tokens(&stream, &ignored);
  tokens.set_comment_style(pb::io::Tokenizer::SH_COMMENT_STYLE);
  tokens.Next();
  return tokens.current().text;
}

std::string dataTypeName(int64_t number) {
  if (number < 0 || number >= std::ssize(kDataTypes))
    return "number " + std::to_string(number);
  return "DT_" + kDataTypes[number].str();
}

} // namespace tensorspool::proto
