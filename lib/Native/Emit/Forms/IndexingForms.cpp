// Reads and updates at positions that only the run knows.
#include "Arithmetic.h"
#include "Assembly.h"
#include "Reduce.h"

namespace tensorspool::native {

namespace {

/// Updates of more places than this are left to the kernel.
constexpr int64_t kMostUpdates = 4;
constexpr int64_t kMostReads = 16;
/// Longer rows miss the cache, which the kernel hides better.
constexpr int64_t kLongestSearched = 4096;
constexpr int kSearchCost = 40, kShortRecipe = 4;

Ir allBelow(Emitter& emitter, const Array& indices, Ir limit) {
  Code& code = emitter.code;
  if (indices.size() == 0)
    return code.getTrue();
  Array inRange = mapped(emitter, DType::Bool, indices.dims, indices, 1, [&](llvm::ArrayRef<Ir> x) {
    int lanes = Code::lanesOf(x[0]);
    return code.CreateICmpULT(Arithmetic{code, indices.dtype}.convert(x[0], DType::Int64),
                              code.spread(limit, lanes));
  });
  return code.scalar(
      reduce(emitter, Reduction::Min, inRange, llvm::to_vector(llvm::seq<int64_t>(indices.rank()))));
}

bool gather(Emitter& emitter) {
  Code& code = emitter.code;
  Array input = emitter.in(0), indices = emitter.in(1);
  std::optional<int> found = emitter.axisIn(2, input.rank());
  int batch = std::clamp<int64_t>(intAttribute(emitter.op, "batch_dims"), -1, runtime::kMaxRank);
  if (!found || batch < 0 || batch > *found || batch > indices.rank() ||
      input.rank() + indices.rank() > runtime::kMaxRank)
    return false;
  int axis = *found;
  for (int shared = 0; shared < batch; ++shared)
    emitter.check(code.equal(input.dims[shared], indices.dims[shared]));
  // TensorFlow does not look at the indices if the rows are empty.
  Dims others = input.dims;
  others.erase(others.begin() + axis);
  Ir isEmpty = code.equal(code.product(others), code.index(0));
  if (indices.rank() == 0) {
    Ir position = code.toIndex(code.scalar(indices), indices.dtype);
    emitter.check(code.either(isEmpty, code.CreateICmpULT(position, input.dims[axis])));
    return emitter.define(rowOf(emitter, input, axis, position));
  }
  input = reusable(emitter, input);
  // Where each index is read once, and once more for its check, a short recipe needs no memory.
  bool isReadOnce = batch == axis && axis + 1 == input.rank() && indices.cost <= kShortRecipe;
  indices = isReadOnce ? addressable(emitter, indices) : reusable(emitter, indices);
  emitter.check(code.either(isEmpty, allBelow(emitter, indices, input.dims[axis])));
  Dims dims = others;
  dims.insert(dims.begin() + axis, indices.dims.begin() + batch, indices.dims.end());
  int end = axis + indices.rank() - batch;
  auto placeOf = [batch, axis, end](const Index& at) {
    Index place = at.isVector() && at.axis < batch ? at : at.scalar();
    place.at.erase(place.at.begin() + end, place.at.end());
    place.at.erase(place.at.begin() + batch, place.at.begin() + axis);
    return place;
  };
  auto readAt = [&code, input, dtype = indices.dtype, axis, end](Index at, Ir index) {
    at.at.erase(at.at.begin() + axis, at.at.begin() + end);
    at.at.insert(at.at.begin() + axis, code.toIndex(index, dtype));
    at.axis -= at.axis >= end ? end - axis - 1 : 0;
    return code.element(input, at);
  };
  auto recipe = [&code, indices, placeOf, readAt, axis, end](const Index& at) {
    // Indices that are broadcast along the vector name one vector.
    if (at.axis < axis || at.axis >= end)
      if (Ir index = code.element(indices, placeOf(at)); Code::lanesOf(index) == 1)
        return readAt(at, index);
    return code.perLane(at,
                        [&](const Index& one) { return readAt(one, code.element(indices, placeOf(one))); });
  };
  return emitter.define(lazy(input.dtype, dims, {input, indices}, 2, recipe));
}

/// Probes as std::lower_bound or std::upper_bound does, which shows if a row is not sorted.
bool searchSorted(Emitter& emitter) {
  Code& code = emitter.code;
  Array rows = emitter.in(0), values = emitter.in(1);
  if (rows.rank() != 2 || values.rank() != 2 || known(rows.dims[0]) != 1 || known(values.dims[0]) != 1 ||
      rows.size().value_or(0) == 0 || rows.size() > kLongestSearched || sizeOf(rows.dtype) < 4 ||
      isComplex(rows.dtype))
    return false;
  rows = emitter.frame.contiguous(rows);
  bool upper = tfName(emitter.op) == "UpperBound";
  Array places = mapped(
      emitter, DType::Int32, values.dims, values, kSearchCost, [&code, rows, upper](llvm::ArrayRef<Ir> x) {
        Arithmetic m{code, rows.dtype}, n{code, DType::Int32};
        int lanes = Code::lanesOf(x[0]);
        Ir zero = code.spread(code.getInt32(0), lanes), place = zero, left = n.number(zero, *rows.size());
        for (int64_t most = *rows.size(); most > 0; most /= 2) {
          Ir half = code.CreateLShr(left, 1), middle = n.add(place, half);
          Ir address = code.CreateGEP(code.typeOf(rows.dtype), rows.data,
                                      n.minimum(middle, n.number(zero, *rows.size() - 1)));
          Ir probe = lanes == 1 ? Ir(code.CreateLoad(x[0]->getType(), address))
                                : code.CreateMaskedGather(x[0]->getType(), address, llvm::Align(4));
          Ir isBefore = upper ? code.CreateNot(m.less(x[0], probe)) : m.less(probe, x[0]);
          Ir onward = code.CreateAnd(isBefore, n.less(zero, left));
          place = n.select(onward, n.add(middle, n.number(zero, 1)), place);
          left = code.CreateLShr(n.add(left, code.CreateSExt(onward, zero->getType())), 1);
        }
        return place;
      });
  // The formula reads the rows, which must stay as they are until it has run.
  if (places.kind == Array::Lazy)
    places = lazy(places.dtype, places.dims, {places, rows}, 0, *places.recipe);
  return emitter.define(converted(emitter, places, dtypeOf(emitter.op->getResult(0))));
}

/// For each row of a short matrix of indices, its coordinates. Checks them.
std::optional<llvm::SmallVector<Dims>> placesIn(Emitter& emitter, const Array& input, int64_t most) {
  Array indices = emitter.in(1);
  std::optional<Dims> all = emitter.integersIn(1);
  if (!all || all->empty() || indices.rank() < 1)
    return std::nullopt;
  int64_t depth = *known(indices.dims.back());
  if (depth > input.rank() || std::ssize(*all) / depth > most ||
      llvm::any_of(llvm::drop_begin(input.dims, depth), [](Ir dim) { return known(dim).value_or(0) == 0; }))
    return std::nullopt;
  llvm::SmallVector<Dims> places(all->size() / depth);
  Ir inRange = emitter.code.getTrue();
  for (auto [position, coordinate] : llvm::enumerate(*all)) {
    places[position / depth].push_back(coordinate);
    inRange =
        emitter.code.both(inRange, emitter.code.CreateICmpULT(coordinate, input.dims[position % depth]));
  }
  emitter.check(inRange);
  return places;
}

Array partAt(Emitter& emitter, const Array& input, const Dims& place) {
  return view(emitter, input, llvm::ArrayRef(axesOf(input)).drop_front(place.size()), place);
}

bool gatherNd(Emitter& emitter) {
  Array input = emitter.in(0);
  if (stringAttribute(emitter.op, "bad_indices_policy") == "IGNORE")
    return false;
  auto places = placesIn(emitter, input, kMostReads);
  if (!places || input.rank() + emitter.in(1).rank() > runtime::kMaxRank)
    return false;
  input = places->size() > 1 && !emitter.constantIn(1) ? addressable(emitter, input) : input;
  std::vector<Array> parts;
  for (const Dims& place : *places)
    parts.push_back(withUnitAxis(emitter, partAt(emitter, input, place), 0));
  Dims dims = emitter.in(1).dims;
  dims.pop_back();
  dims.append(parts[0].dims.begin() + 1, parts[0].dims.end());
  return emitter.define(reshaped(emitter, parts.size() == 1 ? parts[0] : joined(emitter, parts, 0), dims));
}

bool scatter(Emitter& emitter) {
  Code& code = emitter.code;
  llvm::StringRef name = tfName(emitter.op);
  Array indices = emitter.in(1);
  if (indices.rank() != 2 || stringAttribute(emitter.op, "bad_indices_policy") == "IGNORE" ||
      (name != "TensorScatterUpdate" && emitter.in(0).dtype == DType::Bool))
    return false;
  auto places = placesIn(emitter, emitter.in(0), kMostUpdates);
  if (!places)
    return false;
  Dims expected = emitter.in(0).dims;
  expected.erase(expected.begin(), expected.begin() + places->front().size() - 1);
  expected[0] = indices.dims[0];
  if (emitter.in(2).dims != expected)
    return false;
  Array result = emitter.writable(0), updates = emitter.in(2);
  Arithmetic arithmetic{code, result.dtype};
  for (auto [row, place] : llvm::enumerate(*places)) {
    Array part = partAt(emitter, result, place), value = rowOf(emitter, updates, 0, code.index(row));
    if (name != "TensorScatterUpdate")
      value = mapped(emitter, part.dtype, part.dims, {part, value}, 1, [&](llvm::ArrayRef<Ir> x) {
        return name == "TensorScatterAdd" ? arithmetic.add(x[0], x[1]) : arithmetic.sub(x[0], x[1]);
      });
    code.copy(value, part);
  }
  return emitter.define(result);
}

bool updateSlice(Emitter& emitter) {
  // Anything else broadcasts, or fails.
  std::optional<Array> part = stridedPart(emitter, emitter.in(0));
  if (!part || !part->size() || part->dims != emitter.in(4).dims)
    return false;
  auto goesForward = [](const ViewAxis& axis) { return axis.step == 1; };
  if (part->size() == emitter.in(0).size() &&
      llvm::all_of(stridedView(emitter, emitter.in(0).dims)->axes, goesForward))
    return emitter.define(reshaped(emitter, emitter.in(4), emitter.in(0).dims));
  Array result = emitter.writable(0);
  emitter.code.copy(emitter.in(4), *stridedPart(emitter, result));
  return emitter.define(result);
}

} // namespace

void addIndexingForms(InlineForms& forms) {
  forms["GatherV2"] = gather;
  forms["LowerBound"] = forms["UpperBound"] = searchSorted;
  forms["GatherNd"] = gatherNd;
  forms["TensorScatterUpdate"] = forms["TensorScatterAdd"] = forms["TensorScatterSub"] = scatter;
  forms["TensorStridedSliceUpdate"] = updateSlice;
}

} // namespace tensorspool::native
