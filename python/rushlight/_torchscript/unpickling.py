"""Reads an archive's pickles. Only TorchScript's opcodes exist here, and nothing is imported or called."""

from __future__ import annotations

import dataclasses
import struct
import sys
from typing import Any, ClassVar

import torch

from .._core import ArchiveError
from .._torch_ao.unpacking import PACKED_CLASSES
from .container import Container
from .definitions import Class, Definitions, describe_missing_class
from .enumerations import STORAGE_DTYPES
from .errors import damaged, past_limit, printable
from .packed import CODE_DTYPES, Packed, Unpacker

LOOSE_QUANTIZED = "a quantized tensor has no counterpart, but as the packed weight of a layer"
_LONGEST_PICKLE = 32 << 20
_MOST_OPCODES = 5_000_000
_MOST_DIMENSIONS = 64
_NUMBERS = {b"K": "<B", b"M": "<H", b"J": "<i", b"G": ">d"}
_CONSTANTS = {b"N": None, b"\x88": True, b"\x89": False, b")": ()}
_SHORT_TUPLES = {b"\x85": 1, b"\x86": 2, b"\x87": 3}
_LIST_BUILDERS = {f"torch.jit._pickle.build_{item}list" for item in ("int", "double", "bool", "tensor")}
_FOREIGN = {
    "torch._utils._rebuild_sparse_tensor": "a sparse tensor has no counterpart",
    "torch.distributed.rpc.rref": "a remote reference has no counterpart",
}
_KNOWN_GLOBALS = {
    *_LIST_BUILDERS,
    *_FOREIGN,
    *(f"torch.{name}" for name in STORAGE_DTYPES),
    *(f"torch.per_{name}" for name in ("tensor_affine", "channel_affine", "channel_affine_float_qparams")),
    "builtins.complex",
    "collections.OrderedDict",
    "torch._utils._rebuild_qtensor",
    "torch._utils._rebuild_tensor",
    "torch._utils._rebuild_tensor_v2",
    "torch.device",
    "torch.jit._pickle.restore_type_tag",
}
KEY_TYPES = (str, int, float, complex, torch.Tensor, torch.device)


class Instance:
    """An object or module. Each class of an archive has a subclass, and its attributes are in `vars`."""

    definition: ClassVar[Class]


def definition_of(instance: Instance) -> Class:
    return type(instance).definition


@dataclasses.dataclass(frozen=True, eq=False)
class Foreign:
    """Stands for a value that cannot be converted."""

    problem: str


def unusable_weights(error: ValueError) -> Foreign:
    return Foreign(f"packed quantized weights cannot be converted: {error}")


@dataclasses.dataclass(frozen=True)
class _Global:
    name: str


@dataclasses.dataclass(frozen=True, eq=False)
class _Storage:
    content: torch.UntypedStorage
    dtype: torch.dtype


