"""Keras: building a network, differentiating it, and running it in NumPy to act."""
