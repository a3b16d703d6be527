"""Seeded random programs, compared with plain tf.function. docs/testing.md says how to run them."""
