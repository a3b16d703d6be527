// What is true of a value every time that it is computed: its shape, its elements where they are constant,
// and for a list the shape of its elements and its length.
//
// The analysis is optimistic. A loop variable starts as what enters the loop and is widened by what each step
// yields, so a list learns its element shape from a write that comes after a read.
#pragma once

#include "tensorspool/Analysis/Ops.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tensorspool {

class Handles;
struct Contents;

struct Fact {
  static Fact ofShape(const runtime::Shape& shape);
  static Fact unknown() { return ofShape(runtime::Shape::unranked()); }
  static Fact ofConstant(runtime::Tensor value);
  /// A scalar variant or resource.
  static Fact holding(Contents contents);

  /// The elements of a short integer tensor, if all are known.
  std::optional<Integers> allIntegers() const;
  /// Without what is known of the elements, at any depth.
  Fact shapeOnly() const;
  /// What is true of both.
  Fact join(const Fact& other) const;
  bool operator==(const Fact& other) const;

  /// False while no run is known to compute the value. The other fields then say nothing.
  bool reached = false;
  runtime::Shape shape = runtime::Shape::unranked();
  runtime::Tensor constant;
  /// Each element of a short int32 or int64 tensor; empty where none is known.
  llvm::SmallVector<std::optional<int64_t>, 2> integers;
  /// Whether the integers are the dimensions of some tensor.
  bool isShape = false;
  /// Null where nothing is known.
  std::shared_ptr<const Contents> contents;
};

/// What a list, an optional or a variable holds.
struct Contents {
  bool operator==(const Contents&) const = default;

  runtime::DType dtype = runtime::DType::Invalid; ///< Of the items, once there is one.
  Fact item;                                      ///< True of every element that was ever set.
  Fact declaredShape;                             ///< The tensor that TensorListElementShape gives.
  bool mayBeUnset = false;
  int64_t length = -1;
  bool isList = false; ///< Where that is proven.
};

/// The most that a partial shape can say of both.
runtime::Shape commonShape(const runtime::Shape& a, const runtime::Shape& b);

/// The type that says as much of the fact as a type can.
mlir::TensorType typeFor(mlir::MLIRContext* context, const Fact& fact, runtime::DType dtype);

/// Of a lifted function. The types of its arguments are trusted. Those of results are only hints, which
/// generated code checks: an op with a rule of its own takes at most the rank from them.
class FactAnalysis {
public:
  explicit FactAnalysis(mlir::func::FuncOp function);
  const Fact& operator[](mlir::Value value) const;

private:
  void visit(mlir::Block& block);
  void visitLoop(mlir::Operation* loop);
  void visitBranches(mlir::Operation* op);
  void visitOp(mlir::Operation* op);
  bool widen(mlir::Value value, const Fact& fact);

  llvm::DenseMap<mlir::Value, std::unique_ptr<Fact>> facts_;
  std::shared_ptr<Handles> handles_;
  /// Ops with an operand whose fact has changed, and the ops around them.
  llvm::DenseSet<mlir::Operation*> stale_;
  /// Ops that seem to fail whenever they run, such as a read from a list that is never written.
  llvm::DenseSet<mlir::Operation*> failing_;
  llvm::DenseSet<mlir::Operation*> doubted_; ///< See Hints.h.
  bool assumesSuccess_ = false;
};

} // namespace tensorspool
