// RUN: tensorspool-opt %s -verify-diagnostics -spool-report-arrays

!list = tensor<!tf_type.variant>
!int = tensor<i32>

func.func @main(%rows: tensor<4x2xf32>, %row: tensor<2xf32>, %n: !int) {
  %any = "tf.Const"() {value = dense<-1> : !int} : () -> !int
  // expected-remark @+1 {{none array of 'tensor<2xf32>', length 4}}
  %view = spool.list.unstack %rows, %any {element_dtype = f32} : (tensor<4x2xf32>, !int) -> !list
  // expected-remark @+1 {{dense array of 'tensor<2xf32>'}}
  %empty = spool.list.empty %any, %any {element_dtype = f32} : (!int, !int) -> !list
  %0 = spool.list.push %empty, %row : (!list, tensor<2xf32>) -> !list
  // expected-remark @+1 {{general array of 'tensor<*xi32>'}}
  %stack = "tf.StackV2"(%n) {elem_type = i32, _stateful} : (!int) -> tensor<!tf_type.resource>
  return
}
