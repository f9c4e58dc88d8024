"""The operators of `torch.ao`'s quantized models, restated in ordinary ones that give the same codes.

The prelude evaluates these functions, and the converter translates them. So all but `table` and `unpacking`
keep to what both can read: every parameter and result is annotated, a function returns only at its end, a
loop is `for i in range(n)`, an operator is called as its schema spells it, and no two definitions have one
name.

table                  which function restates which operator
records                a quantized tensor and each kind of packed weights, as plain tensors and numbers
unpacking              from torch's packed weights to those records
rounding               from floats to codes and back
products, recurrent    linear layers and convolutions, and LSTMs with their kin
embeddings, pointwise, pooling, norms
"""

from . import embeddings, norms, pointwise, pooling, products, records, recurrent, rounding

MODULES = (records, rounding, products, recurrent, embeddings, pointwise, pooling, norms)
