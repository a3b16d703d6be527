// Gives any bytes to the kernels that parse: as an example, a vocabulary file and a string. The first byte
// chooses among them.
#include "strings/Texts.h"
#include "tensorspool/runtime/LookupTable.h"

using namespace tensorspool::runtime;
using enum DType;
using namespace std::string_literals;

namespace {

using Entries = std::vector<Attributes::Entry>;

Tensor text(std::string_view bytes) { return textVector(std::array{bytes}).view({}); }

template <class... Items>
Attribute listOf(Items... items) {
  return {Attribute::List{{items}...}};
}

void run(std::string op, const Entries& attributes, std::vector<Tensor> inputs,
         std::vector<DType> resultTypes) {
  Site site{.origin = {std::move(op)}, .resultTypes = std::move(resultTypes)};
  for (const auto& [name, value] : attributes)
    site.attributes.set(name, value);
  std::vector<Tensor*> pointers;
  for (Tensor& input : inputs)
    pointers.push_back(&input);
  std::vector<Tensor> outputs(site.resultTypes.size());
  KernelCall call(site, pointers, 0, outputs);
  findKernel(site.origin.op)->run(call);
}

void parseExamples(std::string_view bytes, DType dtype) {
  Tensor a = text("a"), b = text("b"), c = text("c");
  run("ParseSequenceExampleV2",
      {{"context_sparse_types", listOf(dtype)},
       {"Tcontext_dense", listOf(dtype, dtype)},
       {"context_dense_shapes", listOf(Shape{2}, Shape{-1, 2})},
       {"context_ragged_value_types", listOf()},
       {"feature_list_sparse_types", listOf(dtype)},
       {"feature_list_dense_types", listOf(dtype)},
       {"feature_list_dense_shapes", listOf(Shape{})},
       {"feature_list_ragged_value_types", listOf(dtype)}},
      {textVector(std::array{bytes, bytes.substr(0, 0), bytes}), a, a, textVector(std::array{"b", "c"}),
       Tensor(DType::String, {0}), a, b, c, boolScalar(true), Tensor::zeros(dtype, {2}),
       Tensor::zeros(dtype, {})},
      {Int64, dtype, Int64, dtype, dtype, Int64, dtype, Int64, dtype, Int64, dtype, Int64, Int64});
}

void parseVocabulary(std::string_view bytes, DType dtype) {
  run("_TableFromText",
      {{"key_index", {int64_t{0}}},
       {"value_index", {int64_t{1}}},
       {"vocab_size", {int64_t{-1}}},
       {"delimiter", {","s}},
       {"offset", {int64_t{1}}}},
      {Tensor::ofObject(Resource, make<LookupTable>(LookupTable::Kind{DType::String, dtype})), text("file"),
       text(bytes)},
      {});
}

void parseText(std::string_view bytes, DType dtype) {
  Tensor position = integerScalar(Int64, bytes.empty() ? 0 : static_cast<int8_t>(bytes[0]) / 16);
  run("StringSplitV2", {{"maxsplit", {position.integer()}}},
      {textVector(std::array{bytes}), text(bytes.substr(0, bytes.size() % 3))},
      {Int64, DType::String, Int64});
  run("StringUpper", {{"encoding", {"utf-8"s}}}, {text(bytes)}, {DType::String});
  run("UnicodeTranscode",
      {{"errors", {"replace"s}},
       {"replacement_char", {int64_t{0xfffd}}},
       {"output_encoding", {"UTF-32-BE"s}}},
      {text(bytes)}, {DType::String});
  run("Substr", {{"unit", {"UTF8_CHAR"s}}}, {text(bytes), position, position}, {DType::String});
  run(dtype == DType::String ? "DecodeBase64" : "StringToNumber", {}, {text(bytes)}, {dtype});
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  if (size == 0)
    return 0;
  auto choice = static_cast<uint8_t>(data[0]);
  try {
    std::array{parseExamples, parseVocabulary, parseText}[choice % 3](
        {data + 1, size - 1}, std::array{DType::String, Float32, Int64}[choice / 3 % 3]);
  } catch (const Error&) { // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
  return 0;
}
