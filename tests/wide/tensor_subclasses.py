"""torchvision's tv_tensors and PyG's EdgeIndex, as arguments and made inside."""

import torch
from torchvision import tv_tensors
from torchvision.transforms.v2 import functional

import rushlight

# torch_geometric calls `torch.jit.script` when it is imported.
rushlight.replace_torch_jit()
from torch_geometric import EdgeIndex  # noqa: E402

TITLE = "Subclasses of Tensor"
TARGET = 1.0


def plain(tensor):
    return tensor.as_subclass(torch.Tensor)


def boxes_of(corners, height, width):
    return tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=(height, width))


def corners(count):
    return torch.rand(count, 4) * 5 + torch.tensor([0, 0, 5, 5])


def flip_made_inside(pixels, found):
    image = functional.horizontal_flip(tv_tensors.Image(pixels))
    boxes = functional.horizontal_flip(boxes_of(found, pixels.size(1), pixels.size(2)))
    return plain(image), plain(boxes), boxes.canvas_size, type(image + 1) is torch.Tensor


def resize_argument(image):
    smaller = functional.resize(image, [6, 6])
    return plain(smaller), isinstance(smaller, tv_tensors.Image)


def edges_made_inside(x, pairs):
    edges = EdgeIndex(pairs, sparse_size=(len(x), len(x)))
    return edges_argument(x, edges)


def edges_argument(x, edges):
    sources, targets = edges[0], edges[1]
    summed = torch.zeros_like(x).index_add(0, targets, x[sources])
    return summed, edges.num_rows, edges.size(1), edges.flip(0).as_tensor()


def graphs(wrap):
    return [(torch.randn(n, 3), wrap(torch.randint(n, (2, 2 * n)), n)) for n in (4, 7)]


def entries():
    yield (
        "tv_tensors made inside",
        lambda: (flip_made_inside, [(torch.rand(3, 10, n), corners(n)) for n in (12, 15)]),
    )
    yield (
        "tv_tensors as arguments",
        lambda: (resize_argument, [(tv_tensors.Image(torch.rand(3, n, 9)),) for n in (8, 12)]),
    )
    yield "EdgeIndex made inside", lambda: (edges_made_inside, graphs(lambda pairs, _: pairs))
    yield (
        "EdgeIndex as an argument",
        lambda: (edges_argument, graphs(lambda pairs, n: EdgeIndex(pairs, sparse_size=(n, n)))),
    )
