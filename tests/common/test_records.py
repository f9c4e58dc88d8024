"""A record is an argument like any other, and a loaded file also takes a dict in its place."""

import copy
import dataclasses
import json
import weakref

import numpy as np
import pytest
import torch

import rushlight
from oracle import reloaded
from programs import run

X = torch.tensor([1.0, 2.0, 3.0])


@dataclasses.dataclass
class Atom:
    place: torch.Tensor
    mass: float = 2.0

    def moment(self):
        return self.place * self.mass


class Molecule:
    def __init__(self, atoms, first):
        self.atoms, self.first = atoms, first


def total_moment(molecule):
    assert isinstance(molecule, Molecule) and isinstance(molecule.first, Atom)
    molecule.first.mass += 1
    return sum(atom.moment() for atom in molecule.atoms) + molecule.first.moment()


class Store:
    def __init__(self, parent, table):
        self.parent, self.table = weakref.ref(parent), table

    def size(self):
        return len(self.table[self.parent().main_key()])


class Graph:
    """It keeps its fields two objects down."""

    def __init__(self, **fields):
        vars(self).update(_store=Store(self, fields), _element=Atom)

    def keys(self):
        return list(self._store.table)

    def __getitem__(self, key):
        return self._store.table[key]

    def __getattr__(self, name):
        if name.startswith("_") or name not in self._store.table:
            raise AttributeError(name)
        return self._store.table[name]

    def __call__(self):
        return iter(self._store.table.items())

    def __deepcopy__(self, memo):
        twin = type(self)(**copy.deepcopy(self._store.table, memo))
        vars(twin).update({name: value for name, value in vars(self).items() if name != "_store"})
        return twin

    def main_key(self):
        return "x"


class Edges(Graph):
    def main_key(self):
        return "weight"


def measure(graph, scale=1.0):
    weight = graph.weight if hasattr(graph, "weight") else 1
    return (
        graph._element(graph.x * weight).moment() * graph._store.size() * scale / getattr(graph, "_count", 1)
    )


def from_cpp(compiled, argument, folder):
    compiled.save(folder / "model.rush")
    np.save(folder / "x.npy", X.numpy())
    done = run("rushlight-run", "model.rush", json.dumps(argument), "-o", "out", cwd=folder)
    assert done.returncode == 0, done.stderr
    return torch.from_numpy(np.load(folder / "out/0.npy"))


def test_dicts_stand_for_objects_at_any_depth(tmp_path):
    compiled = rushlight.script(total_moment, (Molecule([Atom(X)], Atom(X)),))
    want = total_moment(Molecule([Atom(X), Atom(X, 5.0)], Atom(X, 1.0)))

    def molecule(place):
        return {
            "atoms": [{"place": place}, {"mass": 5.0, "place": place}],
            "first": {"place": place, "mass": 1.0},
        }

    given = molecule(X)
    first = given["first"]
    assert reloaded(compiled)(given).equal(want)
    assert given["first"] is first and first["mass"] == 2.0
    assert from_cpp(compiled, molecule("x.npy"), tmp_path).equal(want)


def test_a_dict_stays_a_dict_where_eager_would_see_one():
    for function, record in ((Atom.moment, Atom(X)), (measure, Graph(x=X))):
        with pytest.raises(AttributeError):
            rushlight.script(function, (record,))({"place": X, "x": X})


def test_a_record_that_keeps_its_fields_further_in(tmp_path):
    compiled = rushlight.script(measure, (Graph(x=X),))
    loaded = reloaded(compiled)
    for fields in ({"x": X}, {"x": X[:2], "weight": X[1:]}):
        want = measure(Graph(**fields))
        assert all(
            one.equal(want) for one in (compiled(Graph(**fields)), loaded(Graph(**fields)), loaded(fields))
        )
    assert from_cpp(compiled, {"x": "x.npy", "weight": 3}, tmp_path).equal(measure(Graph(x=X, weight=3)))
    assert reloaded(rushlight.script(measure, example_kwargs={"graph": Graph(x=X)}))(graph={"x": X}).equal(
        X * 6
    )


def test_another_class_compiles_again_or_is_refused_by_a_file():
    compiled = rushlight.script(measure, (Graph(x=X),))
    loaded, edges = reloaded(compiled), Edges(x=X, weight=X[:1])
    assert compiled(edges).equal(measure(edges))
    with pytest.raises(TypeError, match="compiled for Graph.*not for Edges"):
        loaded(edges)
    with pytest.raises(TypeError, match="dict of its fields"):
        loaded(X)


def test_private_attributes_are_data_that_a_dict_goes_without():
    graph = Graph(x=X)
    graph._count = 2
    compiled = rushlight.script(measure, (graph,))
    graph._count = 3
    assert compiled(graph).equal(measure(graph)) and reloaded(compiled)(graph).equal(measure(graph))
    assert reloaded(compiled)({"x": X}).equal(measure(Graph(x=X)))


def test_changes_reach_the_caller_and_the_record_comes_back_as_itself():
    def annotate(graph):
        graph._store.table["y"] = graph.x + 1
        graph._store.table = {key: value * 2 for key, value in graph._store.table.items()}
        graph._seen = len(graph.y)
        return graph, 1

    compiled, graph, fields = rushlight.script(annotate), Graph(x=X), {"x": X}
    assert compiled(graph)[0] is graph and graph.y.equal(X * 2 + 2) and graph._seen == 3
    assert reloaded(compiled)(fields)[0] is fields and fields["y"].equal(X * 2 + 2)


def test_replacing_a_part_is_refused():
    def replace(graph):
        graph._element = Molecule

    with pytest.raises(rushlight.CompileError, match="replaces a part"):
        rushlight.script(replace, (Graph(x=X),))


def test_placement_is_checked_through_a_record():
    rushlight.check_placement(measure, (Graph(x=X, weight=X),))
    with pytest.raises(rushlight.PlacementError):
        rushlight.check_placement(measure, (Graph(x=X, weight=X.to("meta")),))
