// What generated code calls, and the fields that it reads and writes by itself.
//
// Generated code has nothing to clean up: whatever a call owns is in its frame's slots. So a function here
// that fails does not return, but jumps straight back to Program::run.
#pragma once

#include "tensorspool/runtime/List.h"
#include "tensorspool/runtime/Program.h"

#include <csetjmp>
#include <functional>

namespace tensorspool::runtime {

/// One call of a program. Its arguments start in the first slots, and its results end there.
struct Frame {
  Tensor* slots;
  std::byte* scratch;
  const Tensor* constants;
  const std::atomic<bool>* interrupt;
  /// For the tiles that a thread runs side by side in lanes.
  std::byte* privateMemory;

  const Program& program;
  Host* host;
  std::exception_ptr error;
  std::jmp_buf exit;

  /// Runs generated code in a new frame that starts with these slots. Throws what the code raises.
  static void run(const Program& program, std::span<Tensor> slots, const RunOptions& options,
                  const std::function<void(Frame*)>& code);

  const Kernel* kernel(int64_t site) const { return program.kernels_[site]; }
  SiteState& state(int64_t site) const { return *program.states_[site]; }
};

/// Tensors are described to the runtime by constant words, so that a call costs little code:
///
///     operand   source, owner, donated, dtype, rank, dimensions...
///     result    slot, rank, dimensions...
///     call      site, operand count, operands..., results...
///
/// An owner is a slot, kNoOwner, or constantOwner(). What only a run knows comes in order from a second
/// array: a View's address, then each of the operand's dimensions that is given as -1.
enum class Source : int64_t {
  Whole, ///< The owner's own tensor.
  View,  ///< Contiguous elements at an address.
  Fresh, ///< New memory, which generated code fills afterwards.
  Zeros, ///< Stands in for an operand of which only the shape matters.
};
inline constexpr int64_t kNoOwner = -1;
/// Its own inverse.
constexpr int64_t constantOwner(int64_t index) { return -2 - index; }

/// The part of a dense list that generated code may touch without asking.
struct Cursor {
  List* list;
  std::byte* data;
  bool* isSet;
  int64_t length; ///< 0 unless the list is dense, with the shape of the item that was last passed.
  int64_t room;   ///< How many slots may be written: 0 unless nobody else refers to the list or its storage.
};

/// A product as in Gemm.h. Where `packed` is a slot, it keeps b in the kernel's layout from call to call.
struct Product {
  int64_t m, n, k;
  const void* a;
  int64_t aRowStride, aColumnStride;
  const void* b;
  int64_t bRowStride, bColumnStride;
  void* c;
  int64_t packed, accumulate, isDouble;
};

/// Products whose results follow each other. `rank` axes follow.
struct ProductBatch {
  struct Axis {
    int64_t extent, aStride, bStride;
  };
  Product first;
  int64_t rank;
};

enum class ComplexFunction : int64_t { Sqrt, Log, Sinh, Cosh, Tanh, Pow };

/// A function of generated code that does the items [begin, end) of some work.
using Part = void (*)(Frame* frame, void* record, int64_t begin, int64_t end);

/// A parallel region. `listCount` more words follow, which are the slots of empty lists. Each tile appends
/// rows to those, which end up in the order of the tiles.
struct Tiles {
  int64_t count;
  int64_t cycles; ///< For each. If 0, the first is timed.
  int64_t privateBytes;
  int64_t raises, callsNothing;
  int64_t listCount;
};

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Winvalid-offsetof"
struct Layout {
  static constexpr int64_t kTensorData = offsetof(Tensor, data_);
  static constexpr int64_t kTensorDims = offsetof(Tensor, shape_) + offsetof(Shape, dims_);
  static constexpr int64_t kListLength = offsetof(List, length_);
  static constexpr int64_t kListDims = offsetof(List, denseShape_) + offsetof(Shape, dims_);
  static constexpr int64_t kFrameSlots = offsetof(Frame, slots);
  static constexpr int64_t kFrameScratch = offsetof(Frame, scratch);
  static constexpr int64_t kFrameConstants = offsetof(Frame, constants);
  static constexpr int64_t kFrameInterrupt = offsetof(Frame, interrupt);
  static constexpr int64_t kFramePrivateMemory = offsetof(Frame, privateMemory);

