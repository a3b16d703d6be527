// The tables and files of a loaded model. Each op means what TensorFlow's does, and fails as it does. Those of a
// traced function belong to TensorFlow, and stay its ops.

def Spool_ModelTableOp : Spool_VerifiedOp<"model_table", (ins I64Attr:$index), (outs Spool_Table:$table)> {
  let summary = "One of the model's tables";
}

def Spool_ModelAssetOp : Spool_KernelOp<"model_asset", (ins Spool_Text:$path), (outs Spool_Text:$content)> {
  let summary = "`ReadFile`, of one of the model's own files";
}

def Spool_TableFindOp : Spool_VerifiedOp<"table_find",
    (ins Spool_Table:$table, AnyTensor:$keys, AnyTensor:$otherwise), (outs AnyTensor:$values)> {
  let summary = "`LookupTableFindV2`";
}

def Spool_TableSizeOp : Spool_VerifiedOp<"table_size", (ins Spool_Table:$table), (outs Spool_Integers:$size)> {
  let summary = "`LookupTableSizeV2`";
}

def Spool_TableExportOp : Spool_KernelOp<"table_export",
    (ins Spool_Table:$table), (outs AnyTensor:$keys, AnyTensor:$values)> {
  let summary = "`LookupTableExportV2`";
}

def Spool_TableInsertOp : Spool_KernelOp<"table_insert",
    (ins Spool_Table:$table, AnyTensor:$keys, AnyTensor:$values), (outs)> {
  let summary = "`LookupTableInsertV2`";
}

def Spool_TableRemoveOp : Spool_KernelOp<"table_remove", (ins Spool_Table:$table, AnyTensor:$keys), (outs)> {
  let summary = "`LookupTableRemoveV2`";
}

def Spool_TableFillOp : Spool_KernelOp<"table_fill",
    (ins Spool_Table:$table, AnyTensor:$keys, AnyTensor:$values), (outs)> {
  let summary = "`LookupTableImportV2` or `InitializeTableV2`";
}

def Spool_TableFromTextOp : Spool_KernelOp<"table_from_text",
    (ins Spool_Table:$table, Spool_Text:$path, Spool_Text:$content), (outs)> {
  let summary = "`InitializeTableFromTextFileV2`, given the file's content";
}
