#include "Accesses.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Analysis/VectorUtils.h>

namespace tensorspool::native {

using namespace llvm;

std::optional<int64_t> spacingOf(const Divergence& divergence, const Instruction& access) {
  int64_t bits = access.getDataLayout().getTypeSizeInBits(getLoadStoreType(&access));
  std::optional<int64_t> stride = divergence.strideOf(getLoadStorePointerOperand(&access));
  if (!stride || bits < 8 || !isPowerOf2_64(bits) || *stride % (bits / 8) != 0)
    return std::nullopt;
  return *stride / (bits / 8) + divergence.isInterleaved(access);
}

Value* loadSpaced(IRBuilderBase& builder, FixedVectorType* type, Value* address, int spacing) {
  int lanes = type->getNumElements(), back = spacing - 1, last = back * lanes;
  SmallVector<Value*> vectors;
  // The last vector steps back, to end with the last element.
  for (int start = 0; start <= last; start += lanes)
    vectors.push_back(builder.CreateAlignedLoad(
        type,
        builder.CreateConstGEP1_64(type->getElementType(), address, start == last ? start - back : start),
        Align(1)));
  return builder.CreateShuffleVector(concatenateVectors(builder, vectors),
                                     map_to_vector(seq(lanes), [&](int lane) {
                                       return lane * spacing + (lane * spacing >= last ? back : 0);
                                     }));
}

SmallVector<StoreInst*> storesOfRow(const Divergence& divergence, StoreInst& first) {
  int64_t spacing = spacingOf(divergence, first).value_or(0);
  if (spacing < 2 || spacing > kLargestSpacing || divergence.isInterleaved(first))
    return {};
  const DataLayout& layout = first.getDataLayout();
  Type* type = first.getValueOperand()->getType();
  const Value* buffer = getUnderlyingObject(first.getPointerOperand(), /*MaxLookup=*/0);
  SmallVector<StoreInst*> row{&first};
  for (Instruction* next = first.getNextNode(); next && std::ssize(row) < spacing;
       next = next->getNextNode()) {
    const Value* address = getLoadStorePointerOperand(next);
    if (!address || getUnderlyingObject(address, /*MaxLookup=*/0) != buffer)
      continue;
    auto* store = dyn_cast<StoreInst>(next);
    if (!store || store->getValueOperand()->getType() != type ||
        address->getPointerOffsetFrom(first.getPointerOperand(), layout) !=
            row.size() * layout.getTypeStoreSize(type))
      return {};
    row.push_back(store);
  }
  return std::ssize(row) == spacing ? row : SmallVector<StoreInst*>();
}

} // namespace tensorspool::native
