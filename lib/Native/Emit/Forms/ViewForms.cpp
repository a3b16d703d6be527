// Ops that show the same elements in another way, and so cost nothing until they are read.
#include "Arithmetic.h"
#include "Recipes.h"
#include "tensorspool/Analysis/Slicing.h"
#include "tensorspool/Dialect/TF/TFDialect.h"

namespace tensorspool::native {

namespace {

/// A negative index counts from the end. That is rare unless it is a constant, so it takes a branch.
Ir checkedIndex(Emitter& emitter, Ir index, Ir dim) {
  Code& code = emitter.code;
  if (known(index)) {
    index = known(index) < 0 ? code.add(index, dim) : index;
    emitter.check(code.CreateICmpULT(index, dim));
    return index;
  }
  llvm::AllocaInst* position = code.variable(index->getType());
  code.CreateStore(index, position);
  code.rarelyWhen(code.CreateICmpUGE(index, dim), [&] {
    Ir fromEnd = code.add(index, dim);
    emitter.check(code.CreateICmpULT(fromEnd, dim));
    code.CreateStore(fromEnd, position);
  });
  return code.read(position);
}

} // namespace

std::optional<StridedView> stridedView(Emitter& emitter, const Dims& dims) {
  Code& code = emitter.code;
  std::optional<Integers> strides = emitter.constantIn(3);
  std::optional<Dims> begin = emitter.integersIn(1), end = emitter.integersIn(2);
  if (!strides || !begin || !end || begin->size() != strides->size() || end->size() != strides->size() ||
      emitter.in(1).rank() != 1 || emitter.in(2).rank() != 1)
    return std::nullopt;
  auto steps = sliceSteps(emitter.op, dims.size(), *strides);
  if (!steps)
    return std::nullopt;
  llvm::SmallVector<ViewAxis> axes;
  Dims origin;
  Ir zero = code.index(0);
  for (const SliceStep& step : *steps) {
    if (step.kind == SliceStep::NewAxis) {
      axes.push_back({code.index(1)});
      continue;
    }
    int axis = origin.size();
    Ir dim = dims[axis];
    auto fromStart = [&](Ir at) { return code.choose(code.CreateICmpSLT(at, zero), code.add(at, dim), at); };
    if (step.kind == SliceStep::Index) {
      origin.push_back(checkedIndex(emitter, (*begin)[step.begin], dim));
      continue;
    }
    bool forward = step.stride > 0;
    Ir least = code.index(forward ? 0 : -1), most = code.add(dim, least);
    Ir first =
        step.begin < 0 ? (forward ? least : most) : code.clamp(fromStart((*begin)[step.begin]), least, most);
    Ir last = step.end < 0 ? (forward ? most : least) : code.clamp(fromStart((*end)[step.end]), least, most);
    Ir count = forward ? code.sub(last, first) : code.sub(first, last);
    // One formula for all slices that only trim the ends, so that `x[1:]` and `x[:-1]` are seen to be alike.
    int64_t front = step.begin < 0 ? 0 : known((*begin)[step.begin]).value_or(-1);
    int64_t back = step.end < 0 ? 0 : known((*end)[step.end]).value_or(0);
    if (forward && llvm::isUInt<31>(front) && llvm::isInt<32>(back) && (back < 0 || step.end < 0))
      count = code.sub(dim, code.index(front - back));
    if (count != dim)
      count = known(count) ? code.index(std::max<int64_t>(*known(count), 0))
                           : code.CreateBinaryIntrinsic(llvm::Intrinsic::smax, count, zero);
    if (int64_t stride = std::abs(step.stride); stride != 1)
      count = code.CreateUDiv(code.add(count, code.index(stride - 1)), code.index(stride));
    origin.push_back(first);
    axes.push_back({count, axis, step.stride});
  }
  return StridedView{axes, origin};
}

std::optional<Array> stridedPart(Emitter& emitter, const Array& input) {
  std::optional<StridedView> part = stridedView(emitter, input.dims);
  return part ? std::optional(view(emitter, input, part->axes, part->origin)) : std::nullopt;
}

namespace {

bool defineIntegers(Emitter& emitter, const Dims& values, const Dims& dims) {
  Code& code = emitter.code;
  Array array{.kind = Array::Registers, .dtype = dtypeOf(emitter.op->getResult(0)), .dims = dims};
  Ir fits = code.getTrue();
  for (Ir value : values) {
    if (array.dtype == DType::Int32)
      fits = code.both(fits, code.CreateICmpSLE(value, code.index(INT32_MAX)));
    array.chunks.push_back(code.CreateTrunc(value, code.typeOf(array.dtype)));
  }
  if (!known(fits) || known(fits) == 0)
    emitter.check(fits, "The tensor is too large for its shape to be given as int32");
  return emitter.define(array);
}

bool shapeOrSize(Emitter& emitter) {
  Array input = emitter.in(0);
  if (!input.ranked)
    return false;
  if (tfName(emitter.op) == "Size")
    return defineIntegers(emitter, {emitter.code.product(input.dims)}, {});
  return defineIntegers(emitter, input.dims, {emitter.code.index(input.rank())});
}

/// Whether the dimensions are those of a tensor that could exist, so that their product does not overflow.
Ir areSane(Code& code, const Dims& dims) {
  Ir sane = code.getTrue(), size = llvm::ConstantFP::get(code.getDoubleTy(), 1);
  for (Ir dim : dims) {
    sane = code.both(sane, code.CreateICmpSGE(dim, code.index(0)));
    size = code.CreateFMul(size, code.CreateSIToFP(dim, code.getDoubleTy()));
  }
  return code.both(sane, code.CreateFCmpOLT(size, llvm::ConstantFP::get(code.getDoubleTy(), 0x1p63)));
}

std::optional<Dims> shapeIn(Emitter& emitter, int operand) {
  std::optional<Dims> dims = emitter.integersIn(operand);
  return dims && emitter.in(operand).rank() == 1 && dims->size() <= runtime::kMaxRank ? dims : std::nullopt;
}

bool reshape(Emitter& emitter) {
  Code& code = emitter.code;
  Array input = emitter.in(0);
  std::optional<Dims> dims = shapeIn(emitter, 1);
  if (!dims)
    return false;
  // Any dimension that is not a constant could be the -1.
  Ir total = code.product(input.dims), rest = code.index(1), openCount = code.index(0);
  auto isOpen = [&](Ir dim) { return code.equal(dim, code.index(-1)); };
  for (Ir dim : *dims) {
    rest = code.mul(rest, code.choose(isOpen(dim), code.index(1), dim));
    openCount = code.add(openCount, code.CreateZExt(isOpen(dim), code.getInt64Ty()));
  }
  if (known(openCount) != 0 && known(rest).value_or(0) <= 0) {
    // With a -1 beside a 0, TensorFlow leaves the zeros out of both products.
    total = rest = code.index(1);
    auto nonzero = [&](Ir dim) {
      return code.choose(code.CreateICmpSGT(dim, code.index(0)), dim, code.index(1));
    };
    Ir hasZero = code.getFalse();
    for (Ir dim : *dims) {
      rest = code.mul(rest, nonzero(dim));
      hasZero = code.either(hasZero, code.equal(dim, code.index(0)));
    }
    for (Ir dim : input.dims)
      total = code.mul(total, code.choose(hasZero, nonzero(dim), dim));
    rest = nonzero(rest);
  }
  for (Ir& dim : *dims)
    if (known(isOpen(dim)) != 0)
      dim = code.choose(isOpen(dim), known(rest) == 1 ? total : code.CreateUDiv(total, rest), dim);
  emitter.check(code.both(code.both(areSane(code, *dims), code.CreateICmpULE(openCount, code.index(1))),
                          code.equal(code.product(*dims), code.product(input.dims))));
  for (auto [dim, proven] : llvm::zip(*dims, shapeOf(emitter.op->getResult(0))))
    dim = proven >= 0 ? code.index(proven) : dim;
  return emitter.define(reshaped(emitter, input, *dims));
}

bool expandDims(Emitter& emitter) {
  Array input = emitter.in(0);
  std::optional<int> axis = emitter.axisIn(1, input.rank() + 1);
  return axis && input.rank() < runtime::kMaxRank && emitter.define(withUnitAxis(emitter, input, *axis));
}

bool squeeze(Emitter& emitter) {
  Array input = emitter.in(0);
  Integers axes = intsAttribute(emitter.op, "squeeze_dims");
  if ((axes.empty() && !input.size()) ||
      !llvm::all_of(axes, [&](int64_t axis) { return normalAxis(axis, input.rank()); }))
    return false;
  Dims dims;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (axes.empty() ? known(input.dims[axis]) != 1
                     : !llvm::is_contained(axes, axis) && !llvm::is_contained(axes, axis - input.rank()))
      dims.push_back(input.dims[axis]);
    else
      emitter.check(emitter.code.equal(input.dims[axis], emitter.code.index(1)));
  }
  return emitter.define(reshaped(emitter, input, dims));
}

bool transpose(Emitter& emitter) {
  Array input = emitter.in(0);
  std::optional<Integers> order = emitter.constantIn(1);
  auto axes = llvm::seq<int64_t>(input.rank());
  if (!order || emitter.in(1).rank() != 1 ||
      !std::is_permutation(order->begin(), order->end(), axes.begin(), axes.end()))
    return false;
  Array result = permuted(emitter, input, *order);
  return emitter.define(tfName(emitter.op) == "Transpose" ? result : conjugated(emitter, result));
}

bool slice(Emitter& emitter) {
  Code& code = emitter.code;
  Array input = emitter.in(0);
  std::optional<Dims> begin = shapeIn(emitter, 1), size = shapeIn(emitter, 2);
  if (!begin || !size || begin->size() != input.dims.size() || size->size() != input.dims.size())
    return false;
  llvm::SmallVector<ViewAxis> axes;
  Ir fits = code.getTrue();
  for (auto [dim, first, count] : llvm::zip(input.dims, *begin, *size)) {
    Ir rest = code.sub(dim, first);
    axes.push_back(
        {code.choose(code.equal(count, code.index(-1)), rest, count), static_cast<int>(axes.size())});
    fits =
        code.both(fits, code.both(code.CreateICmpULE(first, dim), code.CreateICmpULE(axes.back().dim, rest)));
  }
  emitter.check(fits);
  return emitter.define(view(emitter, input, axes, *begin));
}

bool unpack(Emitter& emitter) {
  Array input = emitter.in(0);
  std::optional<int> axis = normalAxis(intAttribute(emitter.op, "axis"), input.rank());
  if (!axis)
    return false;
  int count = emitter.op->getNumResults();
  emitter.check(emitter.code.equal(input.dims[*axis], emitter.code.index(count)));
  for (int result = 0; result < count; ++result)
    emitter.define(rowOf(emitter, input, *axis, emitter.code.index(result)), result);
  return true;
}

bool split(Emitter& emitter) {
  Code& code = emitter.code;
  bool even = tfName(emitter.op) == "Split";
  Array input = emitter.in(even ? 1 : 0);
  std::optional<int> axis = emitter.axisIn(even ? 0 : 2, input.rank());
  std::optional<Integers> sizes = even ? Integers(emitter.op->getNumResults()) : emitter.constantIn(1);
  if (!axis || !sizes || sizes->size() != emitter.op->getNumResults() || llvm::count(*sizes, -1) > 1 ||
      llvm::any_of(*sizes, [](int64_t size) { return size < -1 || size > INT32_MAX; }))
    return false;
  Ir total = input.dims[*axis], rest = code.sub(total, code.index(llvm::sum_of(*sizes) + 1));
  Dims starts{code.index(0)}, counts;
  for (int64_t size : *sizes) {
    counts.push_back(even       ? code.CreateUDiv(total, code.index(sizes->size()))
                     : size < 0 ? rest
                                : code.index(size));
    starts.push_back(code.add(starts.back(), counts.back()));
  }
  emitter.check(llvm::is_contained(*sizes, -1) ? code.CreateICmpSGE(rest, code.index(0))
                                               : code.equal(starts.back(), total));
  for (auto [result, count] : llvm::enumerate(counts))
    emitter.define(sliceOf(emitter, input, *axis, starts[result], count), result);
  return true;
}

bool reverse(Emitter& emitter) {
  Array input = emitter.in(0);
  std::optional<Integers> flipped = emitter.constantIn(1);
  if (!flipped || emitter.in(1).rank() != 1)
    return false;
  llvm::SmallVector<ViewAxis> axes = axesOf(input);
  Dims origin(input.rank(), emitter.code.index(0));
  for (int64_t given : *flipped) {
    std::optional<int> axis = normalAxis(given, input.rank());
    if (!axis || std::exchange(axes[*axis].step, -1) < 0)
      return false;
    origin[*axis] = emitter.code.sub(input.dims[*axis], emitter.code.index(1));
  }
  return emitter.define(view(emitter, input, axes, origin));
}

bool broadcastTo(Emitter& emitter) {
  Code& code = emitter.code;
  bool fills = tfName(emitter.op) == "Fill";
  Array input = emitter.in(fills ? 1 : 0);
  std::optional<Dims> dims = shapeIn(emitter, fills ? 0 : 1);
  if (!dims || input.rank() > (fills ? 0 : std::ssize(*dims)))
    return false;
  Ir fits = areSane(code, *dims);
  for (auto [from, to] : llvm::zip(llvm::reverse(input.dims), llvm::reverse(*dims)))
    fits = code.both(fits, code.either(code.equal(from, to), code.equal(from, code.index(1))));
  emitter.check(fits);
  return emitter.define(input.size() == 1 ? filled(input.dtype, *dims, code.scalar(input))
                                          : broadcast(emitter, input, *dims));
}

/// A broadcast with an axis for the repeats in front of each of the input's, reshaped.
bool tileSmall(Emitter& emitter, const Array& input, const Dims& repeats) {
  constexpr int64_t kLargest = 4096;
  if (2 * input.rank() > runtime::kMaxRank || input.size().value_or(0) == 0 ||
      llvm::any_of(repeats, [](Ir times) { return known(times).value_or(0) <= 0; }) ||
      Array{.dims = repeats}.size().value_or(INT64_MAX) > kLargest / *input.size())
    return false;
  llvm::SmallVector<ViewAxis> axes;
  Dims dims;
  for (auto [axis, dim] : llvm::enumerate(input.dims)) {
    axes.append({{repeats[axis]}, {dim, static_cast<int>(axis)}});
    dims.push_back(emitter.code.mul(repeats[axis], dim));
  }
  return emitter.define(reshaped(emitter, view(emitter, reusable(emitter, input), axes), dims));
}

/// Along axes of length 1 it is a broadcast.
bool tile(Emitter& emitter) {
  Array input = emitter.in(0);
  std::optional<Dims> dims = shapeIn(emitter, 1);
  if (!dims || dims->size() != input.dims.size())
    return false;
  for (auto [times, dim] : llvm::zip(*dims, input.dims)) {
    if (known(times) != 1 && known(dim) != 1)
      return tileSmall(emitter, input, *shapeIn(emitter, 1));
    times = emitter.code.mul(times, dim);
  }
  emitter.check(areSane(emitter.code, *dims));
  return emitter.define(broadcast(emitter, input, *dims));
}

bool filledLike(Emitter& emitter) {
  Array input = emitter.in(0);
  Ir zero = emitter.code.zero(input.dtype);
  Ir value = tfName(emitter.op) == "OnesLike" ? Arithmetic{emitter.code, input.dtype}.number(zero, 1) : zero;
  return emitter.define(filled(input.dtype, input.dims, value));
}

bool ensureShape(Emitter& emitter) {
  Array input = emitter.in(0);
  auto shape = emitter.op->getAttrOfType<tf::ShapeAttr>("shape");
  if (shape.getUnranked() || shape.getDims().size() != input.dims.size())
    return false;
  for (auto [dim, wanted] : llvm::zip(input.dims, shape.getDims()))
    if (wanted >= 0)
      emitter.check(emitter.code.equal(dim, emitter.code.index(wanted)));
  return emitter.define(input);
}

/// What an assertion would print is computed only if it fails.
bool assertion(Emitter& emitter) {
  Code& code = emitter.code;
  Array condition = emitter.in(0);
  if (condition.rank() != 0 || condition.dtype != DType::Bool)
    return false;
  code.leaveUnless(code.scalar(condition),
                   [&] { emitter.frame.refuse(emitter.op, emitter.passedOperands()); });
  return true;
}

} // namespace

void addViewForms(InlineForms& forms) {
  forms["Shape"] = forms["Size"] = shapeOrSize;
  forms["Reshape"] = reshape;
  forms["ExpandDims"] = expandDims;
  forms["Squeeze"] = squeeze;
  forms["Transpose"] = forms["ConjugateTranspose"] = transpose;
  forms["StridedSlice"] = [](Emitter& emitter) {
    std::optional<Array> part = stridedPart(emitter, emitter.in(0));
    return part && emitter.define(*part);
  };
  forms["Slice"] = slice;
  forms["Unpack"] = unpack;
  forms["Split"] = forms["SplitV"] = split;
  forms["ReverseV2"] = reverse;
  forms["BroadcastTo"] = forms["Fill"] = broadcastTo;
  forms["Tile"] = tile;
  forms["ZerosLike"] = forms["OnesLike"] = filledLike;
  forms["Assert"] = assertion;
  forms["EnsureShape"] = ensureShape;
}

} // namespace tensorspool::native
