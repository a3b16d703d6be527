#pragma once

#include "Array.h"
#include "tensorspool/Native/Team.h"

#include <llvm/IR/IRBuilder.h>

namespace tensorspool::native {

/// An IRBuilder with index arithmetic, loops, and access to the elements of arrays. It owns no memory.
class Code : public llvm::IRBuilder<> {
public:
  Code(llvm::Function* function, int vectorBytes);

  /// Set for the program of a tile that will get one lane of a vector, or one thread of a GPU. It keeps more
  /// numbers in registers, each by itself, and calls nothing where it can avoid that.
  bool isScalar = false;
  /// Set in a GPU's kernel, which is scalar code too.
  Team* team = nullptr;
  bool isTogether() const { return team && team->isTogether(); }

  /// In registers. Representation.cpp tells how that differs from memory.
  llvm::Type* typeOf(DType dtype, int lanes = 1);
  int lanesFor(DType dtype) const {
    return isScalar ? 1 : vectorBytes_ / std::max<int>(sizeOf(partOf(dtype)), 4);
  }
  Ir zero(DType dtype, int lanes = 1) { return llvm::Constant::getNullValue(typeOf(dtype, lanes)); }

  // Index arithmetic, which folds what is known.
  Ir index(int64_t value) { return getInt64(value); }
  Ir toIndex(Ir integer, DType dtype) { return CreateIntCast(integer, getInt64Ty(), isSigned(dtype)); }
  Ir add(Ir a, Ir b);
  Ir sub(Ir a, Ir b);
  Ir mul(Ir a, Ir b);
  Ir product(llvm::ArrayRef<Ir> factors);
  /// Whether the two are one value, or the same short formula of the same values.
  static bool same(Ir a, Ir b, int depth = 4);
  Ir equal(Ir a, Ir b) { return same(a, b) ? getTrue() : CreateICmpEQ(a, b); }
  Ir both(Ir a, Ir b);
  Ir either(Ir a, Ir b);
  Ir choose(Ir condition, Ir yes, Ir no);
  Ir clamp(Ir value, Ir least, Ir most);
  Dims dimsOf(const runtime::Shape& shape);
  Ir offset(Ir pointer, Ir bytes) { return known(bytes) == 0 ? pointer : CreatePtrAdd(pointer, bytes); }
  Ir field(Ir pointer, int64_t bytes, llvm::Type* type) {
    return CreateLoad(type, offset(pointer, index(bytes)));
  }

  // Control flow.
  llvm::BasicBlock* block();
  /// A local variable, which LLVM keeps in a register.
  llvm::AllocaInst* variable(llvm::Type* type);
  Ir read(llvm::AllocaInst* variable) { return CreateLoad(variable->getAllocatedType(), variable); }
  /// Calls one of runtime/Abi.h's functions, named without their prefix.
  llvm::CallInst* callRuntime(llvm::StringRef name, llvm::ArrayRef<Ir> arguments,
                              bool returnsPointer = false);
  void branchLikely(Ir condition, llvm::BasicBlock* likely, llvm::BasicBlock* unlikely);
  void when(Ir condition, llvm::function_ref<void()> body, bool isRare = false);
  void rarelyWhen(Ir condition, llvm::function_ref<void()> body) { when(condition, body, /*isRare=*/true); }
  /// `leave` must end its block, as an error does.
  void leaveUnless(Ir condition, llvm::function_ref<void()> leave);
  /// What one of two blocks that lead here has computed.
  Ir phi(Ir one, llvm::BasicBlock* from, Ir other, llvm::BasicBlock* otherFrom);
  /// The value of one of two branches.
  Ir branchOn(Ir condition, llvm::function_ref<Ir()> likely, llvm::function_ref<Ir()> otherwise);
  /// With `unrolled`, a constant count gives the body constant indices.
  void forEach(Ir count, bool unrolled, llvm::function_ref<void(Ir)> body);
  /// Covers all elements, with vectors of up to `lanes` along `axis`.
  void forElements(const Dims& dims, int axis, int lanes, bool unrolled,
                   llvm::function_ref<void(const Index&)> body);

  /// Gives each element to one thread of the team.
  void shareElements(const Dims& dims, llvm::function_ref<void(const Index&)> body);
  /// That where the team is together, and otherwise a plain loop.
  void forEachElement(const Dims& dims, llvm::function_ref<void(const Index&)> body) {
    isTogether() ? shareElements(dims, body) : forElements(dims, -1, 1, false, body);
  }

