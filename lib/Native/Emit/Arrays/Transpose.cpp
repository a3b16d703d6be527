#include "Code.h"

#include <llvm/Analysis/VectorUtils.h>

namespace tensorspool::native {

namespace {

constexpr int64_t kSmallest = 1024, kSmallestForThreads = 1 << 17;

int sideOf(const Code& code, DType dtype) {
  return std::min(code.lanesFor(dtype == DType::Complex64 ? DType::Int64 : dtype), 8);
}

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

std::optional<int> Code::transposedAxis(const Array& array) {
  int along = array.innerAxis(), lanes = sideOf(*this, array.dtype);
  if (isScalar || array.kind != Array::Memory || array.isContiguous() || along < 0 ||
      array.size().value_or(kSmallest) < kSmallest || sizeOf(array.dtype) < 4 ||
      array.dtype == DType::Complex128)
    return std::nullopt;
  auto mayFillVector = [&](Ir count) { return known(count).value_or(lanes) >= lanes; };
  if (mayFillVector(array.strides[along]) && mayFillVector(array.dims[along]))
    for (int across = along - 1; across >= 0; --across)
      if (known(array.strides[across]) == 1 && mayFillVector(array.dims[across]))
        return across;
  return std::nullopt;
}

bool Code::copyTransposed(const Array& from, const Array& to) {
  std::optional<int> found = transposedAxis(from);
  if (!found || known(stridesOf(to)[from.innerAxis()]) != 1)
    return false;
  if (from.dtype == DType::Complex64) {
    std::array words{from, to};
    words[0].dtype = words[1].dtype = DType::Int64;
    return copyTransposed(words[0], words[1]);
  }
  int along = from.innerAxis(), across = *found, lanes = sideOf(*this, from.dtype);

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
  auto moveSquares = [&] {
    Dims squares = from.dims;
    for (int axis : {across, along})
      squares[axis] = CreateUDiv(add(from.dims[axis], index(lanes - 1)), index(lanes));
    if (from.size().value_or(kSmallestForThreads) < kSmallestForThreads)
      return forElements(squares, -1, 1, false, moveSquare);
    int outer = llvm::find_if(squares, [](Ir count) { return known(count) != 1; }) - squares.begin();
    Ir cycles = mul(product(llvm::ArrayRef(squares).drop_front(outer + 1)), index(lanes * lanes));
    inParallel(squares[outer], cycles, [&](Ir begin, Ir end) {
      squares[outer] = sub(end, begin);
      forElements(squares, -1, 1, false, [&](Index at) {
        at.at[outer] = add(begin, at.at[outer]);
        moveSquare(at);
      });
    });
  };
  Ir hasSquare =
      both(CreateICmpSGE(from.dims[across], index(lanes)), CreateICmpSGE(from.dims[along], index(lanes)));
  if (known(hasSquare)) {
    moveSquares();
    return true;
  }
  when(hasSquare, moveSquares);
  when(CreateNot(hasSquare), [&] {
    forElements(from.dims, -1, 1, false, [&](const Index& at) { store(to, at, element(from, at)); });
  });
  return true;
}

} // namespace tensorspool::native
