#include "Examples.h"

#include "strings/Texts.h"

#include <protozero/pbf_reader.hpp>

namespace tensorspool::runtime {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

namespace {

/// The field of a Feature that holds its list is numbered from 1 in this order.
constexpr std::array kListTypes{DType::String, DType::Float32, DType::Int64};
constexpr uint32_t kKey = 1, kValue = 2;

[[noreturn]] void failMalformed() { fail(Code::InvalidArgument, "Could not parse example input"); }

/// `visit` reads or skips each field.
template <class Visit>
void scan(std::string_view message, const Visit& visit) {
  try {
    for (pbf_reader reader(message.begin(), message.size()); reader.next();)
      visit(reader);
  } catch (const protozero::exception&) {
    failMalformed();
  }
}

std::string_view readBytes(pbf_reader& reader) {
  if (reader.wire_type() != pbf_wire_type::length_delimited)
    failMalformed();
  protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

template <class Visit>
void forEachOf(std::string_view message, uint32_t field, const Visit& visit) {
  scan(message,
       [&](pbf_reader& reader) { reader.tag() == field ? visit(readBytes(reader)) : reader.skip(); });
}

} // namespace

ExampleBatch::ExampleBatch(const Tensor& serialized, Part part, std::span<const std::string_view> keys,
                           size_t keptCount)
    : size_(serialized.size()) {
  for (size_t index = 0; index < keys.size(); ++index)
    found_[keys[index]] = {std::vector<std::optional<std::string_view>>(size_), index < keptCount};
  Texts examples(serialized);
  for (int64_t index = 0; index < size_; ++index)
    forEachOf(examples[index], static_cast<uint32_t>(part), [&](std::string_view map) {
      forEachOf(map, 1, [&](std::string_view entry) {
        std::string_view key, value;
        scan(entry, [&](pbf_reader& reader) {
          if (reader.tag() == kKey || reader.tag() == kValue)
            (reader.tag() == kKey ? key : value) = readBytes(reader);
          else
            reader.skip();
        });
        if (auto column = found_.find(key);
            column != found_.end() && !(value.empty() && column->second.skipsUnset))
          column->second.values[index] = value;
      });
    });
}

std::vector<std::string_view> stepsOf(std::string_view featureList) {
  std::vector<std::string_view> steps;
  forEachOf(featureList, 1, [&](std::string_view feature) { steps.push_back(feature); });
  return steps;
}

FeatureRows::FeatureRows(std::string_view key, DType dtype) : key_(key), dtype_(dtype) {
  require(std::ranges::count(kListTypes, dtype) > 0, "The feature '", key, "' cannot have dtype ", dtype);
}

bool FeatureRows::add(std::string_view feature) {
  scan(feature, [&](pbf_reader& reader) {
    if (reader.tag() > kListTypes.size())
      failMalformed();
    DType dtype = kListTypes[reader.tag() - 1];
    require(dtype == dtype_, "Key: ", key_, ". Data types don't match. Data type: ", dtype,
            " but expected type: ", dtype_);
    addList(readBytes(reader));
  });
  splits_.push_back(std::ssize(texts_) + std::ssize(floats_) + std::ssize(integers_));
  return !feature.empty();
}

void FeatureRows::addList(std::string_view list) {
  scan(list, [&](pbf_reader& reader) {
    bool isPacked = reader.wire_type() == pbf_wire_type::length_delimited;
    if (reader.tag() != 1)
      failMalformed();
    if (dtype_ == DType::String)
      texts_.push_back(readBytes(reader));
    else if (dtype_ == DType::Float32 && isPacked)
      for (float value : reader.get_packed_float())
        floats_.push_back(value);
    else if (dtype_ == DType::Float32 && reader.wire_type() == pbf_wire_type::fixed32)
      floats_.push_back(reader.get_float());
    else if (dtype_ == DType::Int64 && isPacked)
      for (int64_t value : reader.get_packed_int64())
        integers_.push_back(value);
    else if (dtype_ == DType::Int64 && reader.wire_type() == pbf_wire_type::varint)
      integers_.push_back(reader.get_int64());
    else
      failMalformed();
  });
}

Tensor FeatureRows::values() const {
  if (dtype_ == DType::String)
    return textVector(texts_);
  if (dtype_ == DType::Int64)
    return integerVector(dtype_, integers_);
  Tensor tensor(dtype_, {std::ssize(floats_)});
  std::ranges::copy(floats_, tensor.data<float>());
  return tensor;
}

} // namespace tensorspool::runtime
