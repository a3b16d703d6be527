// Reads serialized Example and SequenceExample messages, one feature of a whole batch at a time.
#pragma once

#include "tensorspool/runtime/Tensor.h"

#include <unordered_map>

namespace tensorspool::runtime {

/// The named features, or feature lists, of a batch. It refers to the serialized messages.
class ExampleBatch {
public:
  /// The fields of an Example or a SequenceExample.
  enum class Part { Features = 1, FeatureLists = 2 };

  /// Messages may be joined, and the last value of a key counts. For the first `keptCount` keys, one without
  /// any list does not.
  ExampleBatch(const Tensor& serialized, Part part, std::span<const std::string_view> keys, size_t keptCount);

  int64_t size() const { return size_; }
  /// The serialized Feature, or FeatureList, of one of the keys. Nothing where the example lacks it.
  std::optional<std::string_view> find(std::string_view key, int64_t example) const {
    return found_.at(key).values[example];
  }

private:
  struct Column {
    std::vector<std::optional<std::string_view>> values;
    bool skipsUnset = false;
  };

  int64_t size_;
  std::unordered_map<std::string_view, Column> found_;
};

/// The serialized Features of a FeatureList.
std::vector<std::string_view> stepsOf(std::string_view featureList);

/// The values of some features, as the rows of a ragged matrix.
class FeatureRows {
public:
  FeatureRows(std::string_view key, DType dtype);

  /// Adds a row. False, with the row empty, if the Feature holds no list at all.
  bool add(std::string_view feature);

  int64_t rowCount() const { return std::ssize(splits_) - 1; }
  int64_t lengthOf(int64_t row) const { return splits_[row + 1] - splits_[row]; }
  const std::vector<int64_t>& splits() const { return splits_; }
  Tensor values() const;

private:
  void addList(std::string_view list);

  std::string_view key_;
  DType dtype_;
  std::vector<int64_t> splits_{0};
  /// Only the one for the dtype is used.
  std::vector<std::string_view> texts_;
  std::vector<float> floats_;
  std::vector<int64_t> integers_;
};

} // namespace tensorspool::runtime
