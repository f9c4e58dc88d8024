"""Reads graphs for other tools: dtypes and shapes, FX, ONNX and Graphviz."""
