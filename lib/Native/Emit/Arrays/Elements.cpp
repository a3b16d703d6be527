// Reading and writing the elements of an Array, of each of its kinds.
#include "Code.h"

namespace tensorspool::native {

namespace {

/// Up to this size, separate scalars beat a vector that is taken apart again and again.
constexpr int64_t kScalarElements = 4;
constexpr int64_t kMostScalars = 16;
constexpr int64_t kMostVectors = 8;
constexpr int64_t kMostInLane = 64;
/// Where each thread of a team has a copy.
constexpr int64_t kMostInEachThread = 8;
/// From this size on, the C library copies faster than a plain loop.
constexpr int64_t kLongCopyBytes = 1024;
/// Elements that lie up to this far apart are picked out of whole vectors.
constexpr int64_t kLargestSpacing = 4;

Dims rowMajor(Code& code, const Dims& dims) {
  Dims strides(dims.size(), code.index(1));
  for (int axis = std::ssize(dims) - 2; axis >= 0; --axis)
    strides[axis] = code.mul(strides[axis + 1], dims[axis + 1]);
  return strides;
}

Ir dot(Code& code, const Dims& at, const Dims& strides) {
  Ir sum = code.index(0);
  for (auto [coordinate, stride] : llvm::zip(at, strides))
    sum = code.add(sum, code.mul(coordinate, stride));
  return sum;
}

/// A masked store is slow on some CPUs, and a masked load must wait until earlier stores have finished.
bool needsMask(const Array& memory, const Index& at) {
  return at.active && !(memory.isPadded && at.lanes * sizeOf(memory.dtype) <= kPaddingBytes);
}

} // namespace

std::optional<int64_t> Array::size() const {
  int64_t count = 1;
  for (Ir dim : dims)
    if (!known(dim) || llvm::MulOverflow(count, *known(dim), count))
      return std::nullopt;
  return ranked ? std::optional(count) : std::nullopt;
}

runtime::Shape Array::shape() const {
  runtime::Shape shape = ranked ? runtime::Shape() : runtime::Shape::unranked();
  for (Ir dim : dims)
    shape.append(known(dim).value_or(-1));
  return shape;
}

int Array::innerAxis() const {
  int axis = rank() - 1;
  while (axis >= 0 && known(dims[axis]) == 1)
    --axis;
  return axis;
}

Dims Code::stridesOf(const Array& memory) {
  return memory.strides.empty() ? rowMajor(*this, memory.dims) : memory.strides;
}

Ir Code::addressOf(const Array& memory, const Index& at) {
  Ir position = at.flat ? at.at[0] : dot(*this, at.at, stridesOf(memory));
  return known(position) == 0 ? memory.data : CreateGEP(storedType(memory.dtype), memory.data, position);
}

Ir Code::loadSpaced(const Array& memory, const Index& at, int stride) {
  Array line{.kind = Array::Memory, .dtype = memory.dtype, .data = addressOf(memory, at)};
  auto vectorAt = [&](int start) {
    return load(line, {.at = {index(start)}, .axis = 0, .lanes = at.lanes, .flat = true});
  };
  if (stride == -1)
    return shuffle(vectorAt(1 - at.lanes), llvm::to_vector(llvm::reverse(llvm::seq(at.lanes))));
  // The last vector steps back, to end with the last element.
  int back = stride - 1, last = back * at.lanes;
  llvm::SmallVector<Ir> vectors;
  for (int start = 0; start <= last; start += at.lanes)
    vectors.push_back(vectorAt(start == last ? start - back : start));
  return shuffle(concatenate(vectors), llvm::map_to_vector(llvm::seq(at.lanes), [&](int lane) {
                   return lane * stride + (lane * stride >= last ? back : 0);
                 }));
}

bool Code::canMask(const Array& array, const Index& at) {
  return array.kind == Array::Memory && sizeOf(array.dtype) >= 4 && !isComplex(array.dtype) &&
         at.isVector() && at.step == 1 && !at.uniform && known(stridesOf(array)[at.axis]) == 1;
}

Ir Code::loadWhere(const Array& memory, const Index& at, Ir mask, Ir otherwise) {
  return CreateMaskedLoad(typeOf(memory.dtype, at.lanes), addressOf(memory, at),
                          llvm::Align(sizeOf(memory.dtype)), mask, spread(otherwise, at.lanes));
}

Ir Code::load(const Array& memory, const Index& at) {
  llvm::Align alignment(sizeOf(partOf(memory.dtype)));
  Ir stride =
      !at.isVector() ? index(0) : mul(index(at.step), at.flat ? index(1) : stridesOf(memory)[at.axis]);
  if (int64_t spacing = known(stride).value_or(0);
      (spacing == -1 || (spacing > 1 && spacing <= kLargestSpacing)) && at.lanes >= kLargestSpacing &&
      !at.active && !at.uniform)
    return loadSpaced(memory, at, spacing);
  if (known(stride) != 0 && known(stride) != 1)
    return perLane(at, [&](const Index& one) { return load(memory, one); });
  if (known(stride) == 1 && at.uniform) {
    Index plain = at;
    plain.uniform = nullptr;
    llvm::BasicBlock *same = block(), *varying = block(), *done = block();
    branchLikely(CreateNot(at.uniform), varying, same);
    SetInsertPoint(done);
    llvm::PHINode* value = CreatePHI(typeOf(memory.dtype, at.lanes), 2);
    for (llvm::BasicBlock* side : {same, varying}) {
      SetInsertPoint(side);
      value->addIncoming(spread(load(memory, side == same ? at.scalar() : plain), at.lanes), side);
      CreateBr(done);
    }
    SetInsertPoint(done);
    return value;
  }
  bool isVector = known(stride) == 1;
  llvm::Type* type = storedType(memory.dtype, isVector ? at.lanes : 1);
  Ir address = addressOf(memory, at);
  if (!isVector && isComplex(memory.dtype)) {
    llvm::Type* part = type->getScalarType();
    Ir first = CreateLoad(part, address);
    return complex(first, CreateLoad(part, CreateConstGEP1_64(part, address, 1)));
  }
  llvm::Constant* zeros = llvm::Constant::getNullValue(type);
  bool masked = isVector && needsMask(memory, at);
  Ir value = masked ? Ir(CreateMaskedLoad(type, address, alignment, storedMask(at, memory.dtype), zeros))
                    : CreateAlignedLoad(type, address, alignment);
  if (isVector && at.active && !masked)
    value = CreateSelect(storedMask(at, memory.dtype), value, zeros);
  return fromStored(value, memory.dtype);
}

Ir Code::pick(const Array& registers, const Index& at) {
  if (registers.size() == 1)
    return registers.chunks[0];
  Dims strides = at.flat ? Dims{index(1)} : rowMajor(*this, registers.dims);
  std::optional<int64_t> first = known(dot(*this, at.at, strides));
  if (!first || at.active || at.uniform || registers.chunks.empty()) {
    Array spilled{.kind = Array::Memory, .dtype = registers.dtype, .dims = registers.dims};
    spilled.data = variable(llvm::ArrayType::get(storedType(registers.dtype), *registers.size()));
    copy(registers, spilled);
    return load(spilled, at);
  }
  int64_t stride = at.isVector() ? at.step * *known(strides[at.axis]) : 0;
  llvm::SmallVector<Ir> sources;
  llvm::SmallVector<int> picks;
  for (int lane = 0; lane < at.lanes; ++lane) {
    int64_t position = *first + lane * stride;
    // Out of range only after a check that has failed.
    if (position < 0 || position >= registers.size())
      return zero(registers.dtype, at.lanes);
    const Ir* chunk = registers.chunks.begin();
    for (; position >= lanesOf(*chunk); ++chunk)
      position -= lanesOf(*chunk);
    sources.push_back(*chunk);
    picks.push_back(position);
  }
  if (at.lanes == 1 || !llvm::all_equal(sources) || lanesOf(sources[0]) == 1)
    return at.lanes == 1 ? lanesAt(sources[0], picks[0], 1)
                         : perLane(at, [&](const Index& one) { return pick(registers, one); });
  // Two chunks can be one and the same value, so even neighbours may wrap around.
  bool inOnePiece = stride == 1 && picks.back() == picks[0] + at.lanes - 1;
  return inOnePiece ? lanesAt(sources[0], picks[0], at.lanes) : shuffle(sources[0], picks);
}

Ir Code::element(const Array& array, const Index& at) {
  if (array.kind == Array::Lazy)
    return (*array.recipe)(at);
  return array.kind == Array::Registers ? pick(array, at) : load(array, at);
}

Ir Code::scalar(const Array& array, int64_t position) {
  Index at{.at = array.dims};
  for (Ir& coordinate : llvm::reverse(at.at)) {
    int64_t dim = std::max<int64_t>(*known(coordinate), 1);
    coordinate = index(position % dim);
    position /= dim;
  }
  return element(array, at);
}

void Code::store(const Array& memory, const Index& at, Ir value) {
  if (at.isVector() && !at.flat && known(stridesOf(memory)[at.axis]) != 1) {
    for (int lane = 0; lane < at.lanes; ++lane) {
      Index one = at.scalar();
      one.at[at.axis] = add(at.at[at.axis], index(lane));
      auto storeLane = [&] { store(memory, one, lanesOf(value) == 1 ? value : lanesAt(value, lane, 1)); };
      at.active ? when(CreateICmpSLT(index(lane), at.active), storeLane) : storeLane();
    }
    return;
  }
  llvm::Align alignment(sizeOf(partOf(memory.dtype)));
  value = toStored(spread(value, at.lanes), memory.dtype);
  if (needsMask(memory, at))
    CreateMaskedStore(value, addressOf(memory, at), alignment, storedMask(at, memory.dtype));
  else
    CreateAlignedStore(value, addressOf(memory, at), alignment);
}

void Code::copy(const Array& from, const Array& to, int lanes) {
  auto move = [&](const Index& at) { store(to, at, element(from, at)); };
  auto moveFlat = [&](Index at) {
    at.flat = true;
    move(at);
  };
  if (from.kind == Array::Registers && to.isContiguous()) {
    int64_t position = 0;
    for (Ir chunk : from.chunks) {
      int count = lanesOf(chunk);
      store(to, {.at = {index(position)}, .axis = count > 1 ? 0 : -1, .lanes = count, .flat = true}, chunk);
      position += count;
    }
    return;
  }
  if (from.kind == Array::Registers || (lanes == 0 && fitsRegisters(from.dtype, from.shape())))
    return forChunks(from.dtype, from.dims, move);
  if (copyTransposed(from, to))
    return;
  lanes = lanes ? lanes : lanesFor(from.dtype);
  if (!from.isFlat() || !to.isContiguous()) {
    int axis = from.innerAxis();
    bool scattered = axis >= 0 && known(stridesOf(to)[axis]) != 1;
    return forManyElements(from.dims, axis, scattered ? 1 : lanes, from.cost, move);
  }
  Ir count = product(from.dims), bytes = mul(count, index(sizeOf(from.dtype)));
  if (!isScalar && from.isContiguous() && known(bytes).value_or(kLongCopyBytes) >= kLongCopyBytes)
    CreateMemCpy(to.data, llvm::Align(1), from.data, llvm::Align(1), bytes);
  else
    forManyElements({count}, 0, lanes, from.cost, moveFlat);
}

bool Code::fitsRegisters(DType dtype, const runtime::Shape& shape) const {
  if (!isInline(dtype) || !shape.isFull() || llvm::any_of(shape, [](int64_t dim) { return dim > 128; }))
    return false;
  double size = 1, inner = 1;
  for (int64_t dim : shape) {
    size *= dim;
    inner = dim == 1 ? inner : dim;
  }
  if (isScalar)
    return size <= (team && !team->isOneThread() ? kMostInEachThread : kMostInLane);
  if (size <= kScalarElements || inner < kScalarElements)
    return size <= kMostScalars;
  return size / inner * std::ceil(inner / lanesFor(dtype)) <= kMostVectors;
}

void Code::forChunks(DType dtype, const Dims& dims, llvm::function_ref<void(const Index&)> body) {
  Array shaped{.dims = dims};
  int axis = shaped.innerAxis();
  bool scalars = isScalar || shaped.size() <= kScalarElements || known(dims[axis]) < kScalarElements;
  forElements(dims, scalars ? -1 : axis, lanesFor(dtype), true, body);
}

Array Code::inRegisters(const Array& array) {
  Array result{
      .kind = Array::Registers, .dtype = array.dtype, .dims = array.dims, .constant = array.constant};
  forChunks(array.dtype, array.dims,
            [&](const Index& at) { result.chunks.push_back(spread(element(array, at), at.lanes)); });
  return result;
}

llvm::SmallVector<llvm::Type*> Code::chunkTypes(DType dtype, const runtime::Shape& shape) {
  llvm::SmallVector<llvm::Type*> types;
  forChunks(dtype, dimsOf(shape), [&](const Index& at) { types.push_back(typeOf(dtype, at.lanes)); });
  return types;
}

} // namespace tensorspool::native
