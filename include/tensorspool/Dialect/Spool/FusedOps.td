// Ops that do the work of several of TensorFlow's, and fail where those would.

def Spool_AddScatteredOp : Spool_VerifiedOp<"add_scattered",
    (ins AnyTensor:$sum, Spool_Integers:$indices, AnyTensor:$updates, Spool_Integers:$shape),
    (outs AnyTensor:$next)> {
  let summary = "`sum` plus the `ScatterNd` of the other operands, at the cost of the updates";
}

def Spool_AddSegmentsOp : Spool_VerifiedOp<"add_segments",
    (ins AnyTensor:$sum, AnyTensor:$rows, Spool_Integers:$ids, Spool_Integers:$count,
     Variadic<Spool_Integers>:$layouts),
    (outs AnyTensor:$next)> {
  let summary = "`sum` plus the `UnsortedSegmentSum` of the next three operands, at the cost of the rows";
  let description = [{
    The term is first given each of the `layouts` in turn: by `Transpose` where the string attribute `steps`
    has a "t", and by `Reshape` where it has an "r".
  }];
}

def Spool_AddPaddedOp : Spool_VerifiedOp<"add_padded",
    (ins AnyTensor:$sum, AnyTensor:$block, Spool_Integers:$paddings), (outs AnyTensor:$next)> {
  let summary = "`sum` plus the `Pad` of the other operands, at the cost of the block";
}

def Spool_AddZerosOp : Spool_VerifiedOp<"add_zeros",
    (ins AnyTensor:$sum, Spool_Integers:$shape), (outs AnyTensor:$next)> {
  let summary = "`sum` plus zeros, which only compares shapes";
  let description = [{ A scalar `shape` is the number of rows. }];
}

def Spool_MatMulOfRowOp : Spool_VerifiedOp<"mat_mul_of_row",
    (ins AnyTensor:$row, AnyTensor:$weights, AnyTensor:$rows, Spool_Integers:$index), (outs AnyTensor:$product)> {
  let summary = "The `MatMul` of `row`, which is `rows[index]`, and `weights`";
  let description = [{ In a loop, the products of the next few dozen rows are computed along with it. }];
}

def Spool_RaggedFromListOp : Spool_VerifiedOp<"ragged_from_list",
    (ins Spool_List:$list), (outs Spool_Integers:$splits, AnyTensor:$values)> {
  let summary = "The ragged tensor whose rows are the items of a list";
  let description = [{ Copies every item. Fails on an unset slot, a scalar, and items with unlike rows. }];
}

def Spool_ReserveDrawsOp : Spool_KernelOp<"reserve_draws",
    (ins 0DTensorOf<[I64]>:$samples, 0DTensorOf<[I64]>:$runs, I64Attr:$seed, I64Attr:$seed2),
    (outs TensorOf<[UI64]>:$key, TensorOf<[UI64]>:$counter, 0DTensorOf<[I64]>:$blocks)> {
  let summary = "Moves a stateful random op's generator on as that many runs would, and gives it as it was";
  let description = [{ Each run starts `blocks` after the one before. }];
}

def Spool_ReturnDrawsOp : Spool_KernelOp<"return_draws",
    (ins 0DTensorOf<[I64]>:$samples, 0DTensorOf<[I64]>:$runs, TensorOf<[UI64]>:$counter, I64Attr:$seed,
         I64Attr:$seed2), (outs)> {
  let summary = "Undoes the `spool.reserve_draws` that gave the counter, unless another call has drawn since";
}
