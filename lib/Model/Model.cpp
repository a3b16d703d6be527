#include "tensorspool/Model/Model.h"

#include "Setup.h"
#include "tensorspool/Analysis/Facts.h"
#include "tensorspool/runtime/cuda/Device.h"

#include <mlir/IR/TypeUtilities.h>

namespace tensorspool {

using namespace mlir;
using runtime::Code;
using runtime::Origin;
using runtime::Shape;
using runtime::Tensor;

namespace {

func::FuncOp mainOf(ModuleOp module) { return module.lookupSymbol<func::FuncOp>("main"); }

runtime::TensorType typeOf(Type type) { return {tf::dtypeOf(type), tf::shapeOf(cast<TensorType>(type))}; }

void checkCrossesBoundary(const Endpoint& endpoint) {
  using enum runtime::DType;
  if (endpoint.type.dtype == Variant || endpoint.type.dtype == Resource)
    fail(Code::Unimplemented, "'", endpoint.key, "' has dtype ", endpoint.type.dtype,
         ", which cannot be fed or fetched");
}

} // namespace

Model::Model(SavedGraph& saved, Interface interface, std::optional<int> gpu)
    : interface_(std::move(interface)), gpu_(gpu), context_(makeContext()) {
  if (gpu)
    runtime::cuda::open(*gpu);
  GraphSignature signature = interface_.signature();

  std::vector<Origin> doubtful;
  module_ = importSaved(*context_, saved, signature, /*readsAssets=*/false, doubtful);

  FunctionType type = mainOf(*module_).getFunctionType();
  for (auto [input, imported] : llvm::zip(interface_.inputs, type.getInputs()))
    input.type = typeOf(imported);
  for (auto [output, imported] : llvm::zip(interface_.outputs, type.getResults()))
    output.type = {tf::dtypeOf(imported),
                   merge(typeOf(imported).shape, output.type.shape).value_or(Shape::unranked())};
  llvm::for_each(llvm::concat<Endpoint>(interface_.inputs, interface_.outputs), checkCrossesBoundary);
  setup_ = std::make_unique<Setup>(saved, signature, *module_);
  if (!doubtful.empty())
    compile({});
}

Model::~Model() = default;

std::vector<Origin> Model::loops() const {
  std::vector<Origin> loops;
  for (Operation* op : opsIn(*module_, Op::While))
    loops.push_back(tf::originOf(op->getLoc()));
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

std::unique_lock<runtime::ForkSafeMutex> Model::lockAndSetUp(const runtime::RunOptions& options) {
  std::unique_lock lock(compiling_);
  if (compiling_.wasAbandoned)
    fail(Code::FailedPrecondition,
         "This process was forked while the model was being compiled. Load it again");
  if (!isSetUp_)
    state_.start(setup_->run(options), setup_->callsChangeContents());
  isSetUp_ = true;
  return lock;
}

const runtime::Program* Model::compiledFor(std::span<const Tensor> inputs) const {
  const runtime::Program* general = nullptr;
  bool mayCompile = exactShapes_ < kMostExactShapes;
  for (const Compiled* each = firstCompiled_; each; each = each->next)
    if (llvm::all_of(llvm::zip(inputs, each->program.image().arguments), [](const auto& pair) {
          return compatible(std::get<0>(pair).shape(), std::get<1>(pair).shape);
        })) {
      if (!each->executable->report.gainsFromShapes())
        return &each->program;
      general = general ? general : &each->program;
    }
  return mayCompile ? nullptr : general;
}

void Model::addCompiled(std::span<const Shape> shapes) {
  std::unique_ptr<Executable> executable =
      compileToMemory(*specialise(shapes), {.gpu = gpu_, .keepsOnGpu = true});
  runtime::Program program =
      executable->program.continuing(compiled_.empty() ? executable->program : compiled_[0].program);
  std::atomic<const Compiled*>& link = compiled_.empty() ? firstCompiled_ : compiled_.back().next;
  link = &compiled_.emplace_back(std::move(executable), std::move(program));
}

const runtime::Program& Model::compileFor(std::span<const Tensor> inputs,
                                          const runtime::RunOptions& options) {
  std::unique_lock lock = lockAndSetUp(options);
  if (const runtime::Program* program = compiledFor(inputs))
    return *program;
  std::vector<Shape> exact, shapes;
  for (auto [index, input] : llvm::enumerate(inputs)) {
    exact.push_back(input.shape());
    shapes.push_back(shapesSeen_.empty() ? input.shape() : commonShape(shapesSeen_[index], input.shape()));
  }
  if (compiled_.empty() || shapes != shapesSeen_) {
    addCompiled(shapes);
    shapesSeen_ = std::move(shapes);
  }
  if (const runtime::Program* program = compiledFor(inputs))
    return *program;
  addCompiled(exact);
  ++exactShapes_;
  return compiled_.back().program;
}

const runtime::Program& Model::programFor(std::span<const Tensor> inputs,
                                          const runtime::RunOptions& options) {
  runtime::require(inputs.size() == interface_.inputs.size(), "Expected ", interface_.inputs.size(),
                   " inputs, but got ", inputs.size());
  for (auto [input, endpoint] : llvm::zip(inputs, interface_.inputs))
    runtime::checkInput(endpoint.key, endpoint.type, input.dtype(), input.shape());
  const runtime::Program* compiled = compiledFor(inputs);
  return compiled ? *compiled : compileFor(inputs, options);
}

std::vector<Tensor> Model::run(std::vector<Tensor> inputs, const runtime::RunOptions& options) {
  const runtime::Program& program = programFor(inputs, options);
  return state_.run(program, std::move(inputs), options);
}

std::pair<const runtime::Program*, runtime::Program::Entry>
Model::withMarks(std::span<const Tensor> inputs, const runtime::RunOptions& options) {
  const runtime::Program& program = programFor(inputs, options);
  std::vector<Shape> shapes;
  for (const runtime::TensorType& type : std::span(program.image().arguments).first(inputs.size()))
    shapes.push_back(type.shape);
  std::unique_lock lock = lockAndSetUp(options);
  return {&program, marked_[&program].entry(program, [&] { return specialise(shapes); },
                                            {.gpu = gpu_, .keepsOnGpu = true})};
}

CompiledObject Model::compile(const CompileOptions& how) const {
  return compileToObject(*specialise({}), how);
}

CompiledObject Model::compileWithContents(const CompileOptions& how, const runtime::RunOptions& options) {
  std::unique_lock lock = lockAndSetUp(options);
  CompiledObject compiled = compile(how);
  state_.initial().appendTo(compiled.image.constants);
  return compiled;
}

} // namespace tensorspool