  static Ref<Object>& ownerOf(Tensor& tensor) { return tensor.owner_; }
  /// Copying a whole Shape costs more than most small kernels do.
  static void become(Tensor& tensor, DType dtype, const Shape& shape, void* data) {
    tensor.dtype_ = dtype;
    tensor.data_ = data;
    tensor.shape_.rank_ = 0;
    tensor.shape_.append(shape);
  }
  static void* newItem(List& list, int64_t index, DType dtype, const Shape& shape);
  static Cursor cursorOf(List& list, DType dtype, const Shape& item);
};
#pragma GCC diagnostic pop

extern "C" {
/// Runs a site's kernel, and checks its results against the shapes that the compiler counts on.
void tensorspool_call(Frame* frame, const int64_t* call, const int64_t* words);
/// Runs a site's kernel on operands that are known to be wrong, for the error that it raises.
[[noreturn]] void tensorspool_refuse(Frame* frame, const int64_t* call, const int64_t* words);
/// Raises InvalidArgument.
[[noreturn]] void tensorspool_fail(Frame* frame, int64_t site, const char* message);
[[noreturn]] void tensorspool_cancel(Frame* frame);
/// Makes the tile fail, in a region whose errors the unsplit code words.
[[noreturn]] void tensorspool_give_up(Frame* frame);

/// Puts an operand in a slot, and returns its elements. A Fresh one reuses the slot's buffer if it can.
void* tensorspool_store(Frame* frame, Tensor* slot, const int64_t* operand, const int64_t* words);
/// Makes the slot the only owner of its elements, and returns them.
void* tensorspool_own(Frame* frame, Tensor* slot);
void tensorspool_release(Tensor* slot);
void tensorspool_swap(Tensor* slot, Tensor* other);

/// These follow a kernel that has just read `item` from a list, or written slot `index` of it; -1 is the
/// last.
void tensorspool_after_read(Tensor* list, const Tensor* item, Cursor* cursor);
void* tensorspool_after_write(Tensor* list, int64_t index, Cursor* cursor);
/// The same for `count` rows appended to a dense list. Returns the first.
void* tensorspool_after_append(Tensor* list, int64_t count, Cursor* cursor);

/// Gives a slot of a general list a Fresh item, and returns its elements. Null where the kernel must decide.
void* tensorspool_new_item(Frame* frame, Tensor* list, int64_t index, const int64_t* item,
                           const int64_t* words);

void tensorspool_multiply(Frame* frame, const Product* product);
void tensorspool_multiply_batch(Frame* frame, const ProductBatch* batch);
/// For an `a` that is matrix `index` of `count` contiguous ones, with `product->a` the first of them. Returns
/// the result, from a batch of neighbours that `batch` keeps between calls.
const void* tensorspool_multiply_ahead(Frame* frame, const Product* product, Tensor* batch, int64_t index,
                                       int64_t count);
/// For a product that a loop adds to a sum of one shape. It may wait in `backlog` for those of later steps.
void tensorspool_multiply_later(Frame* frame, const Product* product, Tensor* backlog);
/// Adds what still waits.
void tensorspool_finish_products(Frame* frame, Tensor* backlog, void* sum);

/// Applies the C library's function to `lanes` complex numbers in place. `parts` holds their real parts,
/// their imaginary parts, and the same for the exponents of a power.
void tensorspool_complex_function(ComplexFunction function, int64_t isDouble, void* parts, int64_t lanes);

/// parallelFor(), for a part of generated code that cannot fail.
void tensorspool_in_parallel(Frame* frame, Part part, void* record, int64_t count, int64_t cycles);
/// Runs the part on ranges of tiles, each in a frame that starts as a copy of this one. If one fails, raises
/// the error of the first that does, or returns null if the region does not raise.
void* tensorspool_run_tiles(Frame* frame, Part part, void* record, const Tiles* tiles);
}

} // namespace tensorspool::runtime
