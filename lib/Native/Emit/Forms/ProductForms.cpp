// MatMul, BatchMatMul and Einsum, all as a[batch..., m, k] times b[batch..., k, n]. Small products are a
// fused multiply and sum. Larger ones call the runtime's gemm on the operands' own memory.
#include "Arithmetic.h"
#include "Reduce.h"

#include <llvm/Support/SaveAndRestore.h>

namespace tensorspool::native {

namespace {

/// A call of gemm costs about as much as this many multiply-adds do inline.
constexpr int64_t kLargestInlineProduct = 1024;
/// Other dtypes than gemm's would go to a kernel, which costs more to call.
constexpr int64_t kLargestWithoutGemm = 8192;
/// One row times a matrix is as quick inline as in gemm, while the matrix fits the first-level cache.
constexpr int64_t kLargestInlineMatrixBytes = 32 << 10;

struct Factor {
  Array array;
  mlir::Value value; ///< What it is a view of.
};

bool hasGemm(DType dtype) { return dtype == DType::Float32 || dtype == DType::Float64; }

Array flipped(Emitter& emitter, const Array& matrices) {
  Integers order = llvm::to_vector<4>(llvm::seq<int64_t>(matrices.rank()));
  std::swap(order.end()[-1], order.end()[-2]);
  return permuted(emitter, matrices, order);
}

Array inlineProduct(Emitter& emitter, const Array& a, const Array& b, const Dims& batch) {
  Code& code = emitter.code;
  Dims dims = batch;
  dims.append({a.dims.end()[-2], a.dims.back(), b.dims.back()});
  int k = batch.size() + 1;
  Arithmetic m{.code = code, .dtype = widened(a.dtype), .mayFuse = true};
  Array terms = lazy(m.dtype, dims, {a, b}, 1, [&](const Index& at) {
    // Each factor lacks one of the three axes.
    auto read = [&](const Array& factor, int absent) {
      Index source = at.axis == absent ? at.scalar() : at;
      source.at.erase(source.at.begin() + absent);
      source.axis -= source.axis > absent;
      return code.spread(code.element(factor, source), at.lanes);
    };
    return m.mul(read(a, k + 1), read(b, k - 1));
  });
  return converted(emitter, reduce(emitter, Reduction::Sum, terms, k), a.dtype);
}

/// A runtime::Product for the matrices at `at`, or with `batch` a runtime::ProductBatch that starts there.
Ir describeProduct(Emitter& emitter, const Array& a, const Array& b, const Index& at, Ir result, Cell packed,
                   bool accumulate, const Dims& batch = {}) {
  Code& code = emitter.code;
  Dims words{a.dims.end()[-2], b.dims.back(), a.dims.back()};
  for (const Array* factor : {&a, &b}) {
    Dims strides = code.stridesOf(*factor);
    words.append({code.addressOf(*factor, at), strides.end()[-2], strides.back()});
  }
  words.append({result, code.index(packed), code.index(accumulate), code.index(a.dtype == DType::Float64)});
  if (!batch.empty())
    words.push_back(code.index(std::ssize(batch)));
  for (auto [axis, extent] : llvm::enumerate(batch))
    words.append({extent, code.stridesOf(a)[axis], code.stridesOf(b)[axis]});
  return emitter.frame.words(words);
}

Cell slotForPacking(Emitter& emitter, mlir::Value factor) {
  mlir::Operation* loop = emitter.loopInvariantTo(factor);
  return loop ? emitter.slotFor(loop) : -1;
}

/// Adds to `sum`, if that is given.
Array gemmProduct(Emitter& emitter, Factor a, Factor b, const Dims& batch, const Array* sum = nullptr) {
  Code& code = emitter.code;
  a.array = emitter.frame.inMemory(a.array);
  b.array = emitter.frame.inMemory(b.array);
  Dims dims = batch;
  dims.append({a.array.dims.end()[-2], b.array.dims.back()});
  Array result = sum ? *sum : emitter.frame.allocate(a.array.dtype, dims, emitter.needsSlot());
  // A column is laid out as a row is, so the matrix can be the factor that is packed.
  if (known(dims.back()) == 1 && known(dims.end()[-2]) != 1) {
    std::swap(a, b);
    a.array = flipped(emitter, a.array);
    b.array = flipped(emitter, b.array);
  }
  bool isSingle = llvm::all_of(batch, [](Ir dim) { return known(dim) == 1; });
  Cell packed = isSingle ? slotForPacking(emitter, b.value) : -1;
  Index first{.at = Dims(dims.size(), code.index(0))};
  Ir product = describeProduct(emitter, a.array, b.array, first, code.addressOf(result, first), packed, sum,
                               isSingle ? Dims() : batch);
  code.callRuntime(isSingle ? "multiply" : "multiply_batch", {emitter.frame.self(), product});
  return result;
}

bool isInlineSize(const Array& a, const Array& b) {
  int64_t work = Array{.dims = {a.dims.end()[-2], a.dims.back(), b.dims.back()}}.size().value_or(0);
  return work > 0 && work <= (hasGemm(a.dtype) ? kLargestInlineProduct : kLargestWithoutGemm);
}

bool isInlineRow(const Array& a, const Array& b) {
  return a.rank() == 2 && known(a.dims[0]) == 1 && b.isContiguous() && known(b.dims[1]) >= 4 &&
         b.size() > 0 && b.size() <= kLargestInlineMatrixBytes / sizeOf(b.dtype);
}

/// Emits `sum + a * b` in the sum's own memory, if the op's one user is such an addition.
bool addToSum(Emitter& emitter, const Array& a, const Array& b) {
  mlir::Operation* product = emitter.op;
  mlir::Value result = product->getResult(0);
  mlir::Operation* add = result.hasOneUse() ? *result.getUsers().begin() : nullptr;
  if (!llvm::is_contained({"AddN", "AddV2"}, tfName(add)) || add->getNumOperands() != 2)
    return false;
  int other = add->getOperand(0) == result;
  if (!emitter.isSpareFor(add->getOperand(other), add))
    return false;
  Array sum = emitter[add->getOperand(other)];
  if (!sum.whole || sum.owner < 0 || emitter.frame.cells.holders(sum.owner) != 1 ||
      sum.dims != Dims{a.dims[0], b.dims[1]})
    return false;
  llvm::SaveAndRestore asTheSum(emitter.op, add);
  sum = emitter.writable(other);
  if (std::optional<Cell> backlog = emitter.backlogFor(add->getOpOperand(other))) {
    Code& code = emitter.code;
    Array left = emitter.frame.inMemory(a), right = emitter.frame.inMemory(b);
    code.callRuntime("multiply_later", {emitter.frame.self(),
                                        describeProduct(emitter, left, right, {.at = Dims(2, code.index(0))},
                                                        sum.data, -1, true),
                                        emitter.frame.slotAddress(*backlog)});
    return emitter.define(sum);
  }
  return emitter.define(
      gemmProduct(emitter, {a, product->getOperand(0)}, {b, product->getOperand(1)}, {}, &sum));
}

/// See Transforms/Products/MultiplyRowsAhead.cpp.
bool multiplyAhead(Emitter& emitter, const Array& weights) {
  Code& code = emitter.code;
  Array rows = emitter.in(2), index = emitter.in(3), b = emitter.frame.inMemory(weights);
  if (!rows.isContiguous() || rows.rank() != 3)
    return false;
  Array row = rowOf(emitter, rows, 0, code.index(0));
  Ir at = code.toIndex(code.scalar(index), index.dtype);
  at = code.choose(code.CreateICmpSLT(at, code.index(0)), code.add(at, rows.dims[0]), at);
  Ir product = describeProduct(emitter, row, b, {.at = Dims(2, code.index(0))}, code.index(0),
                               slotForPacking(emitter, emitter.op->getOperand(1)), false);
  Ir batch = emitter.frame.slotAddress(emitter.slotFor(emitter.op->getParentOp()));
  Ir data =
      code.callRuntime("multiply_ahead", {emitter.frame.self(), product, batch, at, rows.dims[0]}, true);
  return emitter.define(
      {.kind = Array::Memory, .dtype = row.dtype, .dims = {row.dims[0], b.dims[1]}, .data = data});
}

/// A short factor that changes at each step, and that many threads read, is first brought to the team's
/// memory.
Array forManyThreads(Emitter& emitter, const Factor& factor, Ir readers) {
  bool isBrought = factor.array.kind == Array::Memory && factor.array.cells.empty() && known(readers) >= 32 &&
                   factor.array.size().value_or(INT64_MAX) <= kLargestInlineProduct &&
                   !emitter.loopInvariantTo(factor.value);
  return isBrought ? emitter.frame.copyOf(factor.array) : reusable(emitter, factor.array);
}

/// The factors have one rank, and their shapes are checked.
Array multiply(Emitter& emitter, Factor a, Factor b) {
  Dims batch(a.array.dims.begin(), a.array.dims.end() - 2);
  Ir k = known(a.array.dims.back()) ? a.array.dims.back() : b.array.dims.end()[-2];
  a.array.dims.back() = b.array.dims.end()[-2] = k;
  if (emitter.code.isTogether() && batch.size() + 3 <= runtime::kMaxRank)
    return inlineProduct(emitter, forManyThreads(emitter, a, b.array.dims.back()),
                         forManyThreads(emitter, b, a.array.dims.end()[-2]), batch);
  if (!(emitter.code.team || isInlineSize(a.array, b.array) || isInlineRow(a.array, b.array)) ||
      batch.size() + 3 > runtime::kMaxRank)
    return gemmProduct(emitter, a, b, batch);
  // Each element is read many times, and those of b as whole rows.
  for (Array* factor : {&a.array, &b.array})
    if (factor->kind == Array::Lazy || (factor == &b.array && !factor->strides.empty() && factor->size()))
      *factor = emitter.frame.stored(*factor);
  if (!emitter.code.isScalar && (!batch.empty() || *a.array.size() * *known(b.array.dims.back()) > 256))
    return inlineProduct(emitter, addressable(emitter, a.array), addressable(emitter, b.array), batch);
  return inlineProduct(emitter, a.array, b.array, batch);
}

bool matMul(Emitter& emitter) {
  mlir::Operation* op = emitter.op;
  Array a = emitter.in(0), b = emitter.in(1);
  if (a.dtype == DType::Bool || a.dtype != b.dtype || a.dtype != dtypeOf(op->getResult(0)) || a.rank() < 2 ||
      b.rank() < 2 || (!tfName(op).starts_with("Batch") && a.rank() + b.rank() != 4))
    return false;
  if (boolAttribute(op, "transpose_a") || boolAttribute(op, "adj_x"))
    a = flipped(emitter, a);
  if (boolAttribute(op, "transpose_b") || boolAttribute(op, "adj_y"))
    b = flipped(emitter, b);
  if (!hasGemm(a.dtype) &&
      (!(emitter.code.team || isInlineSize(a, b)) || std::max(a.rank(), b.rank()) >= runtime::kMaxRank))
    return false;
  a = boolAttribute(op, "adj_x") ? conjugated(emitter, a) : a;
  b = boolAttribute(op, "adj_y") ? conjugated(emitter, b) : b;
  emitter.check(emitter.code.equal(a.dims.back(), b.dims.end()[-2]));
  // A column is laid out as a row is, and the rows of a transposed matrix can be read as vectors.
  if (Array matrix = emitter.in(0);
      boolAttribute(op, "transpose_a") && known(b.dims[1]) == 1 && matrix.size()) {
    Array row = reshaped(emitter, emitter.in(1), {b.dims[1], b.dims[0]});
    Array product = multiply(emitter, {row, op->getOperand(1)}, {matrix, op->getOperand(0)});
    return emitter.define(reshaped(emitter, product, {a.dims[0], b.dims[1]}));
  }
  if (!emitter.code.team && a.rank() + b.rank() == 4 && !isInlineSize(a, b) &&
      (tfName(op) == "_MatMulOfRow" || !isInlineRow(a, b)) &&
      (tfName(op) == "_MatMulOfRow" ? multiplyAhead(emitter, b) : addToSum(emitter, a, b)))
    return true;
  auto batchOf = [](const Array& matrices) {
    return Array{.dims = Dims(matrices.dims.begin(), matrices.dims.end() - 2)};
  };
  Dims dims = broadcastDims(emitter, {batchOf(a), batchOf(b)});
  dims.append({a.dims.end()[-2], b.dims.back()});
  if (b.rank() == 2 && a.rank() > 2 && hasGemm(a.dtype)) {
    a = reshaped(emitter, a, {emitter.code.product(llvm::ArrayRef(a.dims).drop_back()), a.dims.back()});
  } else {
    for (Array* factor : {&a, &b}) {
      Dims full = dims;
      llvm::copy(llvm::ArrayRef(factor->dims).take_back(2), full.end() - 2);
      *factor = broadcast(emitter, *factor, full);
    }
  }
  return emitter.define(
      reshaped(emitter, multiply(emitter, {a, op->getOperand(0)}, {b, op->getOperand(1)}), dims));
}

/// The array with its axes in the order of `batch`, then `rows` as one axis, then `columns` as one.
Array arranged(Emitter& emitter, const Array& input, llvm::StringRef labels, llvm::StringRef batch,
               llvm::StringRef rows, llvm::StringRef columns) {
  Integers order;
  for (char label : (batch + rows + columns).str())
    order.push_back(labels.find(label));
  Array sorted = permuted(emitter, input, order);
  llvm::ArrayRef all(sorted.dims);
  Dims dims(all.take_front(batch.size()));
  dims.append({emitter.code.product(all.slice(batch.size(), rows.size())),
               emitter.code.product(all.take_back(columns.size()))});
  return reshaped(emitter, sorted, dims);
}

/// A letter for each axis of the operands and of the result.
struct Equation {
  llvm::SmallVector<std::string, 2> inputs;
  std::string output;
};

/// Spells out ellipses. Nothing unless it is certain that their axes do not broadcast.
std::optional<Equation> equationOf(Emitter& emitter) {
  llvm::StringRef text = stringAttribute(emitter.op, "equation");
  auto [inputs, output] = text.split("->");
  std::string spare;
  llvm::copy_if(llvm::StringRef("ABCDEFGHIJKLMNOPQRSTUVWXYZ"), std::back_inserter(spare),
                [&](char letter) { return !text.contains(letter); });
  Equation equation;
  Dims batch;
  auto spelled = [&](llvm::StringRef labels, size_t count) {
    auto [before, after] = labels.split("...");
    return before.str() + spare.substr(0, labels.contains("...") ? count : 0) + after.str();
  };
  for (llvm::StringRef labels : llvm::split(inputs, ',')) {
    if (equation.inputs.size() == emitter.op->getNumOperands())
      return std::nullopt;
    Dims dims = emitter.in(equation.inputs.size()).dims;
    size_t count = dims.size() - std::min(dims.size(), spelled(labels, 0).size());
    if (equation.inputs.emplace_back(spelled(labels, count)).size() != dims.size())
      return std::nullopt;
    if (count == 0)
      continue;
    Dims own(llvm::ArrayRef(dims).slice(labels.find("..."), count));
    if (!output.contains("...") || (!batch.empty() && own != batch))
      return std::nullopt;
    batch = own;
  }
  equation.output = spelled(output, batch.size());
  return equation.inputs.size() == emitter.op->getNumOperands() ? std::optional(equation) : std::nullopt;
}

/// Diagonals, sums and a change of order.
bool einsumOfOne(Emitter& emitter, llvm::StringRef labels, llvm::StringRef output) {
  Code& code = emitter.code;
  Array input = emitter.in(0);
  if (input.dtype == DType::Bool || input.size().value_or(0) == 0 || !llvm::all_of(labels, llvm::isAlpha) ||
      !llvm::all_of(output, [&](char label) { return labels.contains(label) && output.count(label) == 1; }))
    return false;
  std::string distinct = output.str();
  for (auto [label, dim] : llvm::zip(labels, input.dims)) {
    if (dim != input.dims[labels.find(label)])
      return false;
    if (!llvm::is_contained(distinct, label))
      distinct += label;
  }
  auto order = llvm::map_to_vector(distinct, [&](char label) -> int64_t { return labels.find(label); });
  if (distinct.size() == labels.size()) {
    input = permuted(emitter, input, order);
  } else {
    Array whole = addressable(emitter, input);
    auto sources = llvm::map_to_vector(labels, [&](char label) { return distinct.find(label); });
    input = lazy(whole.dtype, llvm::map_to_vector<4>(order, [&](int64_t axis) { return whole.dims[axis]; }),
                 whole, 2, [&code, whole, sources](const Index& at) {
                   return code.perLane(at, [&](const Index& one) {
                     return code.element(whole, {.at = llvm::map_to_vector<4>(
                                                     sources, [&](size_t axis) { return one.at[axis]; })});
                   });
                 });
  }
  Integers summed = llvm::to_vector<4>(llvm::seq<int64_t>(output.size(), distinct.size()));
  return emitter.define(summed.empty() ? input : reduce(emitter, Reduction::Sum, input, summed));
}

/// Of two operands, there is no diagonal, and no axis that only one sums over.
bool einsum(Emitter& emitter) {
  std::optional<Equation> equation = equationOf(emitter);
  if (!equation || equation->inputs.size() > 2)
    return false;
  llvm::StringRef left = equation->inputs.front(), right = equation->inputs.back(), output = equation->output;
  if (equation->inputs.size() == 1)
    return einsumOfOne(emitter, left, output);
  Array a = emitter.in(0), b = emitter.in(1);
  if (a.dtype == DType::Bool || output.size() + 2 > runtime::kMaxRank)
    return false;
  std::string batch, m, k, n;
  std::map<char, Ir> dims;
  for (char label : (left + right + output).str()) {
    size_t inA = left.count(label), inB = right.count(label), kept = output.count(label);
    if (!llvm::isAlpha(label) || std::max({inA, inB, kept}) > 1 || inA + inB + kept < 2)
      return false;
    if (dims.try_emplace(label, inA ? a.dims[left.find(label)] : b.dims[right.find(label)]).second)
      (!kept ? k : !inB ? m : !inA ? n : batch) += label;
  }
  auto extentOf = [&](llvm::StringRef labels) {
    return emitter.code.product(llvm::map_to_vector(labels, [&](char label) { return dims[label]; }));
  };
  if (!hasGemm(a.dtype) &&
      (batch.size() + 3 > runtime::kMaxRank ||
       !isInlineSize({.dtype = a.dtype, .dims = {extentOf(m), extentOf(k)}}, {.dims = {extentOf(n)}}) ||
       !b.size()))
    return false;
  for (char label : batch + k)
    emitter.check(emitter.code.equal(a.dims[left.find(label)], b.dims[right.find(label)]));
  Array product = multiply(emitter, {arranged(emitter, a, left, batch, m, k), emitter.op->getOperand(0)},
                           {arranged(emitter, b, right, batch, k, n), emitter.op->getOperand(1)});
  std::string labels = batch + m + n;
  product =
      reshaped(emitter, product, llvm::map_to_vector<4>(labels, [&](char label) { return dims[label]; }));
  return emitter.define(permuted(emitter, product, llvm::map_to_vector(output, [&](char label) -> int64_t {
                                   return labels.find(label);
                                 })));
}

} // namespace

void addProductForms(InlineForms& forms) {
  forms["MatMul"] = forms["BatchMatMulV2"] = forms["BatchMatMulV3"] = forms["_MatMulOfRow"] = matMul;
  forms["Einsum"] = einsum;
}

} // namespace tensorspool::native
