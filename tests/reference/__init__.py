"""Plain NumPy versions of the kernels, written to be read and not to be fast."""