class Heap:
    """What the pickles of one archive share."""

    def __init__(self, container: Container, definitions: Definitions, device: torch.device | None) -> None:
        self.container = container
        self.definitions = definitions
        self.device = device
        self.stored_bytes = sum(map(container.size_of, container.names_under("")))
        self.unpacker = Unpacker(self.stored_bytes, device)
        self.python_classes: dict[str, type[Instance]] = {}
        #: What each instance was pickled as, until it has been given its attributes.
        self.pickled: dict[Instance, object] = {}
        self._storages: dict[str, torch.UntypedStorage] = {}

    def load(self, name: str) -> Any:
        return _Unpickler(self, name).run()

    def python_class(self, definition: Class) -> type[Instance]:
        if definition.name not in self.python_classes:
            self.python_classes[definition.name] = type("Object", (Instance,), {"definition": definition})
        return self.python_classes[definition.name]

    def storage(self, entry: str, dtype: torch.dtype, location: str) -> torch.UntypedStorage:
        if entry not in self._storages:
            content = self.container.read_tensor(entry)
            width = dtype.itemsize // (2 if dtype.is_complex else 1)
            if self.container.byte_order != sys.byteorder and len(content) % width == 0:
                content = content.view(len(content) // width, width).flip(1)
            if dtype == torch.bool and bool((content > 1).any()):
                raise damaged(f"'{entry}' holds bools that are neither 0 nor 1")
            try:
                self._storages[entry] = content.to(self.device or _device(location)).untyped_storage()
            except ArchiveError:
                raise
            except (AssertionError, ImportError, RuntimeError) as error:
                raise ArchiveError(
                    f"a tensor belongs on {printable(str(self.device or location))}, which cannot be used "
                    f'here. Pass map_location="cpu" or another device. Torch says: {printable(str(error))}'
                ) from None
        return self._storages[entry]


def _device(name: str) -> torch.device:
    device = parse_device(name)
    if device is None:
        raise damaged(f"'{name}' is no device")
    return device


def parse_device(name: str) -> torch.device | None:
    try:
        return torch.device(name)
    except (RuntimeError, ValueError):
        return None


class _Unpickler:
    def __init__(self, heap: Heap, name: str) -> None:
        self.heap = heap
        self.name = name
        self.data = heap.container.read(f"{name}.pkl", _LONGEST_PICKLE)
        self.position = 0
        self.stack: list[Any] = []
        #: The stacks that marks have set aside.
        self.marked: list[list[Any]] = []
        self.memo: dict[int, Any] = {}

    def fail(self, problem: str) -> ArchiveError:
        return damaged(f"{problem}, at byte {self.position} of {self.name}.pkl")

    def take(self, count: int) -> bytes:
        if count > len(self.data) - self.position:
            raise self.fail("the pickle is cut short")
        self.position += count
        return self.data[self.position - count : self.position]

    def number(self, layout: str) -> Any:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))[0]

    def text(self, count: int) -> str:
        try:
            return self.take(count).decode()
        except UnicodeError:
            raise self.fail("a string is not UTF-8") from None

    def line(self) -> str:
        end = self.data.find(b"\n", self.position)
        return self.text((len(self.data) if end < 0 else end) + 1 - self.position)[:-1]

    def pop(self, count: int) -> list[Any]:
        if len(self.stack) < count:
            raise self.fail("an opcode has too few operands")
        taken = self.stack[-count:]
        del self.stack[-count:]
        return taken

    def pop_to_mark(self) -> list[Any]:
        if not self.marked:
            raise self.fail("there is no mark")
        taken, self.stack = self.stack, self.marked.pop()
        return taken

    def run(self) -> Any:
        for _ in range(_MOST_OPCODES):
            opcode = self.take(1)
            if opcode == b".":
                return self.pop(1)[0]
            if opcode in (b"q", b"r"):
                self.stack += self.pop(1)
                self.memo[self.number("<B" if opcode == b"q" else "<I")] = self.stack[-1]
            elif opcode == b"(":
                self.marked.append(self.stack)
                self.stack = []
            elif opcode == b"\x80":
                self.take(1)
            else:
                made = self.make(opcode)
                self.stack.append(made)
        raise past_limit(f"{self.name}.pkl has more than {_MOST_OPCODES} opcodes")

    def make(self, opcode: bytes) -> Any:
        """The value that an opcode leaves on top of the stack."""
        if opcode in _NUMBERS:
            return self.number(_NUMBERS[opcode])
        if opcode in _CONSTANTS:
            return _CONSTANTS[opcode]
        if opcode in _SHORT_TUPLES:
            return tuple(self.pop(_SHORT_TUPLES[opcode]))
        match opcode:
            case b"\x8a" if (length := self.number("<B")) <= 8:
                return int.from_bytes(self.take(length), "little", signed=True)
            case b"X":
                return self.text(self.number("<I"))
            case b"]":
                return []
            case b"}":
                return {}
            case b"t":
                return tuple(self.pop_to_mark())
            case b"h" | b"j" if (index := self.number("<B" if opcode == b"h" else "<I")) in self.memo:
                return self.memo[index]
            case b"e" | b"a":
                return self.extend(self.pop_to_mark() if opcode == b"e" else self.pop(1))
            case b"u" | b"s":
                return self.update(self.pop_to_mark() if opcode == b"u" else self.pop(2))
            case b"c":
                return self.find_global(f"{self.line()}.{self.line()}")
            case b"Q":
                return self.load_storage(*self.pop(1))
            case b"R":
                return self.reduce(*self.pop(2))
            case b"\x81":
                return self.new_object(self.pop(2)[0])
            case b"b":
                return self.build(*self.pop(2))
        raise self.fail(f"the opcode {opcode!r} or its operand is none that TorchScript writes")

    def extend(self, items: list[Any]) -> Any:
        (target,) = self.pop(1)
        if not isinstance(target, list):
            raise self.fail("items are appended to what is no list")
        target.extend(items)
        return target

    def update(self, items: list[Any]) -> Any:
        (target,) = self.pop(1)
        keys, values = items[::2], items[1::2]
        if not isinstance(target, dict) or len(keys) != len(values):
            raise self.fail("items are set in what is no dict")
        if not all(isinstance(key, KEY_TYPES) for key in keys):
            raise self.fail("a key is of a type that TorchScript cannot hash")
        target.update(zip(keys, values, strict=True))
        return target

    def find_global(self, name: str) -> Any:
        if name in self.heap.definitions.classes:
            return self.heap.definitions.classes[name]
        if name in PACKED_CLASSES:
            return _Global(name)
        if name.startswith("__torch__.torch.classes."):
            return Foreign(describe_missing_class(name))
        if name not in _KNOWN_GLOBALS:
            raise self.fail(f"it asks for '{name}', which is neither in its code nor part of the format")
        return _Global(name)

    def new_object(self, definition: object) -> Any:
        if isinstance(definition, Foreign):
            return definition
        if isinstance(definition, _Global) and definition.name in PACKED_CLASSES:
            return Packed(definition.name)
        if not isinstance(definition, Class) or definition.form not in ("module", "object"):
            raise self.fail("an object is made from what is no class")
        return self.heap.python_class(definition)()

    def build(self, instance: object, state: object) -> Any:
        if isinstance(instance, Instance) and instance not in self.heap.pickled:
            self.heap.pickled[instance] = state
        elif isinstance(instance, Packed) and instance.record is None:
            try:
                instance.record = self.heap.unpacker.record(instance.name, state)
            except ValueError as error:
                instance.record = unusable_weights(error)
        elif not isinstance(instance, Foreign):
            raise self.fail("a state is given to what is no new object")
        return instance

    def load_storage(self, identifier: object) -> _Storage:
        match identifier:
            case ("storage", _Global(kind), str(key), str(location), int()) if kind[6:] in STORAGE_DTYPES:
                dtype = STORAGE_DTYPES[kind[6:]]
                # A mobile archive names the folder too.
                entry = key if "/" in key else f"{self.name}/{key}"
                return _Storage(self.heap.storage(entry, dtype, location), dtype)
        raise self.fail("a storage is described wrongly")

    def reduce(self, maker: object, arguments: object) -> Any:
        if isinstance(maker, Class) and maker.form == "enum":
            return arguments  # An enum is its value.
        name = maker.name if isinstance(maker, _Global) else "what is no function"
        if name in _FOREIGN:
            return Foreign(_FOREIGN[name])
        match name, arguments:
            case _, (list(items),) if name in _LIST_BUILDERS:
                return items
            case "torch.jit._pickle.restore_type_tag", (value, str()):
                return value
            case "collections.OrderedDict", ():
                return {}
            case "builtins.complex", (float(real), float(imaginary)):
                return complex(real, imaginary)
            case "torch.device", (str(device),):
                return _device(device)
            case "torch._utils._rebuild_tensor", (_Storage() as storage, int(offset), sizes, strides):
                return self.view(storage, offset, sizes, strides)
            case "torch._utils._rebuild_tensor_v2", (
                _Storage() as storage,
                int(offset),
                sizes,
                strides,
                bool(requires_grad),
                dict(),
                *flags,
            ):
                return self.finish_tensor(self.view(storage, offset, sizes, strides), requires_grad, flags)
            case "torch._utils._rebuild_qtensor", (
                _Storage() as storage,
                int(offset),
                sizes,
                strides,
                (_Global(), *parameters),
                *_,
            ):
                if storage.dtype not in CODE_DTYPES:
                    return Foreign(LOOSE_QUANTIZED)
                codes = self.view(
                    _Storage(storage.content, CODE_DTYPES[storage.dtype]), offset, sizes, strides
                )
                return self.heap.unpacker.tensor(codes, parameters)
        raise self.fail(f"{name} is given the wrong arguments")

    def view(self, storage: _Storage, offset: int, sizes: Any, strides: Any) -> Any:
        if not (isinstance(sizes, tuple) and isinstance(strides, tuple) and len(sizes) == len(strides)):
            raise self.fail("a tensor's sizes and strides do not match")
        if len(sizes) > _MOST_DIMENSIONS:
            raise past_limit(f"a tensor has more than {_MOST_DIMENSIONS} dimensions")
        if not all(type(number) is int and number >= 0 for number in (offset, *sizes, *strides)):
            raise self.fail("a tensor has a size, stride or offset that is no count")
        last = offset + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
        if all(sizes) and (last + 1) * storage.dtype.itemsize > storage.content.nbytes():
            raise self.fail("a tensor reaches past the end of its storage")
        if str(storage.dtype).startswith("torch.q"):
            return Foreign(LOOSE_QUANTIZED)
        try:
            tensor = torch.empty(0, dtype=storage.dtype, device=storage.content.device)
            return tensor.set_(storage.content, offset if all(sizes) else 0, sizes, strides)
        except RuntimeError as error:
            raise self.fail(f"a tensor cannot be made ({error})") from None

    def finish_tensor(self, tensor: Any, requires_grad: bool, flags: list[Any]) -> Any:
        if isinstance(tensor, Foreign):
            return tensor
        if len(flags) > 1 or not all(
            isinstance(one, dict) and one.keys() <= {"conj", "neg"} for one in flags
        ):
            raise self.fail("a tensor has flags that are unknown")
        for table in flags:
            tensor = tensor.conj() if "conj" in table else tensor
            tensor = torch._neg_view(tensor) if "neg" in table else tensor
        if requires_grad and not (tensor.is_floating_point() or tensor.is_complex()):
            raise self.fail(f"a tensor of {tensor.dtype} requires grad")
        return tensor.detach().requires_grad_(requires_grad)
