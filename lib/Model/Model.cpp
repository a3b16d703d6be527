#include "tensorspool/Model/Model.h"

#include "Variables.h"
#include "tensorspool/Dialect/TF/RuntimeValues.h"

namespace tensorspool {

using namespace mlir;
using runtime::Code;
using runtime::Origin;
using runtime::Shape;
using runtime::Tensor;

namespace {

func::FuncOp mainOf(ModuleOp module) { return module.lookupSymbol<func::FuncOp>("main"); }

runtime::TensorType typeOf(Type type) { return {tf::dtypeOf(type), tf::shapeOf(cast<TensorType>(type))}; }

/// The needed nodes that we know of no way to run, whatever their attributes.
std::vector<Origin> nodesWithoutKernels(const SavedGraph& saved, const GraphSignature& signature) {
  llvm::StringSet<> supported(llvm::from_range, structuralOps());
  for (const auto& [family, ops] : supportedOps())
    supported.insert_range(ops);
  std::vector<Origin> nodes = neededNodes(saved.graphDef(), signature);
  llvm::erase_if(nodes, [&](const Origin& node) { return supported.contains(node.op); });
  return nodes;
}

/// The least partial shape that describes both.
Shape join(Shape a, const Shape& b) {
  if (a.rank() != b.rank())
    return Shape::unranked();
  for (int axis = 0; axis < a.rank(); ++axis)
    if (a[axis] != b[axis])
      a[axis] = -1;
  return a;
}

void checkCrossesBoundary(const Endpoint& endpoint) {
  using enum runtime::DType;
  if (endpoint.type.dtype == Variant || endpoint.type.dtype == Resource)
    fail(Code::Unimplemented, "'", endpoint.key, "' has dtype ", endpoint.type.dtype,
         ", which cannot be fed or fetched");
}

} // namespace

Model::Model(SavedGraph& saved, Interface interface)
    : interface_(std::move(interface)), context_(makeContext()) {
  GraphSignature signature;
  for (const Endpoint& input : interface_.inputs)
    signature.feeds.push_back({input.tensor, input.type});
  for (const Endpoint& output : interface_.outputs)
    signature.fetches.push_back(output.tensor);

  std::vector<Origin> doubtful = nodesWithoutKernels(saved, signature);
  try {
    module_ = importGraph(*context_, saved.graphDef(), signature, saved.opList());
  } catch (const runtime::Error& error) {
    if (error.code == Code::Unimplemented && !doubtful.empty())
      throw UnsupportedOps(std::move(doubtful));
    throw;
  }

  FunctionType type = mainOf(*module_).getFunctionType();
  for (auto [input, imported] : llvm::zip(interface_.inputs, type.getInputs()))
    input.type = typeOf(imported);
  for (auto [output, imported] : llvm::zip(interface_.outputs, type.getResults()))
    output.type = {tf::dtypeOf(imported),
                   merge(typeOf(imported).shape, output.type.shape).value_or(Shape::unranked())};
  llvm::for_each(llvm::concat<Endpoint>(interface_.inputs, interface_.outputs), checkCrossesBoundary);
  state_.start(bindVariables(*module_, saved));

  // Only the compiler can tell whether those ops are dead.
  if (!doubtful.empty())
    compile("");
}

std::vector<Origin> Model::loops() const {
  std::vector<Origin> loops;
  module_.get().walk([&](Operation* op) {
    if (op->getName().getStringRef().ends_with("While"))
      loops.push_back(tf::originOf(op->getLoc()));
  });
  return loops;
}

OwningOpRef<ModuleOp> Model::specialise(std::span<const Shape> shapes) const {
  OwningOpRef<ModuleOp> module = module_.get().clone();
  func::FuncOp main = mainOf(*module);
  for (auto [argument, shape] : llvm::zip(main.getArguments(), shapes))
    argument.setType(tf::tensorType(shape, getElementTypeOrSelf(argument)));
  main.setType(FunctionType::get(main.getContext(), main.front().getArgumentTypes(),
                                 main.front().getTerminator()->getOperandTypes()));
  return module;
}

const runtime::Program& Model::programFor(std::span<const Tensor> inputs) {
  std::lock_guard lock(compiling_);
  for (const auto& executable : executables_)
    if (llvm::all_of(llvm::zip(inputs, executable->program.image().arguments), [](const auto& pair) {
          return compatible(std::get<0>(pair).shape(), std::get<1>(pair).shape);
        }))
      return executable->program;

  std::vector<Shape> shapes;
  for (auto [index, input] : llvm::enumerate(inputs))
    shapes.push_back(shapesSeen_.empty() ? input.shape() : join(shapesSeen_[index], input.shape()));
  executables_.push_back(compileToMemory(*specialise(shapes), {}));
  shapesSeen_ = std::move(shapes);
  return executables_.back()->program;
}

std::vector<Tensor> Model::run(std::vector<Tensor> inputs, const runtime::RunOptions& options) {
  runtime::require(inputs.size() == interface_.inputs.size(), "Expected ", interface_.inputs.size(),
                   " inputs, but got ", inputs.size());
  for (auto [input, endpoint] : llvm::zip(inputs, interface_.inputs))
    runtime::checkInput(endpoint.key, endpoint.type, input.dtype(), input.shape());
  const runtime::Program& program = programFor(inputs);
  return state_.run(program, std::move(inputs), options);
}

CompiledObject Model::compile(const std::string& cpu) const {
  CompiledObject compiled = compileToObject(*specialise({}), {.cpu = cpu});
  llvm::append_range(compiled.image.constants, state_.initialValues());
  return compiled;
}

} // namespace tensorspool
