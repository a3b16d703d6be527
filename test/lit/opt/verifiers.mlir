// RUN: tensorspool-opt %s -split-input-file -verify-diagnostics

func.func @main(%x: tensor<f32>) {
  // expected-error @+1 {{operand #0 must be tensor of A sequence of slots}}
  %0 = spool.list.length %x : (tensor<f32>) -> tensor<i32>
  return
}

// -----

func.func @main(%list: tensor<!spool.list<tensor<f32>>>, %x: tensor<f32>) {
  // expected-error @+1 {{operand #1 must be tensor of integer values}}
  %0 = spool.list.set %list, %x, %x : (tensor<!spool.list<tensor<f32>>>, tensor<f32>, tensor<f32>) -> tensor<!tf_type.variant>
  return
}

// -----

func.func @main(%x: tensor<f32>) {
  // expected-error @+1 {{expected 2 operands, but found 1}}
  %0 = "spool.add_zeros"(%x) : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @main(%x: tensor<f32>) {
  // expected-error @+1 {{requires attribute 'key'}}
  spool.note %x : (tensor<f32>) -> ()
  return
}

// -----

!list = tensor<!spool.list<tensor<3xf32>>>
func.func @main(%shape: tensor<1xi32>, %wide: tensor<i64>) {
  // expected-error @+1 {{the limit must be of i32, but is 'tensor<i64>'}}
  %0 = spool.list.empty %shape, %wide : (tensor<1xi32>, tensor<i64>) -> !list
  return
}

// -----

func.func @main(%shape: tensor<1xi32>, %i: tensor<i32>) {
  // expected-error @+1 {{the list that it gives must have rank 0}}
  %0 = spool.list.reserve %shape, %i : (tensor<1xi32>, tensor<i32>) -> tensor<2x!tf_type.variant>
  return
}

// -----

!list = tensor<!spool.list<tensor<3xf32>>>
func.func @main(%long: tensor<2x4xf32>, %shape: tensor<1xi32>) {
  // expected-error @+1 {{gives a list of 'tensor<3xf32>', which cannot hold 'tensor<4xf32>'}}
  %0 = spool.list.unstack %long, %shape : (tensor<2x4xf32>, tensor<1xi32>) -> !list
  return
}

// -----

!list = tensor<!spool.list<tensor<3xf32>>>
func.func @main(%rows: tensor<2x3xf32>, %wide: tensor<i64>, %shape: tensor<1xi32>, %i: tensor<i32>) {
  // expected-error @+1 {{the indices must be of i32}}
  %0 = spool.list.scatter %rows, %wide, %shape, %i : (tensor<2x3xf32>, tensor<i64>, tensor<1xi32>, tensor<i32>) -> !list
  return
}

// -----

!list = tensor<!spool.list<tensor<3xf32>>>
func.func @main(%list: !list, %other: tensor<7x7xi64>, %shape: tensor<1xi32>) {
  // expected-error @+1 {{has items of 'tensor<7xi64>', but a list of 'tensor<3xf32>'}}
  %0 = spool.list.scatter_into %list, %other, %shape : (!list, tensor<7x7xi64>, tensor<1xi32>) -> !list
  return
}

// -----

!list = tensor<!spool.list<tensor<3xf32>>>
func.func @main(%list: !list, %i: tensor<i32>, %other: tensor<7x7xi64>) {
  // expected-error @+1 {{has items of 'tensor<7x7xi64>', but a list of 'tensor<3xf32>'}}
  %0 = spool.list.set %list, %i, %other : (!list, tensor<i32>, tensor<7x7xi64>) -> !list
  return
}

// -----

!list = tensor<!spool.list<tensor<3xf32>>>
func.func @main(%list: !list, %i: tensor<i32>, %other: tensor<7x7xi64>) {
  // expected-error @+1 {{gives a list of 'tensor<3xf32>', which cannot hold 'tensor<7x7xi64>'}}
  %0 = spool.list.set %list, %i, %other {element_dtype = i64} : (!list, tensor<i32>, tensor<7x7xi64>) -> !list
  return
}

// -----

!list = tensor<!spool.list<tensor<3xf32>>>
func.func @main(%list: !list, %i: tensor<i32>, %rows: tensor<2x3xf32>) {
  // expected-error @+1 {{which cannot hold 'tensor<3xf32>'}}
  %0 = spool.list.set %list, %i, %rows : (!list, tensor<i32>, tensor<2x3xf32>) -> tensor<!spool.list<tensor<2x3xf32>>>
  return
}

// -----

!list = tensor<!spool.list<tensor<3xf32>>>
func.func @main(%list: !list, %i: tensor<i32>, %shape: tensor<1xi32>) {
  // expected-error @+1 {{has items of 'tensor<3xf64>', but a list of 'tensor<3xf32>'}}
  %0 = spool.list.get %list, %i, %shape : (!list, tensor<i32>, tensor<1xi32>) -> tensor<3xf64>
  return
}

// -----

!list = tensor<!spool.list<tensor<3xf32>>>
func.func @main(%any: tensor<!tf_type.variant>, %row: tensor<3xf32>) {
  // expected-error @+1 {{has the element_dtype 'i32', but items of 'tensor<3xf32>'}}
  %0 = spool.list.push %any, %row {element_dtype = i32} : (tensor<!tf_type.variant>, tensor<3xf32>) -> !list
  return
}

// -----

!list = tensor<!spool.list<tensor<3xf32>>>
func.func @main(%list: !list, %shape: tensor<1xi32>) {
  // expected-error @+1 {{gives a list of 'tensor<f32>', which cannot hold}}
  %0:2 = spool.list.pop %list, %shape : (!list, tensor<1xi32>) -> (tensor<!spool.list<tensor<f32>>>, tensor<3xf32>)
  return
}

// -----

!list = tensor<!spool.list<tensor<3xf32>>>
func.func @main(%list: !list, %long: tensor<2x4xf32>) {
  // expected-error @+1 {{which cannot hold 'tensor<4xf32>'}}
  %0 = spool.list.append_rows %list, %long : (!list, tensor<2x4xf32>) -> !list
  return
}

// -----

!list = tensor<!spool.list<tensor<3xf32>>>
func.func @main(%list: !list, %any: tensor<!tf_type.variant>, %long: tensor<2x4xf32>, %shape: tensor<1xi32>) {
  // expected-error @+1 {{which cannot hold 'tensor<4xf32>'}}
  %0 = spool.list.add_to_slots %list, %any, %long, %shape : (!list, tensor<!tf_type.variant>, tensor<2x4xf32>, tensor<1xi32>) -> !list
  return
}

// -----

!list = tensor<!spool.list<tensor<3xf32>>>
func.func @main(%list: !list, %wide: tensor<i64>) {
  // expected-error @+1 {{the length must be of i32}}
  %0 = spool.list.resize %list, %wide : (!list, tensor<i64>) -> !list
  return
}

// -----

!list = tensor<!spool.list<tensor<3xf32>>>
func.func @main(%list: !list) {
  // expected-error @+1 {{the length must have rank 0}}
  %0 = spool.list.length %list : (!list) -> tensor<1xi32>
  return
}

// -----

!list = tensor<!spool.list<tensor<3xf32>>>
func.func @main(%list: !list) {
  // expected-error @+1 {{gives a vector or the scalar -1}}
  %0 = spool.list.element_shape %list : (!list) -> tensor<1x1xi32>
  return
}

// -----

!list = tensor<!spool.list<tensor<3xf32>>>
func.func @main(%list: !list, %shape: tensor<1xi32>) {
  // expected-error @+1 {{has num_elements = 5, but gives 'tensor<2x3xf32>'}}
  %0 = spool.list.stack %list, %shape {num_elements = 5} : (!list, tensor<1xi32>) -> tensor<2x3xf32>
  return
}

// -----

!list = tensor<!spool.list<tensor<3xf32>>>
func.func @main(%list: !list, %shape: tensor<1xi32>) {
  // expected-error @+1 {{gives rows, but 'tensor<f32>' has none}}
  %0 = spool.list.gather %list, %shape, %shape : (!list, tensor<1xi32>, tensor<1xi32>) -> tensor<f32>
  return
}

// -----

func.func @main(%rows: tensor<2x3xf32>, %shape: tensor<1xi32>, %other: tensor<7x7xi64>) {
  // expected-error @+1 {{the sum 'tensor<2x3xf32>' and the term 'tensor<7x7xi64>' must have one dtype}}
  %0 = spool.add_scattered %rows, %shape, %other, %shape : (tensor<2x3xf32>, tensor<1xi32>, tensor<7x7xi64>, tensor<1xi32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @main(%rows: tensor<2x3xf32>, %shape: tensor<1xi32>, %i: tensor<i32>) {
  // expected-error @+1 {{for each of its 1 layouts, but has the steps 'tr'}}
  %0 = spool.add_segments %rows, %rows, %shape, %i, %shape {steps = "tr"} : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<1xi32>, tensor<i32>, tensor<1xi32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @main(%rows: tensor<2x3xf32>, %row: tensor<3xf32>, %shape: tensor<1xi32>) {
  // expected-error @+1 {{gives 'tensor<2x4xf32>' for a sum of 'tensor<2x3xf32>'}}
  %0 = spool.add_padded %rows, %row, %shape : (tensor<2x3xf32>, tensor<3xf32>, tensor<1xi32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @main(%rows: tensor<2x3xf32>, %shape: tensor<1xi32>) {
  // expected-error @+1 {{must have one dtype}}
  %0 = spool.add_zeros %rows, %shape : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<2x3xf64>
  return
}

// -----

func.func @main(%rows: tensor<2x3xf32>, %long: tensor<2x4xf32>, %i: tensor<i32>) {
  // expected-error @+1 {{the rows must have rank 3}}
  %0 = spool.mat_mul_of_row %rows, %long, %rows, %i : (tensor<2x3xf32>, tensor<2x4xf32>, tensor<2x3xf32>, tensor<i32>) -> tensor<2x4xf32>
  return
}

// -----

!list = tensor<!spool.list<tensor<3xf32>>>
func.func @main(%list: !list) {
  // expected-error @+1 {{the splits must have rank 1}}
  %0:2 = spool.ragged_from_list %list : (!list) -> (tensor<i64>, tensor<?xf32>)
  return
}

// -----

func.func @main(%row: tensor<3xf32>) {
  // expected-error @+1 {{has 2 roles for 1 variables}}
  %0 = spool.checkpointed_loop %row {steps = @main, limit = 1, roles = [0, 0], fixed_bytes = 0} : (tensor<3xf32>) -> tensor<3xf32>
  return
}

// -----

!list = tensor<!spool.list<tensor<3xf32>>>
func.func @main(%list: !list) {
  // expected-error @+1 {{the result must have rank 0}}
  %0 = spool.tapes_fit %list : (!list) -> tensor<1xi1>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{has the negative index -1}}
  %0 = spool.model_table {index = -1} : () -> tensor<!tf_type.resource>
  return
}

// -----

func.func @main(%table: tensor<!tf_type.resource>, %i: tensor<i32>, %wide: tensor<i64>) {
  // expected-error @+1 {{the default 'tensor<i64>' and the values 'tensor<i32>' must have one dtype}}
  %0 = spool.table_find %table, %i, %wide : (tensor<!tf_type.resource>, tensor<i32>, tensor<i64>) -> tensor<i32>
  return
}

// -----

func.func @main(%table: tensor<!tf_type.resource>) {
  // expected-error @+1 {{the size must have rank 0}}
  %0 = spool.table_size %table : (tensor<!tf_type.resource>) -> tensor<1xi64>
  return
}

// -----

func.func @main(%row: tensor<3xf32>) {
  // expected-error @+1 {{must give its 1 values and the state}}
  %0 = spool.xla.join %row {place = 0, back = false} : (tensor<3xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @main(%i: tensor<i32>) {
  // expected-error @+1 {{has a stride of 0}}
  spool.xla.trips %i, %i {strides = [0]} : (tensor<i32>, tensor<i32>) -> ()
  return
}

// -----

func.func @main(%i: tensor<i32>, %wide: tensor<i64>) {
  // expected-error @+1 {{the limit must be of i32}}
  %0 = spool.xla.assume %i, %wide {upper = true} : (tensor<i32>, tensor<i64>) -> tensor<i32>
  return
}

// -----

func.func @main(%rows: tensor<2x3xf32>, %shape: tensor<1xi32>) {
  // expected-error @+1 {{must have one dtype}}
  %0 = spool.xla.sum_to_shape %rows, %shape : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<3xf64>
  return
}

// -----

!list = tensor<!spool.list<tensor<3xf32>>>
func.func @main(%list: !list, %i: tensor<i32>, %other: tensor<7x7xi64>) {
  // A user's program can say this, and fails when it runs.
  %0 = spool.list.set %list, %i, %other {element_dtype = i64} : (!list, tensor<i32>, tensor<7x7xi64>) -> tensor<!tf_type.variant>
  return
}
