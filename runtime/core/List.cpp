#include "tensorspool/runtime/List.h"

#include "tensorspool/runtime/Abi.h"
#include "tensorspool/runtime/Tapes.h"

#include <cstring>
#include <functional>
#include <typeinfo>

namespace tensorspool::runtime {
namespace {

/// From this size on, a reference to an element is cheaper than a copy of it.
constexpr int64_t kLargeElementBytes = 8192;
/// Room for the first elements of a growing list.
constexpr int64_t kFirstBytes = 4096, kFirstElements = 256;
/// Up to this size, a list that is appended to grows eightfold, and so copies less.
constexpr int64_t kShortListBytes = 1 << 20;
/// The most to reserve on the guess that all elements will be like the first.
constexpr double kGuessedBytes = 1 << 30;

struct WholeTensor final : Object {
  explicit WholeTensor(Tensor tensor) : tensor(std::move(tensor)) {}
  const Tensor tensor;
};

} // namespace

List::Item::Item(Tensor tensor) {
  if (!tensor.hasValue())
    return;
  data = tensor.data();
  rank = tensor.rank();
  if (rank > kMostDims) {
    owner = make<WholeTensor>(std::move(tensor));
    return;
  }
  std::ranges::copy(tensor.shape(), dims);
  owner = std::move(Layout::ownerOf(tensor));
}

Shape List::Item::shape() const {
  return rank > kMostDims ? static_cast<WholeTensor&>(*owner).tensor.shape()
                          : Shape(std::span(dims, std::max<int64_t>(rank, 0)));
}

Tensor List::Item::tensor(DType dtype) const {
  if (!hasValue())
    return {};
  return rank > kMostDims ? static_cast<WholeTensor&>(*owner).tensor : Tensor(dtype, shape(), owner, data);
}

List::List(DType dtype, const Shape& declaredShape, int64_t length, int64_t maxLength)
    : dtype_(dtype), declaredShape_(declaredShape), length_(length), maxLength_(maxLength) {}

List::List(const List& other)
    : Object(other), dtype_(other.dtype_), declaredShape_(other.declaredShape_), length_(other.length_),
      maxLength_(other.maxLength_), denseShape_(other.denseShape_), data_(other.data_), isSet_(other.isSet_),
      elementBytes_(other.elementBytes_), items_(other.items_) {
  if (isDense())
    moveToFreshStorage(length_);
}

Ref<List> List::ofRows(Tensor rows, const Shape& declaredShape) {
  Ref<List> list = make<List>(rows.dtype(), declaredShape, rows.dim(0));
  Shape shape = rows.shape().from(1);
  if (holdsObjects(rows.dtype())) {
    for (int64_t index = 0; index < rows.dim(0); ++index)
      list->set(index, rows.view(shape, index * shape.size()));
    return list;
  }
  if (!rows.owner())
    rows = rows.clone();
  list->denseShape_ = shape;
  list->elementBytes_ = shape.size() * sizeOf(rows.dtype());
  list->capacity_ = rows.isWritable() ? rows.dim(0) : 0;
  list->storage_ = Ref<Object>::share(rows.owner());
  list->data_ = rows.data();
  list->flags_ = make<Buffer>(DType::Bool, rows.dim(0));
  list->isSet_ = reinterpret_cast<bool*>(list->flags_->data());
  std::fill_n(list->isSet_, rows.dim(0), true);
  return list;
}

Ref<List> List::ofItems(DType dtype, std::vector<Tensor> items, const Shape& declaredShape) {
  Ref<List> list = make<List>(dtype, declaredShape, std::ssize(items));
  list->items_.reserve(items.size());
  for (Tensor& item : items)
    list->items_.emplace_back(std::move(item));
  return list;
}

int64_t List::nextSet(int64_t index) const {
  if (isDense()) {
    const void* found = std::memchr(isSet_ + index, true, length_ - index);
    return found ? static_cast<const bool*>(found) - isSet_ : length_;
  }
  if (items_.empty())
    return length_;
  return std::find_if(items_.begin() + index, items_.end(), std::mem_fn(&Item::hasValue)) - items_.begin();
}

int64_t List::setCount() const {
  if (!isDense())
    return std::ranges::count_if(items_, &Item::hasValue);
  // Eight flags at a time: the product sums the bytes of a word in its highest one.
  int64_t count = 0, index = 0;
  for (uint64_t word; index + 8 <= length_; index += 8) {
    std::memcpy(&word, isSet_ + index, 8);
    count += word * 0x0101010101010101 >> 56;
  }
  return count + std::count(isSet_ + index, isSet_ + length_, true);
}

Tensor List::borrow(int64_t index) const {
  if (!isDense())
    return items_[index].tensor(dtype_);
  return Tensor(dtype_, denseShape_, {}, data_ + index * elementBytes_);
}

Tensor List::get(int64_t index) const {
  // A view would make the next write copy the whole list.
  return isDense() ? borrow(index).clone() : items_[index].tensor(dtype_);
}

void List::set(int64_t index, const Tensor& item) {
  if (!isDense() && items_.empty() && suitsDenseStorage(item))
    becomeDense(item.shape());
  if (isDense() && item.shape() != denseShape_)
    becomeGeneral();
  if (!isDense()) {
    Item kept(item);
    items_.resize(length_);
    items_[index] = std::move(kept);
    return;
  }
  copyElements(dtype_, denseSlotToUpdate(index), item.data(), item.size());
  isSet_[index] = true;
}

void List::clear(int64_t index) {
  if (isDense())
    becomeGeneral();
  items_.resize(length_);
  items_[index].owner = {};
  items_[index].rank = Item::kCleared;
}

void* List::denseSlotToUpdate(int64_t index) {
  if (index >= capacity_ || !storage_->isUnique()) {
    ++counters().listCopies;
    moveToFreshStorage(std::max(length_, capacity_));
  }
  return data_ + index * elementBytes_;
}

void List::redeclare(const Shape& declaredShape) {
  declaredShape_ = declaredShape;
  maxLength_ = -1;
}

void List::push(const Tensor& item) {
  if (length_ == 0 && !isDense() && item.owner() && item.bytes() >= kLargeElementBytes) {
    items_.emplace_back(item);
    length_ = 1;
    return;
  }
  if (isDense())
    makeRoomToAppend(1);
  resize(length_ + 1);
  set(length_ - 1, item);
}

void List::appendRows(const Tensor& rows) {
  if (!isDense())
    becomeDense(rows.shape().from(1));
  int64_t first = length_;
  makeRoomToAppend(rows.dim(0));
  resize(first + rows.dim(0));
  if (rows.dim(0) > 0)
    copyElements(dtype_, denseSlotToUpdate(first), rows.data(), rows.size());
  std::fill(isSet_ + first, isSet_ + length_, true);
}

void List::makeRoomToAppend(int64_t count) {
  if (length_ + count > capacity_ && length_ * std::max<int64_t>(elementBytes_, 8) < kShortListBytes)
    moveToFreshStorage(std::max(8 * length_, length_ + count));
}

void List::resize(int64_t length) {
  if (isDense() && length > length_) {
    if (length > capacity_)
      moveToFreshStorage(std::max(length, 2 * length_));
  } else if (isDense()) {
    std::fill(isSet_ + length, isSet_ + length_, false);
  } else if (!items_.empty()) {
    items_.resize(length);
  }
  length_ = length;
}

bool List::anySet() const {
  if (isDense())
    return std::memchr(isSet_, true, length_) != nullptr;
  return std::ranges::any_of(items_, &Item::hasValue);
}

Tensor List::denseRows() const {
  Tensor rows(dtype_, Shape{length_}.append(denseShape_), storage_, data_);
  const auto* unset = static_cast<const bool*>(std::memchr(isSet_, false, length_));
  if (!unset)
    return rows;
  rows = rows.clone();
  for (int64_t index = unset - isSet_; index < length_; ++index)
    if (!isSet_[index])
      std::memset(rows.data() + index * elementBytes_, 0, elementBytes_);
  return rows;
}

bool List::suitsDenseStorage(const Tensor& first) const {
  return !holdsObjects(dtype_) && first.rank() < kMaxRank &&
         (declaredShape_.isFull() || static_cast<double>(length_) * first.bytes() < kGuessedBytes);
}

void List::becomeDense(const Shape& shape) {
  elementBytes_ = shape.size() * sizeOf(dtype_);
  moveToFreshStorage(
      std::max(length_, std::min(kFirstBytes / std::max<int64_t>(elementBytes_, 1), kFirstElements)));
  denseShape_ = shape;
}

void List::becomeGeneral() {
  std::vector<Item> items(length_);
  for (int64_t index = 0; index < length_; ++index)
    if (isSet_[index])
      items[index] = Item(get(index));
  items_ = std::move(items);
  denseShape_ = Shape::unranked();
  storage_ = {};
  flags_ = {};
  data_ = nullptr;
  isSet_ = nullptr;
  capacity_ = 0;
}

void List::moveToFreshStorage(int64_t capacity) {
  int64_t bytes;
  if (__builtin_mul_overflow(capacity, elementBytes_, &bytes))
    fail(Code::ResourceExhausted, "Out of memory when allocating ", capacity, " elements of ", elementBytes_,
         " bytes");
  Ref<Buffer> storage = make<Buffer>(DType::UInt8, bytes), flags = make<Buffer>(DType::Bool, capacity);
  int64_t kept = isSet_ ? length_ : 0;
  copyElements(DType::UInt8, storage->data(), data_, kept * elementBytes_);
  copyElements(DType::Bool, flags->data(), isSet_, kept);
  zeroElements(DType::Bool, flags->data() + kept, capacity - kept);
  data_ = storage->data();
  isSet_ = reinterpret_cast<bool*>(flags->data());
  storage_ = std::move(storage);
  flags_ = std::move(flags);
  capacity_ = capacity;
}

const List& listIn(const Tensor& handle) {
  require(handle.dtype() == DType::Variant && handle.rank() == 0,
          "Input list must be a scalar, but has shape ", handle.shape());
  Object* object = handle.data<Object*>()[0];
  const List* list = object && typeid(*object) == typeid(List) ? static_cast<List*>(object) : asList(object);
  require(list != nullptr, "Input handle is not a list");
  return *list;
}

Ref<List> takeList(Tensor handle) {
  auto list = Ref<List>::share(const_cast<List*>(&listIn(handle)));
  handle = {};
  if (list->isUnique())
    return list;
  counters().listCopies += list->length() > 0;
  return make<List>(*list);
}

} // namespace tensorspool::runtime
