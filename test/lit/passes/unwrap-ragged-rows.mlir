// RUN: tensorspool-opt %s -spool-unwrap-ragged-rows -spool-remove-dead-code | FileCheck %s

!list = tensor<!tf_type.variant>
!int = tensor<i32>
!values = tensor<?xf32>
!splits = tensor<?xi64>

// A row comes in as a slice of the flat values, and goes out as a plain item.
// CHECK-NOT: Variant
// CHECK: %[[ROW:.*]] = "tf.Slice"(%arg1,
// CHECK-NOT: Variant
// CHECK: %[[ROWS:.*]] = spool.list.set %{{.*}}, %arg2, %[[ROW]] {element_dtype = f32}
// CHECK-NEXT: spool.ragged_from_list %[[ROWS]]
// CHECK-NEXT: return
func.func @main(%splits: !splits, %values: !values, %i: !int, %n: !int) -> (!splits, !values) {
  %any = "tf.Const"() {value = dense<-1> : !int} : () -> !int
  %wrapped = "tf.RaggedTensorToVariant"(%splits, %values) {batched_input = true} : (!splits, !values) -> tensor<?x!tf_type.variant>
  %in = spool.list.unstack %wrapped, %any : (tensor<?x!tf_type.variant>, !int) -> !list
  %item = spool.list.get %in, %i, %any : (!list, !int, !int) -> !list
  %row = "tf.RaggedTensorFromVariant"(%item) : (!list) -> !values
  %again = "tf.RaggedTensorToVariant"(%row) {batched_input = false} : (!values) -> !list
  %slots = spool.list.reserve %any, %n {element_dtype = !tf_type.variant} : (!int, !int) -> !list
  %out = spool.list.set %slots, %i, %again : (!list, !int, !list) -> !list
  %stacked = spool.list.stack %out, %any : (!list, !int) -> tensor<?x!tf_type.variant>
  %ragged:2 = "tf.RaggedTensorFromVariant"(%stacked) : (tensor<?x!tf_type.variant>) -> (!splits, !values)
  return %ragged#0, %ragged#1 : !splits, !values
}
