#include "Code.h"

#include <llvm/Analysis/VectorUtils.h>

namespace tensorspool::native {

namespace {

constexpr int64_t kSmallest = 1024, kSmallestForThreads = 1 << 17;

/// Each round interleaves the upper half of the rows with the lower.
void transpose(Code& code, llvm::SmallVector<Ir>& rows) {
  int lanes = rows.size();
  llvm::SmallVector<int, 16> picks = llvm::createInterleaveMask(lanes, 2);
  for (int done = 1; done < lanes; done *= 2) {
    llvm::SmallVector<Ir> next;
    for (int row = 0; row < lanes; ++row)
      next.push_back(code.CreateShuffleVector(rows[row / 2], rows[(row + lanes) / 2],
                                              llvm::ArrayRef(picks).slice(row % 2 * lanes, lanes)));
    rows = next;
  }
}

} // namespace

bool Code::copyTransposed(const Array& from, const Array& to) {
  if (from.dtype == DType::Complex64 && from.kind == Array::Memory) {
    std::array words{from, to};
    words[0].dtype = words[1].dtype = DType::Int64;
    return copyTransposed(words[0], words[1]);
  }
  int along = from.innerAxis(), across = along - 1, lanes = std::min(lanesFor(from.dtype), 8);
  if (isScalar || from.kind != Array::Memory || from.size().value_or(0) < kSmallest ||
      sizeOf(from.dtype) < 4 || isComplex(from.dtype))
    return false;
  Dims strides = stridesOf(from);
  while (across >= 0 && (known(strides[across]) != 1 || known(from.dims[across]) < lanes))
    --across;
  if (across < 0 || known(strides[along]).value_or(lanes) < lanes || known(from.dims[along]) < lanes ||
      known(stridesOf(to)[along]) != 1)
    return false;

  auto moveSquare = [&](Index at) {
    // The last square of an axis steps back, to end with it.
    for (int axis : {across, along})
      at.at[axis] = CreateBinaryIntrinsic(llvm::Intrinsic::smin, mul(at.at[axis], index(lanes)),
                                          sub(from.dims[axis], index(lanes)));
    auto vectorAt = [&](int axis, int other, int line) {
      Index vector{.at = at.at, .axis = axis, .lanes = lanes};
      vector.at[other] = add(at.at[other], index(line));
      return vector;
    };
    auto lines = llvm::map_to_vector(llvm::seq(lanes),
                                     [&](int line) { return element(from, vectorAt(across, along, line)); });
    transpose(*this, lines);
    for (int line = 0; line < lanes; ++line)
      store(to, vectorAt(along, across, line), lines[line]);
  };
  Dims squares = from.dims;
  for (int axis : {across, along})
    squares[axis] = index(llvm::divideCeil(*known(from.dims[axis]), lanes));
  if (from.size() < kSmallestForThreads) {
    forElements(squares, -1, 1, false, moveSquare);
    return true;
  }
  int outer = llvm::find_if(squares, [](Ir count) { return known(count) != 1; }) - squares.begin();
  inParallel(squares[outer], index(*from.size() / *known(squares[outer])), [&](Ir begin, Ir end) {
    squares[outer] = sub(end, begin);
    forElements(squares, -1, 1, false, [&](Index at) {
      at.at[outer] = add(begin, at.at[outer]);
      moveSquare(at);
    });
  });
  return true;
}

} // namespace tensorspool::native
