"""The bottom layer: what several subpackages share, and what src/bindings needs as values cross to C++.

compilation, calls                              a program with its state, and the arguments of a call
arrays, records, stand_ins, tensor_subclasses   values that have another form in compiled code
copies, thread_state                            running code so that it leaves no trace
classes, text                                   names of classes, and text that is safe to print
installation, torch_version                     where the package is, and which torch it was built for
"""
