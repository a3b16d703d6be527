#include "tensorspool/runtime/ModelState.h"

#include "tensorspool/runtime/Variable.h"

namespace tensorspool::runtime {
namespace {

/// A table is stored as its keys, its values, and these flags.
constexpr int64_t kIsMutable = 1, kIsInitialised = 2;

} // namespace

void ModelContents::appendTo(std::vector<Tensor>& constants) const {
  constants.insert(constants.end(), variables.begin(), variables.end());
  std::vector<int64_t> description{std::ssize(variables)};
  for (const Ref<LookupTable>& table : tables) {
    constants.insert(constants.end(), {table->keys(), table->values()});
    description.push_back(table->kind().isMutable * kIsMutable | table->isInitialised() * kIsInitialised);
  }
  constants.push_back(Tensor::ofIntegers(DType::Int64, {std::ssize(description)}, description));
}

ModelContents ModelContents::atEndOf(std::span<const Tensor> constants) {
  std::vector<int64_t> description = constants.back().integers();
  auto next = constants.end() - 1 - 2 * (std::ssize(description) - 1);
  ModelContents contents{.variables = {next - description[0], next}};
  for (int64_t flags : std::span(description).subspan(1)) {
    const Tensor &keys = *next++, &values = *next++;
    contents.tables.push_back(make<LookupTable>(
        LookupTable::Kind{keys.dtype(), values.dtype(), values.shape().from(1), (flags & kIsMutable) != 0}));
    if (flags & kIsInitialised)
      contents.tables.back()->fill(keys, values);
  }
  return contents;
}

void ModelState::start(ModelContents initial, bool changes) {
  std::lock_guard lock(mutex_);
  initial_ = std::move(initial);
  changes_ = changes;
  restore();
}

ModelContents ModelState::current() const {
  ModelContents contents{.tables = tables_};
  for (const Tensor& handle : handles_)
    contents.variables.push_back(handle.object<Variable>()->value);
  return contents;
}

void ModelState::reset() {
  std::lock_guard lock(mutex_);
  if (changes_)
    restore();
}

void ModelState::restore() {
  std::vector<Tensor> handles;
  for (const Tensor& value : initial_.variables)
    handles.push_back(Tensor::ofObject(DType::Resource, make<Variable>(value)));
  std::vector<Ref<LookupTable>> tables = initial_.tables;
  for (Ref<LookupTable>& table : tables)
    if (changes_ && (table->kind().isMutable || !table->isInitialised()))
      table = make<LookupTable>(*table);
  if (std::exchange(mutex_.wasAbandoned, false)) {
    // What is half changed cannot be freed.
    new (&handles_) std::vector<Tensor>;
    new (&tables_) std::vector<Ref<LookupTable>>;
  }
  handles_ = std::move(handles);
  tables_ = std::move(tables);
}

std::vector<Tensor> ModelState::run(const Program& program, std::vector<Tensor> inputs,
                                    const RunOptions& options) {
  std::unique_lock lock(mutex_, std::defer_lock);
  if (changes_)
    lock.lock();
  if (changes_ && mutex_.wasAbandoned)
    fail(Code::FailedPrecondition,
         "This process was forked during a long call of the model, which left its variables half changed. "
         "Reset the model first");
  inputs.insert(inputs.end(), handles_.begin(), handles_.end());
  RunOptions own = options;
  own.host = this;
  return program.run(std::move(inputs), own);
}

void ModelState::run(const Site& site, std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  if (site.origin.op == "_ModelTable") {
    outputs[0] = Tensor::ofObject(DType::Resource, tables_.at(site.attributes.get<int64_t>("index")));
    return;
  }
  if (site.origin.op != "_ModelAsset")
    fail(Code::Unimplemented, site.origin.op, " needs TensorFlow here, and is being run without it");
  require(inputs[0].size() == 1, "Expected one file name, but got shape ", inputs[0].shape());
  const auto* name = inputs[0].object<String>();
  std::string_view path = name ? name->text : std::string_view();
  auto asset = initial_.assets.find(path);
  require(asset != initial_.assets.end(), "The model reads the file '", path,
          "', which is not among its assets. Save it as a SavedModel that holds the file");
  outputs[0] = asset->second;
}

void checkInput(std::string_view name, const TensorType& expected, DType dtype, const Shape& shape) {
  require(dtype == expected.dtype, "The input '", name, "' must have dtype ", expected.dtype, ", but has ",
          dtype);
  require(compatible(shape, expected.shape), "The input '", name, "' must have shape ", expected.shape,
          ", but has ", shape);
}

std::string describe(const Error& error) {
  const auto& [op, node, function] = error.origin;
  if (node.empty())
    return error.message;
  return error.message + "\n  at " + op + " '" + node + "'" + (function.empty() ? "" : " in " + function);
}

} // namespace tensorspool::runtime
