// Reads and updates at positions that only the run knows.
#include "Arithmetic.h"
#include "Assembly.h"
#include "Reduce.h"
#include "Slices.h"

namespace tensorspool::native {

namespace {

/// Updates of more places than this are left to the kernel.
constexpr int64_t kMostUpdates = 4;
constexpr int64_t kMostReads = 16;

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
  std::optional<Integers> given = emitter.constantIn(2);
  if (!given || given->size() != 1 || intAttribute(emitter.op, "batch_dims") != 0 ||
      input.rank() + indices.rank() > runtime::kMaxRank)
    return false;
  std::optional<int> found = normalAxis(given->front(), input.rank());
  if (!found)
    return false;
  int axis = *found;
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
  indices = reusable(emitter, indices);
  emitter.check(code.either(isEmpty, allBelow(emitter, indices, input.dims[axis])));
  Dims dims = others;
  dims.insert(dims.begin() + axis, indices.dims.begin(), indices.dims.end());
  int end = axis + indices.rank();
  auto read = [&code, input, indices, axis, end](const Index& at) {
    Index source = at;
    Ir position = code.element(indices, {.at = Dims(at.at.begin() + axis, at.at.begin() + end)});
    source.at.erase(source.at.begin() + axis + 1, source.at.begin() + end);
    source.at[axis] = code.toIndex(position, indices.dtype);
    source.axis -= at.axis >= end ? indices.rank() - 1 : 0;
    return code.element(input, source);
  };
  return emitter.define(
      lazy(input.dtype, dims, {input, indices}, 2, [&code, read, axis, end](const Index& at) {
        return at.axis >= axis && at.axis < end ? code.perLane(at, read) : read(at);
      }));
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
  llvm::SmallVector<ViewAxis> axes;
  for (int axis = place.size(); axis < input.rank(); ++axis)
    axes.push_back({input.dims[axis], axis});
  return view(emitter, input, axes, place);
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
  for (const Dims& place : *places) {
    Array part = partAt(emitter, input, place);
    Dims row = part.dims;
    row.insert(row.begin(), emitter.code.index(1));
    parts.push_back(reshaped(emitter, part, row));
  }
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
  forms["GatherNd"] = gatherNd;
  forms["TensorScatterUpdate"] = forms["TensorScatterAdd"] = forms["TensorScatterSub"] = scatter;
  forms["TensorStridedSliceUpdate"] = updateSlice;
}

} // namespace tensorspool::native
