"""Converts TorchScript's archives, with no help from TorchScript.

container, unpickling    the zip and its pickles
definitions, type_system its classes, functions and types
state, restoring         its objects, checked against their classes
statements, expressions  its code, translated to IR with `writer`
members, operators, text what the expressions in it mean
restated/                TorchScript's own operators, in its own language
program, entries         the functions that are reached, their slots and entry points
conversion               all of it in order
"""

from .conversion import convert

__all__ = ["convert"]
