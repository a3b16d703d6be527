include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Spool_Dialect : Dialect {
  let name = "spool";
  let cppNamespace = "::tensorspool::spool";
  let summary = "Lists, and all else that a lifted program has and TensorFlow's graphs do not";
  let description = [{
    After lifting, a program is one function of `tf` and `spool` ops inside `scf.while`, `scf.if` and
    `scf.index_switch`. An `scf.while` always forwards its arguments unchanged from the condition to the body, so
    a loop variable has one position and one type throughout.
  }];
  let useDefaultTypePrinterParser = 1;
  // Kernels are told an op's attributes, whichever dialect it is of.
  let usePropertiesForAttributes = 0;
}

def Spool_ListType : TypeDef<Spool_Dialect, "List"> {
  let mnemonic = "list";
  let summary = "A sequence of slots, each of which is unset or holds a tensor";
  let description = [{
    Every item that was ever set is proven to be an `item`, as in `tensor<!spool.list<tensor<?x3xf32>>>`. The
    type says nothing of how the list is stored. As TensorFlow has tensors of lists, it is an element type, and
    one list is a scalar. Until its items are known, a list is a `!tf_type.variant`.

    A list is a value: an op that changes one gives a new version, and the old one stays readable. The change
    is made in place unless the old version is still needed. It also has a dtype, and a declared shape, which
    may be partial and which every item must fit.
  }];
  let parameters = (ins "::mlir::TensorType":$item);
  let assemblyFormat = "`<` $item `>`";
}
