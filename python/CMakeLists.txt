# The extension module.
