"""PyTorch Geometric's layers on two graphs of different sizes, and its `Data` and `Batch`."""

import functools

import torch
from torch import nn

import rushlight

rushlight.replace_torch_jit()

import torch_geometric.nn as geo  # noqa: E402
from torch_geometric import transforms, utils  # noqa: E402
from torch_geometric.data import Batch, Data  # noqa: E402

TITLE = "PyTorch Geometric"
TARGET = 0.9
WIDTH = 4


def graph(nodes):
    pairs = torch.stack([torch.arange(nodes), torch.randperm(nodes)])
    ring = torch.stack([torch.arange(nodes), torch.arange(nodes).roll(1)])
    edge_index = utils.to_undirected(utils.remove_self_loops(torch.cat([pairs, ring], 1))[0])
    edges = edge_index.shape[1]
    return Data(
        x=torch.randn(nodes, WIDTH),
        pos=torch.rand(nodes, 3),
        edge_index=edge_index,
        edge_attr=torch.randn(edges, WIDTH),
        edge_weight=torch.rand(edges) + 0.5,
        edge_type=torch.randint(2, (edges,)),
    )


def batches():
    return [Batch.from_data_list([graph(n) for n in sizes]) for sizes in ((5, 4), (7, 6, 9))]


def mlp(width=WIDTH, out=WIDTH):
    return nn.Sequential(nn.Linear(width, out), nn.ReLU(), nn.Linear(out, out))


def layer(name, *arguments, **options):
    return lambda: getattr(geo, name)(*arguments, **options)


def square(name, **options):
    return layer(name, WIDTH, WIDTH, **options)


#: By the fields of a batch that they take.
LAYERS = {
    "x edge_index": {
        **{
            name: square(name)
            for name in (
                *("GCNConv", "SAGEConv", "GraphConv", "GATConv", "GATv2Conv", "TransformerConv", "TAGConv"),
                *("ARMAConv", "SGConv", "MFConv", "ResGatedGraphConv", "FeaStConv", "LEConv", "GENConv"),
                *("ClusterGCNConv", "FiLMConv", "SuperGATConv", "GeneralConv", "MixHopConv"),
            )
        },
        "SAGEConv-max": square("SAGEConv", aggr="max", normalize=True),
        "GATConv-heads": square("GATConv", heads=2, concat=False),
        "EGConv": square("EGConv", num_heads=2),
        "ChebConv": square("ChebConv", K=3),
        "SSGConv": square("SSGConv", alpha=0.1, K=2),
        "GatedGraphConv": layer("GatedGraphConv", WIDTH, 2),
        "AGNNConv": layer("AGNNConv"),
        "APPNP": layer("APPNP", K=3, alpha=0.1),
        "LGConv": layer("LGConv"),
        "SimpleConv": layer("SimpleConv", aggr="mean"),
        "GINConv": lambda: geo.GINConv(mlp()),
        "EdgeConv": lambda: geo.EdgeConv(mlp(2 * WIDTH)),
        "PNAConv": square(
            "PNAConv",
            aggregators=["mean", "max", "std"],
            scalers=["identity", "amplification"],
            deg=torch.tensor([0, 1, 3, 2]),
        ),
        "GCN": square("GCN", num_layers=2, jk="cat"),
        "GraphSAGE": square("GraphSAGE", num_layers=2, norm="batch_norm"),
        "GAT": square("GAT", num_layers=2),
        "GIN": square("GIN", num_layers=2),
        "Sequential": lambda: geo.Sequential(
            "x, edge_index", [(geo.GCNConv(WIDTH, WIDTH), "x, edge_index -> x"), nn.ReLU()]
        ),
        "TopKPooling": layer("TopKPooling", WIDTH),
        "SAGPooling": layer("SAGPooling", WIDTH),
    },
    "x edge_index edge_weight": {
        "GCNConv-weights": square("GCNConv", improved=True),
        "GraphConv-weights": square("GraphConv"),
    },
    "x edge_index edge_attr": {
        "GINEConv": lambda: geo.GINEConv(mlp()),
        "NNConv": lambda: geo.NNConv(WIDTH, WIDTH, nn.Linear(WIDTH, WIDTH * WIDTH)),
        "CGConv": layer("CGConv", WIDTH, dim=WIDTH),
        "GMMConv": square("GMMConv", dim=WIDTH, kernel_size=2),
        "GATv2Conv-edges": square("GATv2Conv", edge_dim=WIDTH),
    },
    "x edge_index edge_type": {
        "RGCNConv": square("RGCNConv", num_relations=2),
        "FastRGCNConv": square("FastRGCNConv", num_relations=2),
    },
    "x pos edge_index": {
        "PointNetConv": lambda: geo.PointNetConv(mlp(WIDTH + 3)),
        "PointTransformerConv": square("PointTransformerConv"),
    },
    "x edge_index batch": {
        "GPSConv": lambda: geo.GPSConv(WIDTH, geo.GINConv(mlp())),
        "EdgePooling": layer("EdgePooling", WIDTH),
    },
    "x batch": {
        **{name: layer(name, WIDTH) for name in ("GraphNorm", "InstanceNorm", "LayerNorm")},
        "PairNorm": layer("PairNorm"),
        **{
            name: functools.partial(getattr, geo, name)
            for name in ("global_add_pool", "global_mean_pool", "global_max_pool")
        },
        "to_dense_batch": lambda: utils.to_dense_batch,
        "softmax": lambda: utils.softmax,
        "Set2Set": layer("Set2Set", WIDTH, 2),
        "SoftmaxAggregation": layer("SoftmaxAggregation", learn=True),
        "SortAggregation": layer("SortAggregation", 3),
        "MedianAggregation": layer("MedianAggregation"),
        "AttentionalAggregation": lambda: geo.AttentionalAggregation(nn.Linear(WIDTH, 1)),
    },
}


class TakesBatch(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = geo.GCNConv(WIDTH, WIDTH), geo.GATConv(WIDTH, WIDTH)

    def forward(self, data):
        x = self.second(self.first(data.x, data.edge_index).relu(), data.edge_index)
        return geo.global_mean_pool(x, data.batch, size=data.num_graphs) / data.num_nodes


class MakesData(TakesBatch):
    def forward(self, x, edge_index):
        data = Data(x=x, edge_index=edge_index)
        data.hidden = self.first(data.x, data.edge_index)
        return data.hidden * data.num_edges / data.num_nodes


class MakesBatch(TakesBatch):
    def forward(self, x, edge_index):
        return super().forward(Batch.from_data_list([Data(x, edge_index), Data(-x, edge_index.flip(0))]))


def transformed(data):
    data = transforms.Compose([transforms.Distance(), transforms.AddSelfLoops()])(data)
    return data.edge_index, data.edge_attr


def on_fields(make, fields):
    made = make()
    program = made.eval() if isinstance(made, nn.Module) else made
    return program, [tuple(batch[name] for name in fields.split()) for batch in batches()]


def entries():
    for fields, layers in LAYERS.items():
        for name, make in layers.items():
            yield name, functools.partial(on_fields, make, fields)
    yield "Batch-argument", lambda: (TakesBatch().eval(), [(batch,) for batch in batches()])
    yield "Data-transformed", lambda: (transformed, [(graph(5),), (graph(8),)])
    yield "Data-made-inside", functools.partial(on_fields, MakesData, "x edge_index")
    yield "Batch-made-inside", functools.partial(on_fields, MakesBatch, "x edge_index")
