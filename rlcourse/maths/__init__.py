"""The mathematics, as functions of NumPy arrays: returns, clipping, optimizers and rules."""
