#include "tensorspool/Dialect/TF/Traits.h"

#include <llvm/ADT/StringMap.h>

namespace tensorspool {
namespace {

using enum Trait;
using Syntax = OpTraits::Syntax;
constexpr int kAny = OpTraits::kAny, kAll = OpTraits::kAll, kLast = OpTraits::kLast;

/// In the order of `Op`.
constexpr OpTraits kRows[] = {
    {},
#define ROW(NAME, OP, FAMILY, TRAITS, ...)                                                                   \
  {.name = NAME, .op = Op::OP, .family = Family::FAMILY, .traits = TRAITS, __VA_ARGS__},
#define OP(NAME, ...) ROW(#NAME, NAME, __VA_ARGS__)
#define OWN(NAME, ...) ROW("_" #NAME, NAME, __VA_ARGS__)
#define VERSION(NAME, OP)
#include "Ops.def"
#undef ROW
#undef VERSION
};

const OpTraits& rowOf(llvm::StringRef nameInIr) {
  static const auto& rows = *[] {
    auto* all = new llvm::StringMap<OpTraits>;
    for (const OpTraits& row : llvm::drop_begin(kRows))
      for (const std::string& name : {"tf." + row.name.str(), row.definition.str()})
        if (!name.empty())
          (*all)[name] = row;
    auto addVersion = [&](llvm::StringRef name, OpTraits row) {
      row.name = name;
      row.syntax.reset();
      (*all)["tf." + name.str()] = row;
    };
#define ROW(...)
#define VERSION(NAME, OP) addVersion(#NAME, traitsOf(Op::OP));
#include "Ops.def"
    return all;
  }();
  auto found = rows.find(nameInIr);
  return found == rows.end() ? kRows[0] : found->second;
}

} // namespace

const OpTraits& traitsOf(mlir::Operation* op) { return op ? rowOf(op->getName().getStringRef()) : kRows[0]; }

const OpTraits& traitsOf(Op op) { return kRows[static_cast<int>(op)]; }

bool isSizeOperand(mlir::OpOperand& operand) {
  int bits = traitsOf(operand.getOwner()).sizeOperands;
  unsigned index = operand.getOperandNumber();
  return bits == kLast ? index + 1 == operand.getOwner()->getNumOperands() : bits >> std::min(index, 31U) & 1;
}

llvm::StringRef tfName(mlir::Operation* op) {
  llvm::StringRef name = op ? op->getName().getStringRef() : "";
  return name.consume_front("tf.") ? name : traitsOf(op).name;
}

std::string liftedName(llvm::StringRef name) {
  std::string open = "tf." + name.str();
  llvm::StringRef definition = rowOf(open).definition;
  return definition.empty() ? open : definition.str();
}

} // namespace tensorspool
