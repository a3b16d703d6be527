#include "Passes.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicInst.h>

namespace tensorspool::native {

using namespace llvm;

void hideMasksOfNarrowStores(Module& module) {
  for (Function& declaration : module) {
    if (declaration.getIntrinsicID() != Intrinsic::masked_store)
      continue;
    auto* vector = cast<FixedVectorType>(declaration.getArg(0)->getType());
    if (!vector->isIntOrIntVectorTy() || vector->getScalarSizeInBits() >= 64)
      continue;
    for (User* user : declaration.users()) {
      auto* store = cast<CallInst>(user);
      Use& mask = *std::prev(store->arg_end());
      IRBuilder builder(&store->getFunction()->getEntryBlock().front());
      Type* bits = builder.getIntNTy(vector->getNumElements());
      Value* place = builder.CreateAlloca(bits);
      builder.SetInsertPoint(store);
      builder.CreateStore(builder.CreateBitCast(mask, bits), place, /*isVolatile=*/true);
      mask.set(builder.CreateBitCast(builder.CreateLoad(bits, place, /*isVolatile=*/true), mask->getType()));
    }
  }
}

} // namespace tensorspool::native
