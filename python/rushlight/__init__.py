"""Compiles PyTorch code into one file that runs from C++."""
