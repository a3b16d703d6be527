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

defvar Spool_Reserved = (outs TensorOf<[UI64]>:$key, TensorOf<[UI64]>:$counter, AnyTensor:$reservation);

def Spool_ReserveDrawsOp : Spool_KernelOp<"reserve_draws",
    (ins 0DTensorOf<[I64]>:$samples, I64Attr:$seed, I64Attr:$seed2), Spool_Reserved> {
  let summary = "Moves a stateful random op's generator on as that many samples would, and gives it as it was";
}

def Spool_ReserveFromVariableOp : Spool_KernelOp<"reserve_from_variable",
    (ins AnyTensor:$handle, 0DTensorOf<[I64]>:$samples), Spool_Reserved> {
  let summary = "The same for a `tf.random.Generator`";
}

def Spool_ReturnDrawsOp : Spool_KernelOp<"return_draws",
    (ins AnyTensor:$reservation, 0DTensorOf<[I64]>:$used), (outs)> {
  let summary = "Moves the generator back to the end of the samples that were used, unless others have drawn since";
  let description = [{ Only the first return of a reservation does anything. }];
}
