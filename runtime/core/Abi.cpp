#include "tensorspool/runtime/Abi.h"

#include "LoopProducts.h"
#include "Tiles.h"
#include "tensorspool/runtime/Stopwatch.h"
#include "tensorspool/runtime/Tapes.h"
#include "tensorspool/runtime/Threads.h"
#include "tensorspool/runtime/WrongHint.h"

#include <cstring>
#include <memory>
#include <stdexcept>

namespace tensorspool::runtime {
namespace {

/// Runs `work`, and leaves the program if it throws.
template <class Work>
[[gnu::always_inline]] inline auto guarded(Frame* frame, Work work) {
  try {
    return work();
  } catch (...) {
    frame->error = std::current_exception();
  }
  _longjmp(frame->exit, 1);
}

/// On the stack for all but the widest ops. Only the items in use are ever constructed.
template <class T>
class FewOf {
public:
  explicit FewOf(size_t count)
      : items_(count <= kFew ? reinterpret_cast<T*>(few_) : std::allocator<T>().allocate(count), count) {
    std::uninitialized_default_construct(items_.begin(), items_.end());
  }
  FewOf(const FewOf&) = delete;
  [[gnu::always_inline]] ~FewOf() {
    std::destroy(items_.begin(), items_.end());
    if (items_.size() > kFew)
      std::allocator<T>().deallocate(items_.data(), items_.size());
  }
  std::span<T> operator*() const { return items_; }

private:
  static constexpr size_t kFew = 16;
  alignas(T) std::byte few_[kFew * sizeof(T)];
  std::span<T> items_;
};

struct Operand {
  Operand(const int64_t*& described, const int64_t*& words)
      : source(static_cast<Source>(described[0])), owner(described[1]), donated(described[2] != 0),
        dtype(static_cast<DType>(described[3])) {
    int64_t rank = described[4];
    described += 5;
    if (source == Source::View)
      std::memcpy(&data, words++, sizeof data);
    for (; rank > 0; --rank, ++described)
      shape.append(*described < 0 ? *words++ : *described);
  }

  /// Builds the tensor in `spare`, unless it exists already.
  [[gnu::always_inline]] Tensor& in(Frame& frame, Tensor& spare) const {
    Tensor* held = owner >= 0          ? frame.slots + owner
                   : owner == kNoOwner ? nullptr
                                       : const_cast<Tensor*>(frame.constants + constantOwner(owner));
    if (source == Source::Whole)
      return *held;
    if (source == Source::Zeros)
      return spare = Tensor::zeros(dtype, shape);
    void* elements = data;
    if (source == Source::Fresh) {
      Ref<Buffer> buffer = make<Buffer>(dtype, shape.size());
      elements = buffer->data();
      Layout::ownerOf(spare) = std::move(buffer);
    } else if (held) {
      Layout::ownerOf(spare) = donated ? std::move(Layout::ownerOf(*held)) : Layout::ownerOf(*held);
    }
    Layout::become(spare, dtype, shape, elements);
    return spare;
  }

