"""Converts TorchScript's archives, with no help from TorchScript.

conversion                       all of the below, in order
container, unpickling            the zip and its pickles
definitions, type_system         its classes, functions and types
state, restoring                 its objects, checked against their classes
statements, expressions, writer  its code, translated to IR
members, type_tests, text        attributes and methods, `isinstance`, and formatting
operators, overloads, schemas    calls of operators
coercion, sequences, slots       conversions, tuples and lists, and state
restated/, nodes                 TorchScript's own operators, in its own language
packed, stand_ins                quantized tensors and packed weights, in its pickles and in its code
quantized, respelling            their operators, which rushlight._torch_ao restates
program, entries                 the functions that are reached, their slots and entry points
"""

from .conversion import convert

__all__ = ["convert"]
