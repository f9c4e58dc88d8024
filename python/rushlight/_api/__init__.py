"""The functions that compile a user's code, and the objects that they give.

script, modules, script_module    compiled functions and modules
unit, methods, function_values    their entry points, and when those compile again
trace, path                       the example's path alone
opaque                            calls that stay one node
torch_jit, lenient, repeatable    `replace_torch_jit`, and its way back to Python
inspecting, exports               `explain`, `graph_of`, `to_fx` and `to_onnx`
check_placement, laplacian        functions that compile what they are given
old_pickles                       the module names in pickles of earlier releases
"""
