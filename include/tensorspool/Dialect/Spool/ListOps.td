// What TensorList ops are lifted to, and the arrays and stacks of TensorFlow 1 too. Their operands and attributes
// are those of TensorFlow's ops. Costs are for a dense list of n items of size e; see docs/arrays.md.
//
// Every op fails on a list of another dtype than its own. A `shape` is a vector in which -1 is unknown, or the
// scalar -1 for any rank, and an op fails if that does not fit the list's declared shape.
//
// The verifiers reject types that contradict each other. What a user's program can get wrong, such as the rank of an
// index, is valid, and fails when it runs. So does an op whose `element_dtype` says that it is not of its list's dtype.
//
// Two unit attributes give an op the stricter rules, and the wording, of a TensorFlow 1 array:
//
// - With `spool.array`, a slot can be set only once, and an unset one reads as zeros only if the op is told their
//   whole shape.
// - With `spool.identical` as well, all items must have one shape, which the zeros then have too.

def Spool_ListEmptyOp : Spool_VerifiedOp<"list.empty",
    (ins Spool_Integers:$shape, Spool_Integers:$limit), (outs Spool_List:$list)> {
  let summary = "A list without slots";
  let description = [{ O(1). Pushes fail once it has `limit` slots, unless that is negative. }];
}

def Spool_ListReserveOp : Spool_VerifiedOp<"list.reserve",
    (ins Spool_Integers:$shape, Spool_Integers:$length), (outs Spool_List:$list)> {
  let summary = "A list of unset slots";
  let description = [{ O(1), as the first write allocates. Fails if the length is negative. }];
}

def Spool_ListUnstackOp : Spool_VerifiedOp<"list.unstack",
    (ins AnyTensor:$rows, Spool_Integers:$shape), (outs Spool_List:$list)> {
  let summary = "A list of the rows of a tensor";
  let description = [{
    Shares the tensor's memory, and is not made at all if it is only read. Fails on a scalar, and on rows that
    do not fit the shape.
  }];
}

def Spool_ListScatterOp : Spool_VerifiedOp<"list.scatter",
    (ins AnyTensor:$rows, Spool_Integers:$indices, Spool_Integers:$shape, Spool_Integers:$length),
    (outs Spool_List:$list)> {
  let summary = "A new list with row i in slot `indices[i]`";
  let description = [{
    O(e) for each row. A length of -1 is as long as need be, except for an array. Fails on an index out of range,
    and unless there is one for each row. Simplifies to `list.unstack` if the indices name every slot in order.
  }];
}

def Spool_ListScatterIntoOp : Spool_VerifiedOp<"list.scatter_into",
    (ins Spool_List:$list, AnyTensor:$rows, Spool_Integers:$indices), (outs Spool_List:$next)> {
  let summary = "The list with row i in slot `indices[i]`, and longer if need be";
  let description = [{ O(e) for each row. Fails on a negative index, and unless there is one for each row. }];
}

def Spool_ListSetOp : Spool_VerifiedOp<"list.set",
    (ins Spool_List:$list, Spool_Integers:$index, AnyTensor:$item,
         OptionalAttr<BoolAttr>:$resize_if_index_out_of_bounds), (outs Spool_List:$next)> {
  let summary = "The list with an item in one slot";
  let description = [{
    A bounds check; the item is computed straight into its slot. Fails on an index out of range, unless the op
    may resize and the index is not negative. Growth is amortised O(e).
  }];
  let extraClassDeclaration = [{
    bool mayResize() { return getResizeIfIndexOutOfBounds().value_or(false); }
  }];
}

def Spool_ListGetOp : Spool_VerifiedOp<"list.get",
    (ins Spool_List:$list, Spool_Integers:$index, Spool_Integers:$shape), (outs AnyTensor:$item)> {
  let summary = "The item of one slot";
  let description = [{
    A bounds check; the item is read where it lies. An unset slot gives zeros, whose shape the set slots may
    complete. Fails on an index out of range, and if that shape stays partial.
  }];
}

def Spool_ListPushOp : Spool_VerifiedOp<"list.push",
    (ins Spool_List:$list, AnyTensor:$item), (outs Spool_List:$next)> {
  let summary = "The list with an item in one more slot";
  let description = [{ Amortised O(e), or O(1) for a large item. Fails at the list's limit. }];
}

def Spool_ListPopOp : Spool_VerifiedOp<"list.pop",
    (ins Spool_List:$list, Spool_Integers:$shape), (outs Spool_List:$next, AnyTensor:$item)> {
  let summary = "The list without its last slot, and the item of that";
  let description = [{ O(1). Fails on an empty list, and on an unset slot whose shape is partial. }];
}

def Spool_ListAppendRowsOp : Spool_VerifiedOp<"list.append_rows",
    (ins Spool_List:$list, AnyTensor:$rows), (outs Spool_List:$next)> {
  let summary = "The list with one more slot for each row";
  let description = [{ Amortised O(e) for each row. Fails on rows unlike the items, and at 2^31 slots. }];
}

def Spool_ListAddToSlotsOp : Spool_VerifiedOp<"list.add_to_slots",
    (ins Spool_List:$sum, Spool_List:$zeros, AnyTensor:$rows, Spool_Integers:$indices), (outs Spool_List:$next)> {
  let summary = "`sum` plus the `list.scatter_into` of the other operands";
  let description = [{ O(e) for each row. `zeros` has no slot set. Fails where the scatter or the sum would. }];
}

def Spool_ListResizeOp : Spool_VerifiedOp<"list.resize",
    (ins Spool_List:$list, Spool_Integers:$length), (outs Spool_List:$next)> {
  let summary = "The list cut short, or with more slots, which are unset";
  let description = [{ Amortised O(1) for each slot that comes or goes. Fails if the length is negative. }];
}

def Spool_ListLengthOp : Spool_VerifiedOp<"list.length", (ins Spool_List:$list), (outs Spool_Integers:$length)> {
  let summary = "The number of slots";
  let description = [{ O(1). Never folded, since a write that feeds only the length must still fail. }];
}

def Spool_ListElementShapeOp : Spool_VerifiedOp<"list.element_shape",
    (ins Spool_List:$list), (outs Spool_Integers:$shape)> {
  let summary = "The declared shape";
  let description = [{ O(1), and folded where it is known. }];
}

def Spool_ListStackOp : Spool_VerifiedOp<"list.stack",
    (ins Spool_List:$list, Spool_Integers:$shape, OptionalAttr<APIntAttr>:$num_elements), (outs AnyTensor:$rows)> {
  let summary = "All slots as the rows of a tensor, with zeros for unset ones";
  let description = [{
    No copy if every slot is set. Fails on items of several shapes, if the shape of a row stays partial, and on
    another length than `num_elements`, unless that is -1.
  }];
}

def Spool_ListGatherOp : Spool_VerifiedOp<"list.gather",
    (ins Spool_List:$list, Spool_Integers:$indices, Spool_Integers:$shape), (outs AnyTensor:$rows)> {
  let summary = "Some slots as the rows of a tensor, with zeros for unset ones";
  let description = [{
    O(e) for each index, or as `list.stack` if they name every slot in order. Fails as that does, and on an index
    out of range.
  }];
}
