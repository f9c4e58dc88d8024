"""TorchScript passes dtypes, layouts and memory formats as ints. These are their numbers."""

from __future__ import annotations

import torch

#: In the order of c10::ScalarType, each with the name that its storages have in a pickle.
_DTYPES = (
    "Byte:uint8 Char:int8 Short:int16 Int:int32 Long:int64 Half:float16 Float:float32 Double:float64 "
    "ComplexHalf:complex32 ComplexFloat:complex64 ComplexDouble:complex128 Bool:bool QInt8:qint8 "
    "QUInt8:quint8 QInt32:qint32 BFloat16:bfloat16 QUInt4x2:quint4x2 QUInt2x4:quint2x4 Bits1x8:bits1x8 "
    "Bits2x4:bits2x4 Bits4x2:bits4x2 Bits8:bits8 Bits16:bits16 Float8_e5m2:float8_e5m2 "
    "Float8_e4m3fn:float8_e4m3fn Float8_e5m2fnuz:float8_e5m2fnuz Float8_e4m3fnuz:float8_e4m3fnuz "
    "UInt16:uint16 UInt32:uint32 UInt64:uint64 UInt1:uint1 UInt2:uint2 UInt3:uint3 UInt4:uint4 UInt5:uint5 "
    "UInt6:uint6 UInt7:uint7 Int1:int1 Int2:int2 Int3:int3 Int4:int4 Int5:int5 Int6:int6 Int7:int7 "
    "Float8_e8m0fnu:float8_e8m0fnu Float4_e2m1fn_x2:float4_e2m1fn_x2"
)
STORAGE_DTYPES: dict[str, torch.dtype] = {
    f"{pair.partition(':')[0]}Storage": getattr(torch, pair.partition(":")[2]) for pair in _DTYPES.split()
}

#: By the name of the type in a schema.
MEMBERS: dict[str, tuple[object, ...]] = {
    "ScalarType": tuple(STORAGE_DTYPES.values()),
    "Layout": (
        torch.strided,
        torch.sparse_coo,
        torch.sparse_csr,
        vars(torch)["_mkldnn"],
        torch.sparse_csc,
        torch.sparse_bsr,
        torch.sparse_bsc,
        torch.jagged,
    ),
    "MemoryFormat": (
        torch.contiguous_format,
        torch.preserve_format,
        torch.channels_last,
        torch.channels_last_3d,
    ),
}
