"""All that uses TensorFlow's private API, and so may have to follow a new version of TensorFlow.

The rest of the package calls only what TensorFlow documents. Loading a model imports nothing from here.
"""
