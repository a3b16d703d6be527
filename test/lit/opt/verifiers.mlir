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
