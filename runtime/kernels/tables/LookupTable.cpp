#include "tensorspool/runtime/LookupTable.h"

#include "common/Copy.h"
#include "common/Inputs.h"

namespace tensorspool::runtime {
namespace {

template <class Map, class Key>
std::optional<int64_t> rowIn(const Map& rows, const Key& key) {
  auto found = rows.find(key);
  return found == rows.end() ? std::nullopt : std::optional(found->second);
}

bool sameElement(const Tensor& a, int64_t inA, const Tensor& b, int64_t inB) {
  return a.dtype() == DType::String
             ? textAt(a, inA) == textAt(b, inB)
             : std::memcmp(addressOf(a, inA), addressOf(b, inB), sizeOf(a.dtype())) == 0;
}

} // namespace

LookupTable::LookupTable(const Kind& kind) : kind_(kind), isInitialised_(kind.isMutable) {
  if (kind.keys != DType::Int32 && kind.keys != DType::Int64 && kind.keys != DType::String)
    fail(Code::Unimplemented, "A table with keys of dtype ", kind.keys, " is not supported");
  if (kind.values == DType::Variant || kind.values == DType::Resource)
    fail(Code::Unimplemented, "A table with values of dtype ", kind.values, " is not supported");
  require(kind.valueShape.isFull(), "A table's values have the partial shape ", kind.valueShape);
  keys_ = Tensor(kind.keys, {0});
  values_ = Tensor(kind.values, withValueShape({0}));
}

LookupTable::LookupTable(const LookupTable& other)
    : Object(other), kind_(other.kind_), isInitialised_(other.isInitialised_), size_(other.size_),
      keys_(other.keys()), values_(other.values()), rowOfNumber_(other.rowOfNumber_),
      rowOfText_(other.rowOfText_) {}

Tensor LookupTable::keys() const { return keys_.view({size_}).clone(); }
Tensor LookupTable::values() const { return values_.view(withValueShape({size_})).clone(); }

Tensor LookupTable::find(const Tensor& keys, const Tensor& otherwise) const {
  checkKeys(keys);
  requireType(otherwise, kind_.values, "The default value");
  Shape shape = withValueShape(keys.shape());
  require(otherwise.shape() == kind_.valueShape || otherwise.shape() == shape, "Expected shape ",
          kind_.valueShape, " or ", shape, " for default value, got ", otherwise.shape());
  if (!isInitialised_)
    fail(Code::FailedPrecondition, "Table not initialized.");
  bool hasDefaultPerKey = kind_.isMutable && otherwise.shape() == shape;
  Tensor found(kind_.values, shape);
  RowCopy copy(kind_.values, kind_.valueShape.size());
  for (int64_t index = 0, count = keys.size(); index < count; ++index) {
    if (std::optional<int64_t> row = rowOf(keys, index))
      copy(found.data(), index, values_.data(), *row);
    else
      copy(found.data(), index, otherwise.data(), hasDefaultPerKey ? index : 0);
  }
  return found;
}

void LookupTable::insert(const Tensor& keys, const Tensor& values) {
  if (!kind_.isMutable)
    fail(Code::Unimplemented, "Insert not supported by InitializableLookupTable implementations");
  checkEntries(keys, values);
  put(keys, values);
}

void LookupTable::remove(const Tensor& keys) {
  if (!kind_.isMutable)
    fail(Code::Unimplemented, "Remove not supported by InitializableLookupTable implementations");
  checkKeys(keys);
  for (int64_t index = 0; index < keys.size(); ++index) {
    std::optional<int64_t> row = rowOf(keys, index);
    if (!row)
      continue;
    forget(*row);
    if (*row == --size_)
      continue;
    forget(size_);
    copyElements(kind_.keys, addressOf(keys_, *row), addressOf(keys_, size_), 1);
    copyValue(values_, *row, values_, size_);
    remember(*row);
  }
}

void LookupTable::fill(const Tensor& keys, const Tensor& values) {
  checkEntries(keys, values);
  if (isInitialised_ && !kind_.isMutable) {
    // Tables of one name are one table, which each of them fills. TensorFlow compares only the sizes.
    if (keys.size() != size_)
      fail(Code::FailedPrecondition, "Table was already initialized with different data.");
    return;
  }
  rowOfNumber_.clear();
  rowOfText_.clear();
  size_ = 0;
  put(keys, values);
  isInitialised_ = true;
}

void LookupTable::checkKeys(const Tensor& keys) const {
  require(keys.dtype() == kind_.keys, "Key must be type ", kind_.keys, " but got ", keys.dtype());
}

void LookupTable::checkEntries(const Tensor& keys, const Tensor& values) const {
  checkKeys(keys);
  require(values.dtype() == kind_.values, "Value must be type ", kind_.values, " but got ", values.dtype());
  Shape expected = withValueShape(keys.shape());
  require(values.shape() == expected, "Expected shape ", expected, " for value, got ", values.shape());
}

void LookupTable::copyValue(const Tensor& to, int64_t toRow, const Tensor& from, int64_t fromRow) const {
  RowCopy(kind_.values, kind_.valueShape.size())(to.data(), toRow, from.data(), fromRow);
}

std::optional<int64_t> LookupTable::rowOf(const Tensor& keys, int64_t index) const {
  return kind_.keys == DType::String ? rowIn(rowOfText_, textAt(keys, index))
                                     : rowIn(rowOfNumber_, keys.integer(index));
}

void LookupTable::put(const Tensor& keys, const Tensor& values) {
  reserve(size_ + keys.size());
  for (int64_t index = 0, count = keys.size(); index < count; ++index) {
    std::optional<int64_t> row = rowOf(keys, index);
    if (!row) {
      copyElements(kind_.keys, addressOf(keys_, size_), addressOf(keys, index), 1);
      remember(size_);
      row = size_++;
    } else if (!kind_.isMutable && !sameElement(values_, *row, values, index)) {
      fail(Code::FailedPrecondition, "HashTable has different value for same key. Key ",
           kind_.keys == DType::String ? std::string(textAt(keys, index))
                                       : std::to_string(keys.integer(index)));
    }
    copyValue(values_, *row, values, index);
  }
}

void LookupTable::reserve(int64_t rows) {
  if (rows <= keys_.dim(0))
    return;
  rows = std::max(rows, 2 * keys_.dim(0));
  Tensor keys(kind_.keys, {rows}), values(kind_.values, withValueShape({rows}));
  copyElements(kind_.keys, keys.data(), keys_.data(), size_);
  copyElements(kind_.values, values.data(), values_.data(), size_ * kind_.valueShape.size());
  keys_ = std::move(keys);
  values_ = std::move(values);
}

void LookupTable::remember(int64_t row) {
  if (kind_.keys == DType::String)
    rowOfText_.emplace(textAt(keys_, row), row);
  else
    rowOfNumber_.emplace(keys_.integer(row), row);
}

void LookupTable::forget(int64_t row) {
  if (kind_.keys == DType::String)
    rowOfText_.erase(textAt(keys_, row));
  else
    rowOfNumber_.erase(keys_.integer(row));
}

} // namespace tensorspool::runtime
