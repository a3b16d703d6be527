#pragma once

#include "tensorspool/runtime/Tensor.h"

#include <optional>
#include <unordered_map>

namespace tensorspool::runtime {

/// A lookup table that a loaded model owns. Any number of threads may read it, while none changes it.
class LookupTable final : public Object {
public:
  struct Kind {
    DType keys, values; ///< Keys are int32, int64 or strings.
    Shape valueShape;
    bool isMutable = false; ///< Otherwise it is filled once.
  };

  explicit LookupTable(const Kind& kind);
  LookupTable(const LookupTable& other);

  const Kind& kind() const { return kind_; }
  bool isInitialised() const { return isInitialised_; }
  int64_t size() const { return size_; }
  Tensor keys() const;
  Tensor values() const;

  Tensor find(const Tensor& keys, const Tensor& otherwise) const;
  void insert(const Tensor& keys, const Tensor& values);
  void remove(const Tensor& keys);
  /// Replaces what a mutable table holds, or fills one of the other kind.
  void fill(const Tensor& keys, const Tensor& values);

private:
  void checkKeys(const Tensor& keys) const;
  void checkEntries(const Tensor& keys, const Tensor& values) const;
  Shape withValueShape(Shape outer) const { return outer.append(kind_.valueShape); }
  void copyValue(const Tensor& to, int64_t toRow, const Tensor& from, int64_t fromRow) const;
  std::optional<int64_t> rowOf(const Tensor& keys, int64_t index) const;
  void put(const Tensor& keys, const Tensor& values);
  void reserve(int64_t rows);
  void remember(int64_t row);
  void forget(int64_t row);

  Kind kind_;
  bool isInitialised_;
  int64_t size_ = 0;
  /// The first `size_` rows are the entries.
  Tensor keys_, values_;
  std::unordered_map<int64_t, int64_t> rowOfNumber_;
  std::unordered_map<std::string_view, int64_t> rowOfText_; ///< Its keys point into `keys_`'s strings.
};

} // namespace tensorspool::runtime
