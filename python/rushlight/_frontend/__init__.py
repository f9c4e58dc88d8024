"""The Python half of the partial evaluator in src/frontend: what it is given, what it asks and what it reads.

signature, annotations            the parameters of an entry point
markers, attributes, old_names    what users write for the compiler to find
source, objects, callables        the evaluator's questions about functions and live objects
prelude/, python_kernels          Python's and torch's built-ins, restated
loaded_source, twins, pruning     what it reads for a loaded file, TorchScript's code or a large library
result, rehearsal, set_up         what it gives, and the trial of that on the example
"""