  struct Outlined {
    Ir function;                   ///< A runtime::Part, unless it has other arguments.
    Ir record;                     ///< The values that it uses from here.
    llvm::DenseMap<Ir, Ir> inside; ///< What stands for each of those in the function.
  };
  /// Makes a function of `body(begin, end)`.
  Outlined outline(llvm::function_ref<void(Ir, Ir)> body);
  /// Makes a function of the frame, the record and these further arguments.
  Outlined outline(llvm::ArrayRef<llvm::Type*> arguments, llvm::function_ref<void(llvm::Function*)> body);
  /// Runs `body(begin, end)` on ranges that cover [0, count), on several threads if that pays.
  void inParallel(Ir count, Ir cycles, llvm::function_ref<void(Ir, Ir)> body);

  // Vectors.
  static int lanesOf(Ir value);
  Ir spread(Ir value, int lanes);
  /// Lane by lane, if the condition is a vector.
  Ir blend(Ir condition, Ir yes, Ir no);
  Ir shuffle(Ir vector, llvm::ArrayRef<int> picks);
  /// Of vectors of one type.
  Ir concatenate(llvm::ArrayRef<Ir> vectors);
  /// Lanes [first, first + count) of a vector; those past its end are `filler`.
  Ir lanesAt(Ir vector, int first, int count, Ir filler = nullptr);
  /// 0, 1, 2, ... times `step`.
  Ir ramp(llvm::Type* element, int lanes, int64_t step = 1);
  /// Which lanes exist.
  Ir maskOf(const Index& index);
  /// Builds a vector from one scalar read per lane.
  Ir perLane(const Index& index, llvm::function_ref<Ir(const Index&)> scalar);

  // Complex and 16-bit numbers.
  Ir complex(Ir real, Ir imaginary);
  Ir real(Ir number) { return part(number, 0); }
  Ir imaginary(Ir number) { return part(number, 1); }
  /// `apply(values)`, or for complex values the pair of what it gives for their real and imaginary parts.
  Ir eachPart(llvm::ArrayRef<Ir> values, llvm::function_ref<Ir(llvm::ArrayRef<Ir>)> apply);
  /// The nearest number of a 16-bit dtype. For any other dtype, the value itself.
  Ir rounded(Ir value, DType dtype);

  // Elements.
  Dims stridesOf(const Array& memory);
  Ir addressOf(const Array& memory, const Index& index);
  Ir element(const Array& array, const Index& index);
  /// Whether loadWhere() can read these lanes.
  bool canMask(const Array& array, const Index& index);
  /// Reads only the lanes of the mask, and gives `otherwise` in the rest.
  Ir loadWhere(const Array& memory, const Index& index, Ir mask, Ir otherwise);
  /// The element at a row-major position of a static array.
  Ir scalar(const Array& array, int64_t position = 0);
  void store(const Array& memory, const Index& index, Ir value);
  /// Writes all of `from` to memory of the same shape. `lanes` overrides the width of the loop.
  void copy(const Array& from, const Array& to, int lanes = 0);

  /// Of memory whose neighbours lie along another axis than the innermost, if it is worth copying by squares.
  std::optional<int> transposedAxis(const Array& array);

  /// Whether a tensor is small enough for registers.
  bool fitsRegisters(DType dtype, const runtime::Shape& shape) const;
  /// Splits the elements in a way that depends on dtype and shape alone, as a loop variable needs.
  Array inRegisters(const Array& array);
  llvm::SmallVector<llvm::Type*> chunkTypes(DType dtype, const runtime::Shape& shape);

private:
  Ir part(Ir number, unsigned which);
  /// A complex number is stored as a vector of its two parts.
  llvm::Type* storedType(DType dtype, int lanes = 1);
  Ir toStored(Ir value, DType dtype);
  Ir fromStored(Ir stored, DType dtype);
  Ir storedMask(const Index& index, DType dtype);
  bool convertsFloat16() const;
  Ir loadSpaced(const Array& memory, const Index& index, int stride);
  Ir load(const Array& memory, const Index& index);
  Ir pick(const Array& registers, const Index& index);
  void forChunks(DType dtype, const Dims& dims, llvm::function_ref<void(const Index&)> body);
  /// Copies memory whose neighbours lie along another axis than those of `to`, a square of vectors at a time.
  /// Returns false, having done nothing, for any other arrays.
  bool copyTransposed(const Array& from, const Array& to);

  /// forElements(), in parallel where the elements may be many. `cost` is that of one vector of them.
  void forManyElements(const Dims& dims, int axis, int lanes, int cost,
                       llvm::function_ref<void(const Index&)> body);

  llvm::Function* function_;
  int vectorBytes_;
  /// The bits that each float16 value was made from.
  llvm::DenseMap<Ir, Ir> float16Bits_;
};

} // namespace tensorspool::native