  Source source;
  int64_t owner;
  bool donated;
  DType dtype;
  void* data = nullptr;
  Shape shape;
};

[[noreturn, gnu::cold, gnu::noinline]] void failShape(const Shape& found, const Shape& traced) {
  std::ostringstream text;
  text << "The result has shape " << found << ", but the traced graph says " << traced;
  throw WrongHint(text.str());
}

void checkResult(const Tensor& result, DType dtype, int64_t rank, const int64_t* dims) {
  if (result.dtype() != dtype)
    fail(Code::InvalidArgument, "The result has type ", result.dtype(), ", but ", dtype, " was expected");
  bool fits = rank < 0 || rank == result.rank();
  for (int axis = 0; fits && axis < rank; ++axis)
    fits = dims[axis] < 0 || dims[axis] == result.dim(axis);
  if (!fits)
    failShape(result.shape(), Shape(std::span(dims, rank)));
}

void runSite(Frame& frame, const int64_t* described, const int64_t* words, bool keepResults) {
  int64_t index = *described++, count = *described++;
  const Site& site = frame.program.image().sites[index];
  try {
    Stopwatch::InKernel timed(site);
    FewOf<Tensor> spares(count), outputs(site.resultTypes.size());
    FewOf<Tensor*> inputs(count);
    uint64_t donated = 0;
    for (int64_t at = 0; at < count; ++at) {
      Operand operand(described, words);
      (*inputs)[at] = &operand.in(frame, (*spares)[at]);
      donated |= at < 64 ? uint64_t{operand.donated} << at : 0;
    }
    KernelCall call(site, *inputs, donated, *outputs, &frame.state(index), frame.host);
    if (const Kernel* kernel = frame.kernel(index))
      kernel->run(call);
    else
      call.runOnHost();
    for (size_t at = 0; keepResults && at < site.resultTypes.size(); ++at) {
      Tensor& result = (*outputs)[at];
      int64_t slot = *described++, rank = *described++;
      checkResult(result, site.resultTypes[at], rank, described);
      described += std::max<int64_t>(rank, 0);
      if (!result.owner())
        result = result.clone();
      Layout::become(frame.slots[slot], result.dtype(), result.shape(), result.data());
      Layout::ownerOf(frame.slots[slot]) = std::move(Layout::ownerOf(result));
    }
  } catch (Error& error) {
    if (error.origin.op.empty())
      error.origin = site.origin;
    throw;
  } catch (const std::bad_alloc&) {
    throw Error(Code::ResourceExhausted, "Out of memory", site.origin);
  } catch (const std::length_error&) {
    throw Error(Code::ResourceExhausted, "Out of memory", site.origin);
  }
}

/// Too large a buffer would stay with a small result for as long as that lives.
bool canReuse(const Tensor& old, int64_t count, DType dtype) {
  if (!old.isWritable() || holdsObjects(old.dtype()))
    return false;
  int64_t room = static_cast<Buffer*>(old.owner())->capacity() / sizeOf(dtype);
  return count <= room && room / 4 <= count + 1024;
}

List& listAt(const Tensor* handle) { return static_cast<List&>(*handle->data<Object*>()[0]); }

} // namespace

Cursor Layout::cursorOf(List& list, DType dtype, const Shape& item) {
  if (!list.isDense() || list.dtype_ != dtype || list.denseShape_ != item ||
      !compatible(list.declaredShape_, item))
    return {};
  bool writable = list.isUnique() && list.storage_->isUnique();
  int64_t room = list.maxLength_ < 0 ? list.capacity_ : std::min(list.capacity_, list.maxLength_);
  return {&list, list.data_, list.isSet_, list.length_, writable ? std::min<int64_t>(room, INT32_MAX) : 0};
}

void* Layout::newItem(List& list, int64_t index, DType dtype, const Shape& shape) {
  if (!list.isUnique() || list.dtype_ != dtype || static_cast<uint64_t>(index) >= list.items_.size() ||
      shape.rank() > List::Item::kMostDims ||
      (list.declaredShape_.hasRank() && !compatible(list.declaredShape_, shape)))
    return nullptr;
  Ref<Buffer> buffer = make<Buffer>(dtype, shape.size());
  List::Item& item = list.items_[index];
  item.rank = shape.rank();
  std::ranges::copy(shape, item.dims);
  item.data = buffer->data();
  item.owner = std::move(buffer);
  return item.data;
}

void* tensorspool_new_item(Frame* frame, Tensor* handle, int64_t index, const int64_t* described,
                           const int64_t* words) {
  return guarded(frame, [&] {
    Operand item(described, words);
    Object* list = handle->data<Object*>()[0];
    bool isOurs = list && list == handle->owner() && typeid(*list) == typeid(List);
    return isOurs ? Layout::newItem(listAt(handle), index, item.dtype, item.shape) : nullptr;
  });
}

void tensorspool_call(Frame* frame, const int64_t* call, const int64_t* words) {
  guarded(frame, [&] { runSite(*frame, call, words, true); });
}

void tensorspool_refuse(Frame* frame, const int64_t* call, const int64_t* words) {
  guarded(frame, [&] { runSite(*frame, call, words, false); });
  tensorspool_fail(frame, call[0], "The inputs do not fit this op");
}

void tensorspool_fail(Frame* frame, int64_t site, const char* message) {
  guarded(frame,
          [&] { throw Error(Code::InvalidArgument, message, frame->program.image().sites[site].origin); });
  __builtin_unreachable();
}

void tensorspool_cancel(Frame* frame) {
  guarded(frame, [] { fail(Code::Cancelled, "The call was interrupted"); });
  __builtin_unreachable();
}

void* tensorspool_store(Frame* frame, Tensor* slot, const int64_t* described, const int64_t* words) {
  return guarded(frame, [&] {
    Operand operand(described, words);
    if (operand.source == Source::Fresh && canReuse(*slot, operand.shape.size(), operand.dtype)) {
      std::byte* data = static_cast<Buffer*>(slot->owner())->data();
      Layout::become(*slot, operand.dtype, operand.shape, data);
      return data;
    }
    Tensor spare;
    Tensor& value = operand.in(*frame, spare);
    bool movable = value.owner() && (operand.donated || &value == &spare);
    *slot = movable ? std::move(value) : Tensor(value);
    return slot->data();
  });
}

void* tensorspool_own(Frame* frame, Tensor* slot) {
  guarded(frame, [&] { slot->makeWritable(); });
  return slot->data();
}

void tensorspool_release(Tensor* slot) { Layout::ownerOf(*slot) = {}; }

void tensorspool_swap(Tensor* slot, Tensor* other) { std::swap(*slot, *other); }

void tensorspool_after_read(Tensor* list, const Tensor* item, Cursor* cursor) {
  Object* object = list->data<Object*>()[0];
  List* items = typeid(*object) == typeid(List) ? &listAt(list) : listToPop(object);
  *cursor = items ? Layout::cursorOf(*items, item->dtype(), item->shape()) : Cursor{};
}

void* tensorspool_after_write(Tensor* handle, int64_t index, Cursor* cursor) {
  List& list = listAt(handle);
  index = index < 0 ? list.length() - 1 : index;
  *cursor = Layout::cursorOf(list, list.dtype(), list.shapeAt(index));
  return const_cast<void*>(list.dataAt(index));
}

void* tensorspool_after_append(Tensor* handle, int64_t count, Cursor* cursor) {
  List& list = listAt(handle);
  *cursor = Layout::cursorOf(list, list.dtype(), list.denseShape());
  return const_cast<void*>(list.dataAt(list.length() - count));
}

void tensorspool_multiply(Frame* frame, const Product* product) {
  guarded(frame, [&] { multiply(*frame, *product); });
}

void tensorspool_multiply_batch(Frame* frame, const ProductBatch* batch) {
  guarded(frame, [&] { multiplyBatch(*frame, *batch); });
}

const void* tensorspool_multiply_ahead(Frame* frame, const Product* product, Tensor* batch, int64_t index,
                                       int64_t count) {
  return guarded(frame,
                 [&] { return multiplyAhead(*frame, *product, Layout::ownerOf(*batch), index, count); });
}

void tensorspool_multiply_later(Frame* frame, const Product* product, Tensor* backlog) {
  guarded(frame, [&] { multiplyLater(*frame, *product, Layout::ownerOf(*backlog)); });
}

void tensorspool_finish_products(Frame* frame, Tensor* backlog, void* sum) {
  guarded(frame, [&] { finishProducts(*frame, Layout::ownerOf(*backlog), sum); });
}

void tensorspool_in_parallel(Frame* frame, Part part, void* record, int64_t count, int64_t cycles) {
  guarded(frame, [&] {
    parallelFor(count, cycles, [&](int64_t begin, int64_t end) { part(frame, record, begin, end); });
  });
}

void* tensorspool_run_tiles(Frame* frame, Part part, void* record, const Tiles* tiles) {
  return guarded(frame, [&] { return runTiles(*frame, part, record, *tiles) ? frame : nullptr; });
}

void tensorspool_give_up(Frame* frame) {
  guarded(frame, [] { fail(Code::Internal, "A tile gave up"); });
  __builtin_unreachable();
}

} // namespace tensorspool::runtime
