// RUN: tensorspool-opt %s -spool-report-arrays 2>&1 | FileCheck %s --check-prefix=BEFORE
// RUN: tensorspool-opt %s -spool-read-before-updating -spool-report-arrays 2>&1 | FileCheck %s --check-prefix=AFTER

!list = tensor<!tf_type.variant>
!int = tensor<i32>

// BEFORE: remark: dense array of {{.?}}tensor<2xf32>{{.?}}, length 4
// BEFORE: note: copied here, for a later {{.?}}spool.list.get

// AFTER: remark: dense array
// AFTER-NOT: note: copied here
// AFTER: module
// AFTER: spool.list.get
// AFTER-NEXT: spool.list.set
func.func @main(%rows: tensor<4x2xf32>, %row: tensor<2xf32>, %i: !int) -> (!list, tensor<2xf32>) {
  %any = "tf.Const"() {value = dense<-1> : !int} : () -> !int
  %old = spool.list.unstack %rows, %any {element_dtype = f32} : (tensor<4x2xf32>, !int) -> !list
  %new = spool.list.set %old, %i, %row : (!list, !int, tensor<2xf32>) -> !list
  %was = spool.list.get %old, %i, %any : (!list, !int, !int) -> tensor<2xf32>
  return %new, %was : !list, tensor<2xf32>
}
