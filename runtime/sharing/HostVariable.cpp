#include "tensorspool/runtime/HostVariable.h"

#include "SameBits.h"
#include "common/Inputs.h"
#include "indexing/Update.h"
#include "random/Philox.h"
#include "tensorspool/runtime/FlushDenormals.h"

#include <cstring>
#include <random>

namespace tensorspool::runtime {
namespace {

/// TensorFlow's scatters take tuples of no more indices than this.
constexpr int kMostScatterRank = 7;
/// A rounded difference can miss, and the difference that is left is then far smaller.
constexpr int kMostAdditions = 3;

void runOp(Host& host, const char* op, std::span<const Tensor> inputs, std::span<Tensor> outputs = {},
           std::initializer_list<Attributes::Entry> attributes = {}) {
  Site site{.origin = {op}};
  for (const auto& [name, value] : attributes)
    site.attributes.set(name, value);
  host.run(site, inputs, outputs);
}

Tensor resultOf(const HostVariable& variable, const char* op,
                std::initializer_list<Attributes::Entry> attributes = {}) {
  Tensor result;
  runOp(*variable.host, op, {&variable.handle, 1}, {&result, 1}, attributes);
  return result;
}

bool isInitialised(const HostVariable& variable) {
  return *resultOf(variable, "VarIsInitializedOp").data<bool>();
}

/// TensorFlow reads an uninitialised variable that exists as an empty vector.
Tensor unlessUninitialised(const HostVariable& variable, Tensor value) {
  return value.shape() != Shape{0} || isInitialised(variable) ? std::move(value) : Tensor();
}

void add(const HostVariable& variable, const Tensor& amount) {
  runOp(*variable.host, "AssignAddVariableOp", std::array{variable.handle, amount});
}

Tensor combined(Update update, const Tensor& left, const Tensor& right) {
  Tensor result = left.clone();
  RowUpdate(update, left.dtype(), left.size())(result.data(), 0, right.data(), 0);
  return result;
}

/// Adding -0 changes nothing, not even an infinity or the sign of a zero.
template <class Bits>
void keepUnchanged(Tensor& difference, const Tensor& before, const Tensor& after) {
  for (int64_t index = 0, count = before.bytes() / sizeof(Bits); index < count; ++index)
    if (before.data<Bits>()[index] == after.data<Bits>()[index])
      difference.data<Bits>()[index] = Bits{1} << (8 * sizeof(Bits) - 1);
}

Tensor differenceOf(const Tensor& before, const Tensor& after) {
  Tensor difference = combined(Update::Subtract, after, before);
  if (isInteger(before.dtype()))
    return difference;
  int64_t width = sizeOf(before.dtype()) / (isComplex(before.dtype()) ? 2 : 1);
  (width == 2   ? keepUnchanged<uint16_t>
   : width == 4 ? keepUnchanged<uint32_t>
                : keepUnchanged<uint64_t>)(difference, before, after);
  return difference;
}

Tensor skipped(const Tensor& state, uint64_t samples) {
  Tensor moved = state.clone();
  skipSamples(moved.data<uint64_t>(), samples);
  return moved;
}

} // namespace

Tensor HostVariable::read() const {
  try {
    return unlessUninitialised(*this, resultOf(*this, "ReadVariableOp", {{"dtype", {dtype}}}));
  } catch (const Error&) {
    if (isInitialised(*this))
      throw;
    return {};
  }
}

std::vector<Tensor> HostVariable::read(std::span<const HostVariable* const> variables) {
  if (variables.size() == 1)
    return {variables[0]->read()};
  std::vector<Tensor> handles, values(variables.size());
  Attribute::List dtypes;
  for (const HostVariable* variable : variables) {
    handles.push_back(variable->handle);
    dtypes.push_back({variable->dtype});
  }
  try {
    runOp(*variables[0]->host, "_ReadVariablesOp", handles, values,
          {{"N", {int64_t{std::ssize(handles)}}}, {"dtypes", {std::move(dtypes)}}});
    for (size_t index = 0; index < values.size(); ++index)
      values[index] = unlessUninitialised(*variables[index], std::move(values[index]));
  } catch (const Error&) { // One does not exist, or they are on several devices.
    std::ranges::transform(variables, values.begin(), [](const HostVariable* each) { return each->read(); });
  }
  return values;
}

Shape HostVariable::shape() const {
  return shapeIn(resultOf(*this, "VariableShape", {{"out_type", {DType::Int64}}}));
}

void HostVariable::assign(const Tensor& value) const {
  runOp(*host, "AssignVariableOp", std::array{handle, value});
}

void HostVariable::updateEach(Host& host, const std::string& op, std::span<const Tensor> handlesAndValues) {
  runOp(host, op.c_str(), handlesAndValues, {}, {{kRepeated, {handlesAndValues.size() > 2}}});
}

bool HostVariable::takesDifferences(DType dtype, const Shape& shape) {
  return !holdsObjects(dtype) && shape.rank() <= kMostScatterRank;
}

void HostVariable::addDifference(Tensor before, const Tensor& after) const {
  FlushDenormals flush;
  for (int round = 0; round < kMostAdditions && !areSame(before, after); ++round) {
    Tensor difference = differenceOf(before, after);
    before = combined(Update::Add, before, difference);
    add(*this, difference);
  }
  assignDifference(std::move(before), after); // A difference that is subnormal or overflows cannot be added.
}

void HostVariable::assignDifference(Tensor before, const Tensor& after) const {
  if (areSame(before, after))
    return;
  if (after.rank() == 0)
    return assign(after);
  int64_t width = sizeOf(dtype), rank = after.rank();
  std::vector<int64_t> changed;
  for (int64_t index = 0, count = after.size(); index < count; ++index)
    if (std::memcmp(before.data() + index * width, after.data() + index * width, width) != 0)
      changed.push_back(index);
  before = {}; // Or the host would copy the variable, to leave this value as it is.
  Tensor indices(DType::Int64, {std::ssize(changed), rank}), values(dtype, {std::ssize(changed)});
  for (int64_t at = 0; at < std::ssize(changed); ++at) {
    std::memcpy(values.data() + at * width, after.data() + changed[at] * width, width);
    for (int64_t axis = rank - 1, rest = changed[at]; axis >= 0; rest /= after.dim(axis--))
      indices.data<int64_t>()[at * rank + axis] = rest % after.dim(axis);
  }
  runOp(*host, "ResourceScatterNdUpdate", std::array{handle, indices, values});
}

Tensor HostVariable::skip(uint64_t samples) const {
  Tensor count(DType::UInt64, {}), state;
  *count.data<uint64_t>() = samples;
  runOp(*host, "RngReadAndSkip", std::array{handle, integerScalar(DType::Int32, kPhiloxAlgorithm), count},
        {&state, 1});
  return state;
}

void HostVariable::unskip(const Tensor& position, uint64_t samples) const {
  // Testing and moving back are two ops. The first leaps far ahead, so that whoever draws between them gets
  // numbers that nobody will draw again.
  thread_local std::mt19937_64 random(std::random_device{}());
  uint64_t leap = std::uniform_int_distribution(uint64_t{1} << 53, uint64_t{1} << 55)(random);
  Tensor found = skip(leap);
  if (areSame(found, skipped(position, samples)))
    add(*this, differenceOf(skipped(found, leap), position));
}

} // namespace tensorspool::runtime
