// Ops that the CPU leaves to their kernels, which a GPU cannot call. Each form spends extra comparisons so
// that threads need no atomics, and so gives the same bits at each call.
#include "Arithmetic.h"
#include "Reduce.h"

namespace tensorspool::native {

namespace {

/// The work for each element grows with these.
constexpr int64_t kLongestRanked = 2048, kMostSegments = 1024;

using X = llvm::ArrayRef<Ir>;

void checkAll(Emitter& emitter, const Array& conditions) {
  Integers axes = llvm::to_vector<4>(llvm::seq<int64_t>(conditions.rank()));
  emitter.check(
      emitter.code.scalar(axes.empty() ? conditions : reduce(emitter, Reduction::Min, conditions, axes)));
}

/// Each element counts those that come before it, and so finds its own place.
bool topK(Emitter& emitter) {
  Code& code = emitter.code;
  Array input = emitter.in(0);
  std::optional<Integers> k = emitter.constantIn(1);
  int64_t length = input.rank() > 0 ? known(input.dims.back()).value_or(0) : 0;
  if (!k || emitter.in(1).rank() != 0 || k->front() < 1 || k->front() > length || length > kLongestRanked ||
      input.rank() == runtime::kMaxRank || input.size() == 0)
    return false;
  input = code.fitsRegisters(input.dtype, input.shape()) ? input : reusable(emitter, input);
  Arithmetic m{code, input.dtype};
  Dims pairs = input.dims;
  pairs.push_back(input.dims.back());
  if (!code.fitsRegisters(input.dtype, Array{.dims = pairs}.shape()))
    input = addressable(emitter, input);
  Array isBefore = lazy(DType::Int32, pairs, input, 4, [&](Index at) {
    Ir other = at.at.pop_back_val(), own = code.element(input, at);
    Ir isEarlier = code.CreateICmpSLT(other, std::exchange(at.at.back(), other)),
       rival = code.element(input, at);
    Ir wins = code.CreateSelect(isEarlier, m.lessEqual(own, rival), m.less(own, rival));
    // NaN is below every number.
    if (m.isFloat())
      wins = code.CreateSelect(m.isNan(own), code.CreateOr(isEarlier, code.CreateNot(m.isNan(rival))), wins);
    return code.CreateZExt(wins, code.getInt32Ty());
  });
  Array places = addressable(emitter, reduce(emitter, Reduction::Sum, isBefore, input.rank()));

  Dims dims = input.dims;
  dims.back() = code.index(k->front());
  DType indexType = dtypeOf(emitter.op->getResult(1));
  Array values = emitter.frame.allocate(input.dtype, dims), indices = emitter.frame.allocate(indexType, dims);
  input = addressable(emitter, input);
  code.forEachElement(input.dims, [&](const Index& from) {
    Index to = from;
    to.at.back() = code.toIndex(code.element(places, from), DType::Int32);
    code.when(code.CreateICmpSLT(to.at.back(), dims.back()), [&] {
      code.store(values, to, code.element(input, from));
      code.store(indices, to, code.CreateTrunc(from.at.back(), code.typeOf(indexType)));
    });
  });
  return emitter.define(values, 0) && emitter.define(indices, 1);
}

/// Of the three operands from `first` on. Each segment goes through all rows, and adds its own.
std::optional<Array> segmentSums(Emitter& emitter, int first) {
  Code& code = emitter.code;
  Array data = emitter.in(first), ids = emitter.in(first + 1);
  std::optional<Integers> given =
      emitter.in(first + 2).rank() == 0 ? emitter.constantIn(first + 2) : std::nullopt;
  int64_t count = given ? given->front() : 0;
  if (count < 1 || count > kMostSegments || ids.rank() > data.rank() || data.size() == 0 ||
      data.dtype == DType::Bool)
    return std::nullopt;
  llvm::ArrayRef<Ir> leading = llvm::ArrayRef(data.dims).take_front(ids.rank()),
                     item = llvm::ArrayRef(data.dims).drop_front(ids.rank());
  emitter.check(sameDims(code, leading, ids.dims));
  Ir rows = code.product(leading), width = code.product(item), segments = code.index(count);
  ids = reusable(emitter, reshaped(emitter, converted(emitter, ids, DType::Int64), {rows}));
  // Rows with a negative id are dropped, and the ids of empty rows are not looked at.
  Ir limit = code.choose(code.equal(width, code.index(0)), code.index(INT64_MAX), segments);
  checkAll(emitter, mapped(emitter, DType::Bool, ids.dims, ids, 1,
                           [&](X id) { return code.CreateICmpSLT(id[0], limit); }));
  Array flat = reusable(emitter, reshaped(emitter, data, {rows, width}));
  Array terms = lazy(data.dtype, {rows, segments, width}, {flat, ids}, 2, [&](const Index& at) {
    return code.blend(code.CreateICmpEQ(code.element(ids, {.at = {at.at[0]}}), at.at[1]),
                      code.element(flat, {.at = {at.at[0], at.at[2]}}), code.zero(data.dtype));
  });
  Dims dims{segments};
  llvm::append_range(dims, item);
  return reshaped(emitter, reduce(emitter, Reduction::Sum, terms, {0}), dims);
}

bool segmentSum(Emitter& emitter) {
  std::optional<Array> sums = segmentSums(emitter, 0);
  return sums && emitter.define(*sums);
}

bool addSegments(Emitter& emitter) {
  std::optional<Array> sums = emitter.op->getNumOperands() == 4 ? segmentSums(emitter, 1) : std::nullopt;
  if (!sums || sums->dtype != emitter.in(0).dtype)
    return false;
  Array before = expecting(emitter, emitter.in(0), sums->dims);
  return emitter.define(
      mapped(emitter, before.dtype, before.dims, {before, *sums}, 1,
             [m = Arithmetic{emitter.code, before.dtype}](X x) { return m.add(x[0], x[1]); }));
}

bool gatherNd(Emitter& emitter) {
  Code& code = emitter.code;
  Array input = emitter.in(0), indices = emitter.in(1);
  int64_t depth = indices.rank() > 0 ? known(indices.dims.back()).value_or(0) : 0;
  if (depth < 1 || depth > input.rank() || input.rank() + indices.rank() > runtime::kMaxRank ||
      indices.size() == 0 || stringAttribute(emitter.op, "bad_indices_policy") == "IGNORE")
    return false;
  input = reusable(emitter, input);
  indices = reusable(emitter, indices);
  Dims dims(indices.dims.begin(), indices.dims.end() - 1);
  auto placeAt = [&code, indices, depth](llvm::ArrayRef<Ir> row) {
    return llvm::map_to_vector<4>(llvm::seq(depth), [&](int64_t axis) {
      Index at{.at = Dims(row)};
      at.at.push_back(code.index(axis));
      return code.toIndex(code.element(indices, at), indices.dtype);
    });
  };
  emitter.check(code.CreateIsNotNull(code.product(input.dims)));
  checkAll(emitter, lazy(DType::Bool, dims, indices, 2 * depth, [&](const Index& row) {
             Ir isInside = code.getTrue();
             for (auto [coordinate, dim] : llvm::zip(placeAt(row.at), input.dims))
               isInside = code.both(isInside, code.CreateICmpULT(coordinate, dim));
             return isInside;
           }));
  size_t outer = dims.size();
  dims.append(input.dims.begin() + depth, input.dims.end());
  return emitter.define(
      lazy(input.dtype, dims, {input, indices}, 2 * depth, [&code, input, placeAt, outer](const Index& at) {
        Dims place = placeAt(llvm::ArrayRef(at.at).take_front(outer));
        place.append(at.at.begin() + outer, at.at.end());
        return code.element(input, {.at = place});
      }));
}

} // namespace

void addTeamForms(InlineForms& forms) {
  forms["TopKV2"] = topK;
  forms["UnsortedSegmentSum"] = segmentSum;
  forms["_AddSegments"] = addSegments;
  forms["GatherNd"] = gatherNd;
}

} // namespace tensorspool::native
