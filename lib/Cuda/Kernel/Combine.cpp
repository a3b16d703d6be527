// Joins a value of each thread: by shuffles in a warp, through the chip's memory in a block, and through a
// workspace in the grid. The order is fixed by the numbers of the threads.
#include "Kernel.h"

#include <llvm/IR/IntrinsicsNVPTX.h>

namespace tensorspool::cuda {

using namespace llvm;
using Values = native::Team::Values;

namespace {

/// Room for any one value.
constexpr int64_t kValueBytes = 16;

/// Applies a function of 32-bit words to a value of any type.
Ir byWords(IRBuilderBase& code, Ir value, function_ref<Ir(Ir)> move) {
  Type *type = value->getType(), *word = code.getInt32Ty();
  if (type->isStructTy()) {
    for (unsigned part = 0; part < type->getStructNumElements(); ++part)
      value = code.CreateInsertValue(value, byWords(code, code.CreateExtractValue(value, part), move), part);
    return value;
  }
  IntegerType* whole = code.getIntNTy(type->getPrimitiveSizeInBits());
  Ir bits = code.CreateBitCast(value, whole);
  Ir moved = code.CreateZExtOrTrunc(move(code.CreateZExtOrTrunc(bits, word)), whole);
  if (whole->getBitWidth() > 32) {
    Ir high = move(code.CreateTrunc(code.CreateLShr(bits, 32), word));
    moved = code.CreateOr(moved, code.CreateShl(code.CreateZExt(high, whole), 32));
  }
  return code.CreateBitCast(moved, type);
}

struct Combiner {
  Values shuffled(const Values& values, Intrinsic::ID how, int operand, int lanes) const {
    Ir segments = code.getInt32((kWarp - lanes) << 8 | (kWarp - 1));
    return map_to_vector<2>(values, [&](Ir value) {
      return byWords(code, value, [&](Ir word) {
        CallInst* shuffle =
            code.CreateIntrinsic(how, {kernel.laneMask(code), word, code.getInt32(operand), segments});
        // So LLVM drops it where it is unused, which it then is for the whole team.
        shuffle->setDoesNotAccessMemory();
        shuffle->addFnAttr(Attribute::WillReturn);
        return shuffle;
      });
    });
  }

  Values inWarp(Values values, int lanes = kWarp) const {
    for (int distance = lanes / 2; distance > 0; distance /= 2)
      values = join(values, shuffled(values, Intrinsic::nvvm_shfl_sync_bfly_i32, distance, lanes));
    // Threads must not differ even in the sign of a zero, as they would then take different branches.
    return shuffled(values, Intrinsic::nvvm_shfl_sync_idx_i32, 0, lanes);
  }

  int64_t entryBytes() const { return kValueBytes * std::ssize(neutral); }

  Ir addressOf(Ir table, Ir entry, size_t which) const {
    Ir offset = code.CreateAdd(code.CreateMul(entry, code.getInt64(entryBytes())),
                               code.getInt64(which * kValueBytes));
    return code.CreatePtrAdd(table, offset);
  }

  /// The accesses are volatile, which tells later steps that they have their barriers already.
  void write(Ir isWriter, const Values& values, Ir table, Ir entry) const {
    when(code, isWriter, [&] {
      for (auto [which, value] : enumerate(values))
        code.CreateStore(value, addressOf(table, entry, which), /*isVolatile=*/true);
    });
  }

  /// Each warp joins all the entries for itself.
  Values ofTable(Ir table, Ir entries) const {
    auto variables = map_to_vector(neutral, [&](Ir value) { return kernel.variable(value->getType()); });
    auto read = [&] {
      return map_to_vector<2>(
          variables, [&](AllocaInst* each) -> Ir { return code.CreateLoad(each->getAllocatedType(), each); });
    };
    auto keep = [&](const Values& values) {
      for (auto [value, variable] : zip(values, variables))
        code.CreateStore(value, variable);
    };
    keep(neutral);
    forRange(code, lane(), entries, code.getInt64(kWarp), [&](Ir entry) {
      Values next;
      for (auto [which, value] : enumerate(neutral))
        next.push_back(
            code.CreateLoad(value->getType(), addressOf(table, entry, which), /*isVolatile=*/true));
      keep(join(read(), next));
    });
    return inWarp(read());
  }

  Ir lane() const { return code.CreateAnd(kernel.threadInBlock(code), kWarp - 1); }

  Values inBlock(const Values& own) const {
    int warps = kernel.image.blockSize / kWarp;
    Ir table = kernel.sharedMemory(warps * entryBytes());
    Values ofWarp = inWarp(own);
    waitForBlock(code);
    write(code.CreateIsNull(lane()), ofWarp, table,
          code.CreateUDiv(kernel.threadInBlock(code), code.getInt64(kWarp)));
    waitForBlock(code);
    return ofTable(table, code.getInt64(warps));
  }

  /// Two tables take turns, so that one barrier is enough.
  Values inGrid(const Values& own) const {
    int64_t tableBytes = KernelImage::kMostBlocksInTeam * entryBytes();
    AllocaInst* turn = kernel.variable(code.getInt64Ty(), code.getInt64(0));
    Ir offset = code.CreateXor(code.CreateLoad(code.getInt64Ty(), turn), tableBytes);
    code.CreateStore(offset, turn);
    Ir table = code.CreatePtrAdd(
        kernel.parameter({Parameter::Workspace, kernel.addWorkspace(2 * tableBytes)}), offset);
    Values ofBlock = inBlock(own);
    write(code.CreateIsNull(kernel.threadInBlock(code)), ofBlock, table, kernel.block(code));
    kernel.mark(code, Marker::Barrier);
    return ofTable(table, kernel.blocks(code));
  }

  Kernel& kernel;
  IRBuilderBase& code;
  const Values& neutral;
  function_ref<Values(const Values&, const Values&)> join;
};

} // namespace

Values Kernel::combine(IRBuilderBase& code, Values own, const Values& neutral,
                       function_ref<Values(const Values&, const Values&)> join) {
  Combiner combiner{*this, code, neutral, join};
  if (isInWarp())
    return combiner.inWarp(std::move(own), image.teamSize);
  return isWholeGrid() ? combiner.inGrid(own) : combiner.inBlock(own);
}

} // namespace tensorspool::cuda
