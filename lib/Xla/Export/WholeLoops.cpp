// XLA makes one kernel of a call that has a certain attribute. A GraphDef cannot say that, but StableHLO can,
// and an XlaCallModule op holds StableHLO that calls back into the GraphDef's functions.
#include "Builder.h"
#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/Dialect/TF/TFDialect.h"
#include "tensorspool/Xla/ExportGraph.h"

#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/InterleavedRange.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>

using namespace mlir;

namespace tensorspool::xla {
namespace {

/// One kernel has no threads and no tuned products, which larger ops gain from. Products count their
/// multiplications.
constexpr double kMostElements = 4096;

/// XLA aborts on a kernel with a parameter that nothing uses, and its simplifier can take any use away. So
/// the operands travel as one tuple, whose last part is there to be returned.
constexpr const char* kModule = R"(
!all = tuple<{2}, tensor<i32>>
func.func public @main({0}) -> ({2}) {{
  %spare = stablehlo.constant dense<0> : tensor<i32>
  %all = stablehlo.tuple {1}, %spare : !all
  %results:{3}, %back = func.call @loop(%all) {{mhlo.frontend_attributes = {{inlineable = "false", xla_cpu_small_call = "true"}} : (!all) -> ({2}, tensor<i32>)
  return {4} : {2}
}
func.func private @loop(%all: !all) -> ({2}, tensor<i32>) attributes {{no_inline} {{
  {5}
  %spare = stablehlo.get_tuple_element %all[{3}] : (!all) -> tensor<i32>
  %results:{3} = stablehlo.custom_call @tf.call_tf_function({1}) {{tf.backend_config = {{called_index = 0 : i64}} : ({2}) -> ({2})
  return {4}, %spare : {2}, tensor<i32>
})";

double sizeOf(Value value) { return shapeOf(value).size(); }

/// Nothing for an op that XLA may turn into a sort, a scatter or a library call, which a kernel cannot hold.
std::optional<double> workOf(Operation* op) {
  switch (isa<func::ReturnOp>(op) ? Cost::Free : traitsOf(op).cost) {
  case Cost::Free:
    return 0;
  case Cost::Result:
    return *llvm::max_element(llvm::map_to_vector(op->getResults(), sizeOf));
  case Cost::Operand:
    return sizeOf(op->getOperand(0));
  case Cost::Update:
    return sizeOf(op->getOperand(1));
  case Cost::Product:
    return std::sqrt(sizeOf(op->getOperand(0)) * sizeOf(op->getOperand(1)) * sizeOf(op->getResult(0)));
  case Cost::Cubic:
    return std::pow(sizeOf(op->getOperand(0)), 1.5);
  default:
    return std::nullopt;
  }
}

class Wrapper {
public:
  Wrapper(ModuleOp module, StringRef prefix) : symbols_(module), prefix_(prefix) {}

  void wrapLoopsIn(func::FuncOp function) {
    for (Operation& op : llvm::make_early_inc_range(function.front())) {
      if (is(&op, Op::While) && fitsOneKernel(&op))
        wrap(&op);
      else
        llvm::for_each(calleesOf(&op), [&](func::FuncOp callee) { wrapLoopsIn(callee); });
    }
  }

private:
  SmallVector<func::FuncOp> calleesOf(Operation* op) {
    SmallVector<func::FuncOp> callees;
    op->getAttrDictionary().walk(
        [&](FlatSymbolRefAttr name) { callees.push_back(symbols_.lookup<func::FuncOp>(name.getAttr())); });
    return callees;
  }

  bool fitsOneKernel(Operation* op) {
    return workOf(op).value_or(INFINITY) <= kMostElements &&
           llvm::all_of(calleesOf(op), [&](func::FuncOp callee) {
             return llvm::all_of(callee.front(), [&](Operation& inner) { return fitsOneKernel(&inner); });
           });
  }

  /// A function of the loop alone. It has the constants that XLA counts the loop's steps by.
  FlatSymbolRefAttr functionOf(Operation* loop) {
    OpBuilder builder(loop->getContext());
    auto function =
        func::FuncOp::create(loop->getLoc(), (prefix_ + "_loop_" + Twine(count_++)).str(),
                             builder.getFunctionType(loop->getOperandTypes(), loop->getResultTypes()));
    function.setPrivate();
    builder.setInsertionPointToStart(function.addEntryBlock());
    SmallVector<Value> operands;
    for (auto [operand, argument] : llvm::zip(loop->getOperands(), function.getArguments()))
      operands.push_back(constantOf(operand) && sizeOf(operand) == 1
                             ? builder.clone(*operand.getDefiningOp())->getResult(0)
                             : Value(argument));
    Operation* copy = builder.clone(*loop);
    copy->setOperands(operands);
    func::ReturnOp::create(builder, loop->getLoc(), copy->getResults());
    return FlatSymbolRefAttr::get(symbols_.insert(function));
  }

  void wrap(Operation* loop) {
    Builder b(loop);
    SmallVector<std::string> parameters, arguments, results, parts;
    SmallVector<Attribute> shapes;
    for (auto [index, type] : llvm::enumerate(loop->getResultTypes())) {
      parameters.push_back(llvm::formatv("%a{0}: {1}", index, type));
      arguments.push_back(llvm::formatv("%a{0}", index));
      results.push_back(llvm::formatv("%results#{0}", index));
      parts.push_back(
          llvm::formatv("%a{0} = stablehlo.get_tuple_element %all[{0}] : (!all) -> {1}", index, type));
      shapes.push_back(tf::ShapeAttr::get(loop->getContext(), cast<TensorType>(type).getShape(), false));
    }
    if (results.empty())
      return;
    std::string text = llvm::formatv(kModule, llvm::join(parameters, ", "), llvm::join(arguments, ", "),
                                     llvm::interleaved(loop->getResultTypes()).str(), results.size(),
                                     llvm::join(results, ", "), llvm::join(parts, "\n  "));
    NamedAttribute attributes[] = {{"version", b.getI64IntegerAttr(4)},
                                   {"module", b.getStringAttr(text)},
                                   {"Sout", b.getArrayAttr(shapes)},
                                   {"function_list", b.getArrayAttr(functionOf(loop))}};
    // XLA aborts when it asks whether an index is constant and comes upon the results of a call. It does not
    // look into a loop, and later removes one of a single step.
    loop->replaceAllUsesWith(repeat(b, 1, loop->getOperands(), [&](const Int&, ValueRange operands) {
      return SmallVector<Value>(
          b.op("XlaCallModule", loop->getResultTypes(), operands, attributes)->getResults());
    }));
    loop->erase();
  }

  SymbolTable symbols_;
  StringRef prefix_;
  int count_ = 0;
};

} // namespace

void compileLoopsWhole(ModuleOp module, StringRef prefix) {
  Wrapper(module, prefix).wrapLoopsIn(module.lookupSymbol<func::FuncOp>("main"));
  outlineRegions(module, (prefix + "_once").str());
}

} // namespace tensorspool::xla
