# Written by `python -m tests.numpy_stubs`.
# ruff: noqa: I001
from typing import Any as _Any
from typing import Generic as _Generic, TypeVar as _TypeVar
from numpy import False_ as False_
from numpy import ScalarType as ScalarType
from numpy import True_ as True_
from numpy import __array_namespace_info__ as __array_namespace_info__
from numpy import __version__ as __version__
from numpy import allclose as allclose
from numpy import array2string as array2string
from numpy import array_equal as array_equal
from numpy import array_equiv as array_equiv
from numpy import array_repr as array_repr
from numpy import array_str as array_str
from numpy import bool as bool
from numpy import bool_ as bool_
from numpy import broadcast as broadcast
from numpy import busdaycalendar as busdaycalendar
from numpy import byte as byte
from numpy import bytes_ as bytes_
from numpy import can_cast as can_cast
from numpy import cdouble as cdouble
from numpy import char as char
from numpy import character as character
from numpy import clongdouble as clongdouble
from numpy import common_type as common_type
from numpy import complex128 as complex128
from numpy import complex256 as complex256
from numpy import complex64 as complex64
from numpy import complexfloating as complexfloating
from numpy import copyto as copyto
from numpy import core as core
from numpy import csingle as csingle
from numpy import ctypeslib as ctypeslib
from numpy import datetime64 as datetime64
from numpy import double as double
from numpy import dtype as dtype
from numpy import dtypes as dtypes
from numpy import e as e
from numpy import einsum_path as einsum_path
from numpy import emath as emath
from numpy import errstate as errstate
from numpy import euler_gamma as euler_gamma
from numpy import exceptions as exceptions
from numpy import f2py as f2py
from numpy import fill_diagonal as fill_diagonal
from numpy import finfo as finfo
from numpy import flatiter as flatiter
from numpy import flexible as flexible
from numpy import float128 as float128
from numpy import float16 as float16
from numpy import float32 as float32
from numpy import float64 as float64
from numpy import floating as floating
from numpy import generic as generic
from numpy import half as half
from numpy import iinfo as iinfo
from numpy import index_exp as index_exp
from numpy import inexact as inexact
from numpy import inf as inf
from numpy import int16 as int16
from numpy import int32 as int32
from numpy import int64 as int64
from numpy import int8 as int8
from numpy import int_ as int_
from numpy import intc as intc
from numpy import integer as integer
from numpy import intp as intp
from numpy import iscomplexobj as iscomplexobj
from numpy import isrealobj as isrealobj
from numpy import lib as lib
from numpy import little_endian as little_endian
from numpy import long as long
from numpy import longdouble as longdouble
from numpy import longlong as longlong
from numpy import ma as ma
from numpy import matrix as matrix
from numpy import may_share_memory as may_share_memory
from numpy import memmap as memmap
from numpy import min_scalar_type as min_scalar_type
from numpy import nan as nan
from numpy import ndim as ndim
from numpy import ndindex as ndindex
from numpy import nditer as nditer
from numpy import newaxis as newaxis
from numpy import number as number
from numpy import object_ as object_
from numpy import pi as pi
from numpy import place as place
from numpy import poly1d as poly1d
from numpy import polynomial as polynomial
from numpy import put as put
from numpy import put_along_axis as put_along_axis
from numpy import putmask as putmask
from numpy import random as random
from numpy import rec as rec
from numpy import recarray as recarray
from numpy import record as record
from numpy import result_type as result_type
from numpy import s_ as s_
from numpy import save as save
from numpy import savetxt as savetxt
from numpy import savez as savez
from numpy import savez_compressed as savez_compressed
from numpy import sctypeDict as sctypeDict
from numpy import shape as shape
from numpy import shares_memory as shares_memory
from numpy import short as short
from numpy import signedinteger as signedinteger
from numpy import single as single
from numpy import size as size
from numpy import str_ as str_
from numpy import strings as strings
from numpy import testing as testing
from numpy import timedelta64 as timedelta64
from numpy import typecodes as typecodes
from numpy import typing as typing
from numpy import ubyte as ubyte
from numpy import ufunc as ufunc
from numpy import uint as uint
from numpy import uint16 as uint16
from numpy import uint32 as uint32
from numpy import uint64 as uint64
from numpy import uint8 as uint8
from numpy import uintc as uintc
from numpy import uintp as uintp
from numpy import ulong as ulong
from numpy import ulonglong as ulonglong
from numpy import unsignedinteger as unsignedinteger
from numpy import ushort as ushort
from numpy import void as void
from duckgrad.core.tensor import Tensor as _Tensor
from duckgrad.numpy import fft as fft, linalg as linalg
from duckgrad.numpy.builders import c_ as c_
from duckgrad.numpy.builders import mgrid as mgrid
from duckgrad.numpy.builders import ogrid as ogrid
from duckgrad.numpy.builders import r_ as r_
from duckgrad.numpy.standins import isscalar as isscalar
from duckgrad.numpy.standins import ndarray as ndarray
from duckgrad.numpy.standins import ndenumerate as ndenumerate
from duckgrad.numpy.standins import vectorize as vectorize

_Result = _TypeVar("_Result")

class _Ufunc(_Generic[_Result]):
    """One of NumPy's ufuncs, which also takes lists of tensors."""

    nin: int
    nout: int
    nargs: int
    ntypes: int
    types: list[str]
    identity: _Any
    signature: str | None
    __name__: str
    def __call__(self, /, *args: _Any, **kwargs: _Any) -> _Result: ...
    def reduce(self, array: _Any, /, *args: _Any, **kwargs: _Any) -> _Tensor: ...
    def accumulate(self, array: _Any, /, *args: _Any, **kwargs: _Any) -> _Tensor: ...
    def reduceat(self, array: _Any, /, *args: _Any, **kwargs: _Any) -> _Tensor: ...
    def outer(self, a: _Any, b: _Any, /, **kwargs: _Any) -> _Result: ...
    def at(self, a: _Any, indices: _Any, b: _Any = ..., /) -> None: ...

abs: _Ufunc[_Tensor]
absolute: _Ufunc[_Tensor]
acos: _Ufunc[_Tensor]
acosh: _Ufunc[_Tensor]
add: _Ufunc[_Tensor]

def all(
    a: _Any, axis: _Any = ..., out: _Any = ..., keepdims: _Any = ..., *, where: _Any = ...
) -> _Tensor:
    """`numpy.all`, which also takes lists of tensors, and gives tensors."""

def amax(
    a: _Any,
    axis: _Any = ...,
    out: _Any = ...,
    keepdims: _Any = ...,
    initial: _Any = ...,
    where: _Any = ...,
) -> _Tensor:
    """`numpy.amax`, which also takes lists of tensors, and gives tensors."""

def amin(
    a: _Any,
    axis: _Any = ...,
    out: _Any = ...,
    keepdims: _Any = ...,
    initial: _Any = ...,
    where: _Any = ...,
) -> _Tensor:
    """`numpy.amin`, which also takes lists of tensors, and gives tensors."""

def angle(z: _Any, deg: _Any = ...) -> _Tensor:
    """`numpy.angle`, which also takes lists of tensors, and gives tensors."""

def any(
    a: _Any, axis: _Any = ..., out: _Any = ..., keepdims: _Any = ..., *, where: _Any = ...
) -> _Tensor:
    """`numpy.any`, which also takes lists of tensors, and gives tensors."""

def append(arr: _Any, values: _Any, axis: _Any = ...) -> _Tensor:
    """`numpy.append`, which also takes lists of tensors, and gives tensors."""

def apply_along_axis(func1d: _Any, axis: _Any, arr: _Any, *args: _Any, **kwargs: _Any) -> _Tensor:
    """`numpy.apply_along_axis`, which also takes lists of tensors, and gives tensors."""

def apply_over_axes(func: _Any, a: _Any, axes: _Any) -> _Tensor:
    """`numpy.apply_over_axes`, which also takes lists of tensors, and gives tensors."""

def arange(
    start_or_stop: _Any,
    /,
    stop: _Any = ...,
    step: _Any = ...,
    *,
    dtype: _Any = ...,
    device: _Any = ...,
    like: _Any = ...,
) -> _Tensor:
    """`numpy.arange`, which also takes lists of tensors, and gives tensors."""

arccos: _Ufunc[_Tensor]
arccosh: _Ufunc[_Tensor]
arcsin: _Ufunc[_Tensor]
arcsinh: _Ufunc[_Tensor]
arctan: _Ufunc[_Tensor]
arctan2: _Ufunc[_Tensor]
arctanh: _Ufunc[_Tensor]

def argmax(a: _Any, axis: _Any = ..., out: _Any = ..., *, keepdims: _Any = ...) -> _Tensor:
    """`numpy.argmax`, which also takes lists of tensors, and gives tensors."""

def argmin(a: _Any, axis: _Any = ..., out: _Any = ..., *, keepdims: _Any = ...) -> _Tensor:
    """`numpy.argmin`, which also takes lists of tensors, and gives tensors."""

def argpartition(
    a: _Any, kth: _Any, axis: _Any = ..., kind: _Any = ..., order: _Any = ...
) -> _Tensor:
    """`numpy.argpartition`, which also takes lists of tensors, and gives tensors."""

def argsort(
    a: _Any, axis: _Any = ..., kind: _Any = ..., order: _Any = ..., *, stable: _Any = ...
) -> _Tensor:
    """`numpy.argsort`, which also takes lists of tensors, and gives tensors."""

def argwhere(a: _Any) -> _Tensor:
    """`numpy.argwhere`, which also takes lists of tensors, and gives tensors."""

def around(a: _Any, decimals: _Any = ..., out: _Any = ...) -> _Tensor:
    """`numpy.around`, which also takes lists of tensors, and gives tensors."""

def array(
    object: _Any,
    dtype: _Any = ...,
    *,
    copy: _Any = ...,
    order: _Any = ...,
    subok: _Any = ...,
    ndmin: _Any = ...,
    ndmax: _Any = ...,
    like: _Any = ...,
) -> _Tensor:
    """`numpy.array`, which also takes lists of tensors, and gives tensors."""

def array_split(ary: _Any, indices_or_sections: _Any, axis: _Any = ...) -> _Any:
    """`numpy.array_split`, which also takes lists of tensors, and gives tensors."""

def asanyarray(
    a: _Any,
    dtype: _Any = ...,
    order: _Any = ...,
    *,
    device: _Any = ...,
    copy: _Any = ...,
    like: _Any = ...,
) -> _Tensor:
    """`numpy.asanyarray`, which also takes lists of tensors, and gives tensors."""

def asarray(
    a: _Any,
    dtype: _Any = ...,
    order: _Any = ...,
    *,
    device: _Any = ...,
    copy: _Any = ...,
    like: _Any = ...,
) -> _Tensor:
    """`numpy.asarray`, which also takes lists of tensors, and gives tensors."""

def asarray_chkfinite(a: _Any, dtype: _Any = ..., order: _Any = ...) -> _Tensor:
    """`numpy.asarray_chkfinite`, which also takes lists of tensors, and gives tensors."""

def ascontiguousarray(a: _Any, dtype: _Any = ..., *, like: _Any = ...) -> _Tensor:
    """`numpy.ascontiguousarray`, which also takes lists of tensors, and gives tensors."""

def asfortranarray(a: _Any, dtype: _Any = ..., *, like: _Any = ...) -> _Tensor:
    """`numpy.asfortranarray`, which also takes lists of tensors, and gives tensors."""

asin: _Ufunc[_Tensor]
asinh: _Ufunc[_Tensor]

def asmatrix(data: _Any, dtype: _Any = ...) -> _Any:
    """`numpy.asmatrix`, with a tensor for each array of numbers that it gives."""

def astype(x: _Any, dtype: _Any, /, *, copy: _Any = ..., device: _Any = ...) -> _Tensor:
    """`numpy.astype`, which also takes lists of tensors, and gives tensors."""

atan: _Ufunc[_Tensor]
atan2: _Ufunc[_Tensor]
atanh: _Ufunc[_Tensor]

def atleast_1d(*arys: _Any) -> _Any:
    """`numpy.atleast_1d`, which also takes lists of tensors, and gives tensors."""

def atleast_2d(*arys: _Any) -> _Any:
    """`numpy.atleast_2d`, which also takes lists of tensors, and gives tensors."""

def atleast_3d(*arys: _Any) -> _Any:
    """`numpy.atleast_3d`, which also takes lists of tensors, and gives tensors."""

def average(
    a: _Any, axis: _Any = ..., weights: _Any = ..., returned: _Any = ..., *, keepdims: _Any = ...
) -> _Any:
    """`numpy.average`, which also takes lists of tensors, and gives tensors."""

def bartlett(M: _Any) -> _Tensor:
    """`numpy.bartlett`, which also takes lists of tensors, and gives tensors."""

def base_repr(number: _Any, base: _Any = ..., padding: _Any = ...) -> _Any:
    """`numpy.base_repr`, with a tensor for each array of numbers that it gives."""

def binary_repr(num: _Any, width: _Any = ...) -> _Any:
    """`numpy.binary_repr`, with a tensor for each array of numbers that it gives."""

def bincount(x: _Any, /, weights: _Any = ..., minlength: _Any = ...) -> _Tensor:
    """`numpy.bincount`, which also takes lists of tensors, and gives tensors."""

bitwise_and: _Ufunc[_Tensor]
bitwise_count: _Ufunc[_Tensor]
bitwise_invert: _Ufunc[_Tensor]
bitwise_left_shift: _Ufunc[_Tensor]
bitwise_not: _Ufunc[_Tensor]
bitwise_or: _Ufunc[_Tensor]
bitwise_right_shift: _Ufunc[_Tensor]
bitwise_xor: _Ufunc[_Tensor]

def blackman(M: _Any) -> _Tensor:
    """`numpy.blackman`, which also takes lists of tensors, and gives tensors."""

def block(arrays: _Any) -> _Tensor:
    """`numpy.block`, which also takes lists of tensors, and gives tensors."""

def bmat(obj: _Any, ldict: _Any = ..., gdict: _Any = ...) -> _Any:
    """`numpy.bmat`, with a tensor for each array of numbers that it gives."""

def broadcast_arrays(*args: _Any, subok: _Any = ...) -> _Any:
    """`numpy.broadcast_arrays`, which also takes lists of tensors, and gives tensors."""

def broadcast_shapes(*args: _Any) -> _Any:
    """`numpy.broadcast_shapes`, with a tensor for each array of numbers that it gives."""

def broadcast_to(array: _Any, shape: _Any, subok: _Any = ...) -> _Tensor:
    """`numpy.broadcast_to`, which also takes lists of tensors, and gives tensors."""

def busday_count(
    begindates: _Any,
    enddates: _Any,
    weekmask: _Any = ...,
    holidays: _Any = ...,
    busdaycal: _Any = ...,
    out: _Any = ...,
) -> _Any:
    """`numpy.busday_count`, with a tensor for each array of numbers that it gives."""

def busday_offset(
    dates: _Any,
    offsets: _Any,
    roll: _Any = ...,
    weekmask: _Any = ...,
    holidays: _Any = ...,
    busdaycal: _Any = ...,
    out: _Any = ...,
) -> _Any:
    """`numpy.busday_offset`, with a tensor for each array of numbers that it gives."""

cbrt: _Ufunc[_Tensor]
ceil: _Ufunc[_Tensor]

def choose(a: _Any, choices: _Any, out: _Any = ..., mode: _Any = ...) -> _Tensor:
    """`numpy.choose`, which also takes lists of tensors, and gives tensors."""

def clip(
    a: _Any,
    a_min: _Any = ...,
    a_max: _Any = ...,
    out: _Any = ...,
    *,
    min: _Any = ...,
    max: _Any = ...,
    **kwargs: _Any,
) -> _Tensor:
    """`numpy.clip`, which also takes lists of tensors, and gives tensors."""

def column_stack(tup: _Any) -> _Tensor:
    """`numpy.column_stack`, which also takes lists of tensors, and gives tensors."""

def compress(condition: _Any, a: _Any, axis: _Any = ..., out: _Any = ...) -> _Tensor:
    """`numpy.compress`, which also takes lists of tensors, and gives tensors."""

def concat(
    arrays: _Any, /, axis: _Any = ..., out: _Any = ..., *, dtype: _Any = ..., casting: _Any = ...
) -> _Tensor:
    """`numpy.concat`, which also takes lists of tensors, and gives tensors."""

def concatenate(
    arrays: _Any, /, axis: _Any = ..., out: _Any = ..., *, dtype: _Any = ..., casting: _Any = ...
) -> _Tensor:
    """`numpy.concatenate`, which also takes lists of tensors, and gives tensors."""

conj: _Ufunc[_Tensor]
conjugate: _Ufunc[_Tensor]

def convolve(a: _Any, v: _Any, mode: _Any = ...) -> _Tensor:
    """`numpy.convolve`, which also takes lists of tensors, and gives tensors."""

def copy(a: _Any, order: _Any = ..., subok: _Any = ...) -> _Tensor:
    """`numpy.copy`, which also takes lists of tensors, and gives tensors."""

copysign: _Ufunc[_Tensor]

def corrcoef(x: _Any, y: _Any = ..., rowvar: _Any = ..., *, dtype: _Any = ...) -> _Tensor:
    """`numpy.corrcoef`, which also takes lists of tensors, and gives tensors."""

def correlate(a: _Any, v: _Any, mode: _Any = ...) -> _Tensor:
    """`numpy.correlate`, which also takes lists of tensors, and gives tensors."""

cos: _Ufunc[_Tensor]
cosh: _Ufunc[_Tensor]

def count_nonzero(a: _Any, axis: _Any = ..., *, keepdims: _Any = ...) -> _Tensor:
    """`numpy.count_nonzero`, which also takes lists of tensors, and gives tensors."""

def cov(
    m: _Any,
    y: _Any = ...,
    rowvar: _Any = ...,
    bias: _Any = ...,
    ddof: _Any = ...,
    fweights: _Any = ...,
    aweights: _Any = ...,
    *,
    dtype: _Any = ...,
) -> _Tensor:
    """`numpy.cov`, which also takes lists of tensors, and gives tensors."""

def cross(
    a: _Any, b: _Any, axisa: _Any = ..., axisb: _Any = ..., axisc: _Any = ..., axis: _Any = ...
) -> _Tensor:
    """`numpy.cross`, which also takes lists of tensors, and gives tensors."""

def cumprod(a: _Any, axis: _Any = ..., dtype: _Any = ..., out: _Any = ...) -> _Tensor:
    """`numpy.cumprod`, which also takes lists of tensors, and gives tensors."""

def cumsum(a: _Any, axis: _Any = ..., dtype: _Any = ..., out: _Any = ...) -> _Tensor:
    """`numpy.cumsum`, which also takes lists of tensors, and gives tensors."""

def cumulative_prod(
    x: _Any, /, *, axis: _Any = ..., dtype: _Any = ..., out: _Any = ..., include_initial: _Any = ...
) -> _Tensor:
    """`numpy.cumulative_prod`, which also takes lists of tensors, and gives tensors."""

def cumulative_sum(
    x: _Any, /, *, axis: _Any = ..., dtype: _Any = ..., out: _Any = ..., include_initial: _Any = ...
) -> _Tensor:
    """`numpy.cumulative_sum`, which also takes lists of tensors, and gives tensors."""

def datetime_as_string(
    arr: _Any, unit: _Any = ..., timezone: _Any = ..., casting: _Any = ...
) -> _Any:
    """`numpy.datetime_as_string`, with a tensor for each array of numbers that it gives."""

def datetime_data(dtype: _Any, /) -> _Any:
    """`numpy.datetime_data`, with a tensor for each array of numbers that it gives."""

deg2rad: _Ufunc[_Tensor]
degrees: _Ufunc[_Tensor]

def delete(arr: _Any, obj: _Any, axis: _Any = ...) -> _Tensor:
    """`numpy.delete`, which also takes lists of tensors, and gives tensors."""

def diag(v: _Any, k: _Any = ...) -> _Tensor:
    """`numpy.diag`, which also takes lists of tensors, and gives tensors."""

def diag_indices(n: _Any, ndim: _Any = ...) -> _Any:
    """`numpy.diag_indices`, with a tensor for each array of numbers that it gives."""

def diag_indices_from(arr: _Any) -> _Any:
    """`numpy.diag_indices_from`, which also takes lists of tensors, and gives tensors."""

def diagflat(v: _Any, k: _Any = ...) -> _Tensor:
    """`numpy.diagflat`, which also takes lists of tensors, and gives tensors."""

def diagonal(a: _Any, offset: _Any = ..., axis1: _Any = ..., axis2: _Any = ...) -> _Tensor:
    """`numpy.diagonal`, which also takes lists of tensors, and gives tensors."""

def diff(
    a: _Any, n: _Any = ..., axis: _Any = ..., prepend: _Any = ..., append: _Any = ...
) -> _Tensor:
    """`numpy.diff`, which also takes lists of tensors, and gives tensors."""

def digitize(x: _Any, bins: _Any, right: _Any = ...) -> _Tensor:
    """`numpy.digitize`, which also takes lists of tensors, and gives tensors."""

divide: _Ufunc[_Tensor]
divmod: _Ufunc[_Any]

def dot(a: _Any, b: _Any, out: _Any = ...) -> _Tensor:
    """`numpy.dot`, which also takes lists of tensors, and gives tensors."""

def dsplit(ary: _Any, indices_or_sections: _Any) -> _Any:
    """`numpy.dsplit`, which also takes lists of tensors, and gives tensors."""

def dstack(tup: _Any) -> _Tensor:
    """`numpy.dstack`, which also takes lists of tensors, and gives tensors."""

def ediff1d(ary: _Any, to_end: _Any = ..., to_begin: _Any = ...) -> _Tensor:
    """`numpy.ediff1d`, which also takes lists of tensors, and gives tensors."""

def einsum(*operands: _Any, out: _Any = ..., optimize: _Any = ..., **kwargs: _Any) -> _Tensor:
    """`numpy.einsum`, which also takes lists of tensors, and gives tensors."""

def empty(
    shape: _Any, dtype: _Any = ..., order: _Any = ..., *, device: _Any = ..., like: _Any = ...
) -> _Tensor:
    """`numpy.empty`, which also takes lists of tensors, and gives tensors."""

def empty_like(
    prototype: _Any,
    /,
    dtype: _Any = ...,
    order: _Any = ...,
    subok: _Any = ...,
    shape: _Any = ...,
    *,
    device: _Any = ...,
) -> _Tensor:
    """`numpy.empty_like`, which also takes lists of tensors, and gives tensors."""

equal: _Ufunc[_Tensor]
exp: _Ufunc[_Tensor]
exp2: _Ufunc[_Tensor]

def expand_dims(a: _Any, axis: _Any) -> _Tensor:
    """`numpy.expand_dims`, which also takes lists of tensors, and gives tensors."""

expm1: _Ufunc[_Tensor]

def extract(condition: _Any, arr: _Any) -> _Tensor:
    """`numpy.extract`, which also takes lists of tensors, and gives tensors."""

def eye(
    N: _Any,
    M: _Any = ...,
    k: _Any = ...,
    dtype: _Any = ...,
    order: _Any = ...,
    *,
    device: _Any = ...,
    like: _Any = ...,
) -> _Tensor:
    """`numpy.eye`, which also takes lists of tensors, and gives tensors."""

fabs: _Ufunc[_Tensor]

def fix(x: _Any, out: _Any = ...) -> _Tensor:
    """`numpy.fix`, which also takes lists of tensors, and gives tensors."""

def flatnonzero(a: _Any) -> _Tensor:
    """`numpy.flatnonzero`, which also takes lists of tensors, and gives tensors."""

def flip(m: _Any, axis: _Any = ...) -> _Tensor:
    """`numpy.flip`, which also takes lists of tensors, and gives tensors."""

def fliplr(m: _Any) -> _Tensor:
    """`numpy.fliplr`, which also takes lists of tensors, and gives tensors."""

def flipud(m: _Any) -> _Tensor:
    """`numpy.flipud`, which also takes lists of tensors, and gives tensors."""

float_power: _Ufunc[_Tensor]
floor: _Ufunc[_Tensor]
floor_divide: _Ufunc[_Tensor]
fmax: _Ufunc[_Tensor]
fmin: _Ufunc[_Tensor]
fmod: _Ufunc[_Tensor]

def format_float_positional(
    x: _Any,
    precision: _Any = ...,
    unique: _Any = ...,
    fractional: _Any = ...,
    trim: _Any = ...,
    sign: _Any = ...,
    pad_left: _Any = ...,
    pad_right: _Any = ...,
    min_digits: _Any = ...,
) -> _Any:
    """`numpy.format_float_positional`, with a tensor for each array of numbers that it gives."""

def format_float_scientific(
    x: _Any,
    precision: _Any = ...,
    unique: _Any = ...,
    trim: _Any = ...,
    sign: _Any = ...,
    pad_left: _Any = ...,
    exp_digits: _Any = ...,
    min_digits: _Any = ...,
) -> _Any:
    """`numpy.format_float_scientific`, with a tensor for each array of numbers that it gives."""

frexp: _Ufunc[_Any]

def from_dlpack(x: _Any, /, *, device: _Any = ..., copy: _Any = ...) -> _Tensor:
    """`numpy.from_dlpack`, which also takes lists of tensors, and gives tensors."""

def frombuffer(
    buffer: _Any, dtype: _Any = ..., count: _Any = ..., offset: _Any = ..., *, like: _Any = ...
) -> _Tensor:
    """`numpy.frombuffer`, which also takes lists of tensors, and gives tensors."""

def fromfile(
    file: _Any,
    dtype: _Any = ...,
    count: _Any = ...,
    sep: _Any = ...,
    offset: _Any = ...,
    *,
    like: _Any = ...,
) -> _Tensor:
    """`numpy.fromfile`, which also takes lists of tensors, and gives tensors."""

def fromfunction(
    function: _Any, shape: _Any, *, dtype: _Any = ..., like: _Any = ..., **kwargs: _Any
) -> _Tensor:
    """`numpy.fromfunction`, which also takes lists of tensors, and gives tensors."""

def fromiter(iter: _Any, dtype: _Any, count: _Any = ..., *, like: _Any = ...) -> _Tensor:
    """`numpy.fromiter`, which also takes lists of tensors, and gives tensors."""

def frompyfunc(func: _Any, /, nin: _Any, nout: _Any, **kwargs: _Any) -> _Any:
    """`numpy.frompyfunc`, with a tensor for each array of numbers that it gives."""

def fromregex(file: _Any, regexp: _Any, dtype: _Any, encoding: _Any = ...) -> _Any:
    """`numpy.fromregex`, with a tensor for each array of numbers that it gives."""

def fromstring(*args: _Any, **kwargs: _Any) -> _Tensor:
    """`numpy.fromstring`, which also takes lists of tensors, and gives tensors."""

def full(
    shape: _Any,
    fill_value: _Any,
    dtype: _Any = ...,
    order: _Any = ...,
    *,
    device: _Any = ...,
    like: _Any = ...,
) -> _Tensor:
    """`numpy.full`, which also takes lists of tensors, and gives tensors."""

def full_like(
    a: _Any,
    fill_value: _Any,
    dtype: _Any = ...,
    order: _Any = ...,
    subok: _Any = ...,
    shape: _Any = ...,
    *,
    device: _Any = ...,
) -> _Tensor:
    """`numpy.full_like`, which also takes lists of tensors, and gives tensors."""

gcd: _Ufunc[_Tensor]

def genfromtxt(
    fname: _Any,
    dtype: _Any = ...,
    comments: _Any = ...,
    delimiter: _Any = ...,
    skip_header: _Any = ...,
    skip_footer: _Any = ...,
    converters: _Any = ...,
    missing_values: _Any = ...,
    filling_values: _Any = ...,
    usecols: _Any = ...,
    names: _Any = ...,
    excludelist: _Any = ...,
    deletechars: _Any = ...,
    replace_space: _Any = ...,
    autostrip: _Any = ...,
    case_sensitive: _Any = ...,
    defaultfmt: _Any = ...,
    unpack: _Any = ...,
    usemask: _Any = ...,
    loose: _Any = ...,
    invalid_raise: _Any = ...,
    max_rows: _Any = ...,
    encoding: _Any = ...,
    *,
    ndmin: _Any = ...,
    like: _Any = ...,
) -> _Tensor:
    """`numpy.genfromtxt`, which also takes lists of tensors, and gives tensors."""

def geomspace(
    start: _Any,
    stop: _Any,
    num: _Any = ...,
    endpoint: _Any = ...,
    dtype: _Any = ...,
    axis: _Any = ...,
) -> _Tensor:
    """`numpy.geomspace`, which also takes lists of tensors, and gives tensors."""

def get_include() -> _Any:
    """`numpy.get_include`, with a tensor for each array of numbers that it gives."""

def get_printoptions() -> _Any:
    """`numpy.get_printoptions`, with a tensor for each array of numbers that it gives."""

def getbufsize() -> _Any:
    """`numpy.getbufsize`, with a tensor for each array of numbers that it gives."""

def geterr() -> _Any:
    """`numpy.geterr`, with a tensor for each array of numbers that it gives."""

def geterrcall() -> _Any:
    """`numpy.geterrcall`, with a tensor for each array of numbers that it gives."""

def gradient(f: _Any, *varargs: _Any, axis: _Any = ..., edge_order: _Any = ...) -> _Any:
    """`numpy.gradient`, which also takes lists of tensors, and gives tensors."""

greater: _Ufunc[_Tensor]
greater_equal: _Ufunc[_Tensor]

def hamming(M: _Any) -> _Tensor:
    """`numpy.hamming`, which also takes lists of tensors, and gives tensors."""

def hanning(M: _Any) -> _Tensor:
    """`numpy.hanning`, which also takes lists of tensors, and gives tensors."""

heaviside: _Ufunc[_Tensor]

def histogram(
    a: _Any, bins: _Any = ..., range: _Any = ..., density: _Any = ..., weights: _Any = ...
) -> _Any:
    """`numpy.histogram`, which also takes lists of tensors, and gives tensors."""

def histogram2d(
    x: _Any, y: _Any, bins: _Any = ..., range: _Any = ..., density: _Any = ..., weights: _Any = ...
) -> _Any:
    """`numpy.histogram2d`, which also takes lists of tensors, and gives tensors."""

def histogram_bin_edges(
    a: _Any, bins: _Any = ..., range: _Any = ..., weights: _Any = ...
) -> _Tensor:
    """`numpy.histogram_bin_edges`, which also takes lists of tensors, and gives tensors."""

def histogramdd(
    sample: _Any, bins: _Any = ..., range: _Any = ..., density: _Any = ..., weights: _Any = ...
) -> _Any:
    """`numpy.histogramdd`, which also takes lists of tensors, and gives tensors."""

def hsplit(ary: _Any, indices_or_sections: _Any) -> _Any:
    """`numpy.hsplit`, which also takes lists of tensors, and gives tensors."""

def hstack(tup: _Any, *, dtype: _Any = ..., casting: _Any = ...) -> _Tensor:
    """`numpy.hstack`, which also takes lists of tensors, and gives tensors."""

hypot: _Ufunc[_Tensor]

def i0(x: _Any) -> _Tensor:
    """`numpy.i0`, which also takes lists of tensors, and gives tensors."""

def identity(n: _Any, dtype: _Any = ..., *, like: _Any = ...) -> _Tensor:
    """`numpy.identity`, which also takes lists of tensors, and gives tensors."""

def imag(val: _Any) -> _Tensor:
    """`numpy.imag`, which also takes lists of tensors, and gives tensors."""

def indices(dimensions: _Any, dtype: _Any = ..., sparse: _Any = ...) -> _Any:
    """`numpy.indices`, with a tensor for each array of numbers that it gives."""

def info(
    object: _Any = ..., maxwidth: _Any = ..., output: _Any = ..., toplevel: _Any = ...
) -> _Any:
    """`numpy.info`, with a tensor for each array of numbers that it gives."""

def inner(a: _Any, b: _Any, /) -> _Tensor:
    """`numpy.inner`, which also takes lists of tensors, and gives tensors."""

def insert(arr: _Any, obj: _Any, values: _Any, axis: _Any = ...) -> _Tensor:
    """`numpy.insert`, which also takes lists of tensors, and gives tensors."""

def interp(
    x: _Any, xp: _Any, fp: _Any, left: _Any = ..., right: _Any = ..., period: _Any = ...
) -> _Tensor:
    """`numpy.interp`, which also takes lists of tensors, and gives tensors."""

def intersect1d(
    ar1: _Any, ar2: _Any, assume_unique: _Any = ..., return_indices: _Any = ...
) -> _Any:
    """`numpy.intersect1d`, which also takes lists of tensors, and gives tensors."""

invert: _Ufunc[_Tensor]

def is_busday(
    dates: _Any, weekmask: _Any = ..., holidays: _Any = ..., busdaycal: _Any = ..., out: _Any = ...
) -> _Any:
    """`numpy.is_busday`, with a tensor for each array of numbers that it gives."""

def isclose(a: _Any, b: _Any, rtol: _Any = ..., atol: _Any = ..., equal_nan: _Any = ...) -> _Tensor:
    """`numpy.isclose`, which also takes lists of tensors, and gives tensors."""

def iscomplex(x: _Any) -> _Tensor:
    """`numpy.iscomplex`, which also takes lists of tensors, and gives tensors."""

def isdtype(dtype: _Any, kind: _Any) -> _Any:
    """`numpy.isdtype`, with a tensor for each array of numbers that it gives."""

isfinite: _Ufunc[_Tensor]

def isfortran(a: _Any) -> _Any:
    """`numpy.isfortran`, with a tensor for each array of numbers that it gives."""

def isin(
    element: _Any,
    test_elements: _Any,
    assume_unique: _Any = ...,
    invert: _Any = ...,
    *,
    kind: _Any = ...,
) -> _Tensor:
    """`numpy.isin`, which also takes lists of tensors, and gives tensors."""

isinf: _Ufunc[_Tensor]
isnan: _Ufunc[_Tensor]
isnat: _Ufunc[_Tensor]

def isneginf(x: _Any, out: _Any = ...) -> _Tensor:
    """`numpy.isneginf`, which also takes lists of tensors, and gives tensors."""

def isposinf(x: _Any, out: _Any = ...) -> _Tensor:
    """`numpy.isposinf`, which also takes lists of tensors, and gives tensors."""

def isreal(x: _Any) -> _Tensor:
    """`numpy.isreal`, which also takes lists of tensors, and gives tensors."""

def issubdtype(arg1: _Any, arg2: _Any) -> _Any:
    """`numpy.issubdtype`, with a tensor for each array of numbers that it gives."""

def iterable(y: _Any) -> _Any:
    """`numpy.iterable`, with a tensor for each array of numbers that it gives."""

def ix_(*args: _Any) -> _Any:
    """`numpy.ix_`, which also takes lists of tensors, and gives tensors."""

def kaiser(M: _Any, beta: _Any) -> _Tensor:
    """`numpy.kaiser`, which also takes lists of tensors, and gives tensors."""

def kron(a: _Any, b: _Any) -> _Tensor:
    """`numpy.kron`, which also takes lists of tensors, and gives tensors."""

lcm: _Ufunc[_Tensor]
ldexp: _Ufunc[_Tensor]
left_shift: _Ufunc[_Tensor]
less: _Ufunc[_Tensor]
less_equal: _Ufunc[_Tensor]

def lexsort(keys: _Any, axis: _Any = ...) -> _Tensor:
    """`numpy.lexsort`, which also takes lists of tensors, and gives tensors."""

def linspace(
    start: _Any,
    stop: _Any,
    num: _Any = ...,
    endpoint: _Any = ...,
    retstep: _Any = ...,
    dtype: _Any = ...,
    axis: _Any = ...,
    *,
    device: _Any = ...,
) -> _Tensor:
    """`numpy.linspace`, which also takes lists of tensors, and gives tensors."""

def load(
    file: _Any,
    mmap_mode: _Any = ...,
    allow_pickle: _Any = ...,
    fix_imports: _Any = ...,
    encoding: _Any = ...,
    *,
    max_header_size: _Any = ...,
) -> _Any:
    """`numpy.load`, with a tensor for each array of numbers that it gives."""

def loadtxt(
    fname: _Any,
    dtype: _Any = ...,
    comments: _Any = ...,
    delimiter: _Any = ...,
    converters: _Any = ...,
    skiprows: _Any = ...,
    usecols: _Any = ...,
    unpack: _Any = ...,
    ndmin: _Any = ...,
    encoding: _Any = ...,
    max_rows: _Any = ...,
    *,
    quotechar: _Any = ...,
    like: _Any = ...,
) -> _Tensor:
    """`numpy.loadtxt`, which also takes lists of tensors, and gives tensors."""

log: _Ufunc[_Tensor]
log10: _Ufunc[_Tensor]
log1p: _Ufunc[_Tensor]
log2: _Ufunc[_Tensor]
logaddexp: _Ufunc[_Tensor]
logaddexp2: _Ufunc[_Tensor]
logical_and: _Ufunc[_Tensor]
logical_not: _Ufunc[_Tensor]
logical_or: _Ufunc[_Tensor]
logical_xor: _Ufunc[_Tensor]

def logspace(
    start: _Any,
    stop: _Any,
    num: _Any = ...,
    endpoint: _Any = ...,
    base: _Any = ...,
    dtype: _Any = ...,
    axis: _Any = ...,
) -> _Tensor:
    """`numpy.logspace`, which also takes lists of tensors, and gives tensors."""

def mask_indices(n: _Any, mask_func: _Any, k: _Any = ...) -> _Any:
    """`numpy.mask_indices`, with a tensor for each array of numbers that it gives."""

matmul: _Ufunc[_Tensor]

def matrix_transpose(x: _Any, /) -> _Tensor:
    """`numpy.matrix_transpose`, which also takes lists of tensors, and gives tensors."""

matvec: _Ufunc[_Tensor]

def max(
    a: _Any,
    axis: _Any = ...,
    out: _Any = ...,
    keepdims: _Any = ...,
    initial: _Any = ...,
    where: _Any = ...,
) -> _Tensor:
    """`numpy.max`, which also takes lists of tensors, and gives tensors."""

maximum: _Ufunc[_Tensor]

def mean(
    a: _Any,
    axis: _Any = ...,
    dtype: _Any = ...,
    out: _Any = ...,
    keepdims: _Any = ...,
    *,
    where: _Any = ...,
) -> _Tensor:
    """`numpy.mean`, which also takes lists of tensors, and gives tensors."""

def median(
    a: _Any, axis: _Any = ..., out: _Any = ..., overwrite_input: _Any = ..., keepdims: _Any = ...
) -> _Tensor:
    """`numpy.median`, which also takes lists of tensors, and gives tensors."""

def meshgrid(*xi: _Any, copy: _Any = ..., sparse: _Any = ..., indexing: _Any = ...) -> _Any:
    """`numpy.meshgrid`, which also takes lists of tensors, and gives tensors."""

def min(
    a: _Any,
    axis: _Any = ...,
    out: _Any = ...,
    keepdims: _Any = ...,
    initial: _Any = ...,
    where: _Any = ...,
) -> _Tensor:
    """`numpy.min`, which also takes lists of tensors, and gives tensors."""

minimum: _Ufunc[_Tensor]

def mintypecode(typechars: _Any, typeset: _Any = ..., default: _Any = ...) -> _Any:
    """`numpy.mintypecode`, with a tensor for each array of numbers that it gives."""

mod: _Ufunc[_Tensor]
modf: _Ufunc[_Any]

def moveaxis(a: _Any, source: _Any, destination: _Any) -> _Tensor:
    """`numpy.moveaxis`, which also takes lists of tensors, and gives tensors."""

multiply: _Ufunc[_Tensor]

def nan_to_num(
    x: _Any, copy: _Any = ..., nan: _Any = ..., posinf: _Any = ..., neginf: _Any = ...
) -> _Tensor:
    """`numpy.nan_to_num`, which also takes lists of tensors, and gives tensors."""

def nanargmax(a: _Any, axis: _Any = ..., out: _Any = ..., *, keepdims: _Any = ...) -> _Tensor:
    """`numpy.nanargmax`, which also takes lists of tensors, and gives tensors."""

def nanargmin(a: _Any, axis: _Any = ..., out: _Any = ..., *, keepdims: _Any = ...) -> _Tensor:
    """`numpy.nanargmin`, which also takes lists of tensors, and gives tensors."""

def nancumprod(a: _Any, axis: _Any = ..., dtype: _Any = ..., out: _Any = ...) -> _Tensor:
    """`numpy.nancumprod`, which also takes lists of tensors, and gives tensors."""

def nancumsum(a: _Any, axis: _Any = ..., dtype: _Any = ..., out: _Any = ...) -> _Tensor:
    """`numpy.nancumsum`, which also takes lists of tensors, and gives tensors."""

def nanmax(
    a: _Any,
    axis: _Any = ...,
    out: _Any = ...,
    keepdims: _Any = ...,
    initial: _Any = ...,
    where: _Any = ...,
) -> _Tensor:
    """`numpy.nanmax`, which also takes lists of tensors, and gives tensors."""

def nanmean(
    a: _Any,
    axis: _Any = ...,
    dtype: _Any = ...,
    out: _Any = ...,
    keepdims: _Any = ...,
    *,
    where: _Any = ...,
) -> _Tensor:
    """`numpy.nanmean`, which also takes lists of tensors, and gives tensors."""

def nanmedian(
    a: _Any, axis: _Any = ..., out: _Any = ..., overwrite_input: _Any = ..., keepdims: _Any = ...
) -> _Tensor:
    """`numpy.nanmedian`, which also takes lists of tensors, and gives tensors."""

def nanmin(
    a: _Any,
    axis: _Any = ...,
    out: _Any = ...,
    keepdims: _Any = ...,
    initial: _Any = ...,
    where: _Any = ...,
) -> _Tensor:
    """`numpy.nanmin`, which also takes lists of tensors, and gives tensors."""

def nanpercentile(
    a: _Any,
    q: _Any,
    axis: _Any = ...,
    out: _Any = ...,
    overwrite_input: _Any = ...,
    method: _Any = ...,
    keepdims: _Any = ...,
    *,
    weights: _Any = ...,
) -> _Tensor:
    """`numpy.nanpercentile`, which also takes lists of tensors, and gives tensors."""

def nanprod(
    a: _Any,
    axis: _Any = ...,
    dtype: _Any = ...,
    out: _Any = ...,
    keepdims: _Any = ...,
    initial: _Any = ...,
    where: _Any = ...,
) -> _Tensor:
    """`numpy.nanprod`, which also takes lists of tensors, and gives tensors."""

def nanquantile(
    a: _Any,
    q: _Any,
    axis: _Any = ...,
    out: _Any = ...,
    overwrite_input: _Any = ...,
    method: _Any = ...,
    keepdims: _Any = ...,
    *,
    weights: _Any = ...,
) -> _Tensor:
    """`numpy.nanquantile`, which also takes lists of tensors, and gives tensors."""

def nanstd(
    a: _Any,
    axis: _Any = ...,
    dtype: _Any = ...,
    out: _Any = ...,
    ddof: _Any = ...,
    keepdims: _Any = ...,
    *,
    where: _Any = ...,
    mean: _Any = ...,
    correction: _Any = ...,
) -> _Tensor:
    """`numpy.nanstd`, which also takes lists of tensors, and gives tensors."""

def nansum(
    a: _Any,
    axis: _Any = ...,
    dtype: _Any = ...,
    out: _Any = ...,
    keepdims: _Any = ...,
    initial: _Any = ...,
    where: _Any = ...,
) -> _Tensor:
    """`numpy.nansum`, which also takes lists of tensors, and gives tensors."""

def nanvar(
    a: _Any,
    axis: _Any = ...,
    dtype: _Any = ...,
    out: _Any = ...,
    ddof: _Any = ...,
    keepdims: _Any = ...,
    *,
    where: _Any = ...,
    mean: _Any = ...,
    correction: _Any = ...,
) -> _Tensor:
    """`numpy.nanvar`, which also takes lists of tensors, and gives tensors."""

negative: _Ufunc[_Tensor]

def nested_iters(
    op: _Any,
    axes: _Any,
    flags: _Any = ...,
    op_flags: _Any = ...,
    op_dtypes: _Any = ...,
    order: _Any = ...,
    casting: _Any = ...,
    buffersize: _Any = ...,
) -> _Any:
    """`numpy.nested_iters`, with a tensor for each array of numbers that it gives."""

nextafter: _Ufunc[_Tensor]

def nonzero(a: _Any) -> _Any:
    """`numpy.nonzero`, which also takes lists of tensors, and gives tensors."""

not_equal: _Ufunc[_Tensor]

def ones(
    shape: _Any, dtype: _Any = ..., order: _Any = ..., *, device: _Any = ..., like: _Any = ...
) -> _Tensor:
    """`numpy.ones`, which also takes lists of tensors, and gives tensors."""

def ones_like(
    a: _Any,
    dtype: _Any = ...,
    order: _Any = ...,
    subok: _Any = ...,
    shape: _Any = ...,
    *,
    device: _Any = ...,
) -> _Tensor:
    """`numpy.ones_like`, which also takes lists of tensors, and gives tensors."""

def outer(a: _Any, b: _Any, out: _Any = ...) -> _Tensor:
    """`numpy.outer`, which also takes lists of tensors, and gives tensors."""

def packbits(a: _Any, /, axis: _Any = ..., bitorder: _Any = ...) -> _Tensor:
    """`numpy.packbits`, which also takes lists of tensors, and gives tensors."""

def pad(array: _Any, pad_width: _Any, mode: _Any = ..., **kwargs: _Any) -> _Tensor:
    """`numpy.pad`, which also takes lists of tensors, and gives tensors."""

def partition(a: _Any, kth: _Any, axis: _Any = ..., kind: _Any = ..., order: _Any = ...) -> _Tensor:
    """`numpy.partition`, which also takes lists of tensors, and gives tensors."""

def percentile(
    a: _Any,
    q: _Any,
    axis: _Any = ...,
    out: _Any = ...,
    overwrite_input: _Any = ...,
    method: _Any = ...,
    keepdims: _Any = ...,
    *,
    weights: _Any = ...,
) -> _Tensor:
    """`numpy.percentile`, which also takes lists of tensors, and gives tensors."""

def permute_dims(a: _Any, axes: _Any = ...) -> _Tensor:
    """`numpy.permute_dims`, which also takes lists of tensors, and gives tensors."""

def piecewise(x: _Any, condlist: _Any, funclist: _Any, *args: _Any, **kw: _Any) -> _Tensor:
    """`numpy.piecewise`, which also takes lists of tensors, and gives tensors."""

def poly(seq_of_zeros: _Any) -> _Tensor:
    """`numpy.poly`, which also takes lists of tensors, and gives tensors."""

def polyadd(a1: _Any, a2: _Any) -> _Tensor:
    """`numpy.polyadd`, which also takes lists of tensors, and gives tensors."""

def polyder(p: _Any, m: _Any = ...) -> _Tensor:
    """`numpy.polyder`, which also takes lists of tensors, and gives tensors."""

def polydiv(u: _Any, v: _Any) -> _Any:
    """`numpy.polydiv`, which also takes lists of tensors, and gives tensors."""

def polyfit(
    x: _Any, y: _Any, deg: _Any, rcond: _Any = ..., full: _Any = ..., w: _Any = ..., cov: _Any = ...
) -> _Any:
    """`numpy.polyfit`, which also takes lists of tensors, and gives tensors."""

def polyint(p: _Any, m: _Any = ..., k: _Any = ...) -> _Tensor:
    """`numpy.polyint`, which also takes lists of tensors, and gives tensors."""

def polymul(a1: _Any, a2: _Any) -> _Tensor:
    """`numpy.polymul`, which also takes lists of tensors, and gives tensors."""

def polysub(a1: _Any, a2: _Any) -> _Tensor:
    """`numpy.polysub`, which also takes lists of tensors, and gives tensors."""

def polyval(p: _Any, x: _Any) -> _Tensor:
    """`numpy.polyval`, which also takes lists of tensors, and gives tensors."""

positive: _Ufunc[_Tensor]
pow: _Ufunc[_Tensor]
power: _Ufunc[_Tensor]

def printoptions(*args: _Any, **kwargs: _Any) -> _Any:
    """`numpy.printoptions`, with a tensor for each array of numbers that it gives."""

def prod(
    a: _Any,
    axis: _Any = ...,
    dtype: _Any = ...,
    out: _Any = ...,
    keepdims: _Any = ...,
    initial: _Any = ...,
    where: _Any = ...,
) -> _Tensor:
    """`numpy.prod`, which also takes lists of tensors, and gives tensors."""

def promote_types(type1: _Any, type2: _Any, /) -> _Any:
    """`numpy.promote_types`, with a tensor for each array of numbers that it gives."""

def ptp(a: _Any, axis: _Any = ..., out: _Any = ..., keepdims: _Any = ...) -> _Tensor:
    """`numpy.ptp`, which also takes lists of tensors, and gives tensors."""

def quantile(
    a: _Any,
    q: _Any,
    axis: _Any = ...,
    out: _Any = ...,
    overwrite_input: _Any = ...,
    method: _Any = ...,
    keepdims: _Any = ...,
    *,
    weights: _Any = ...,
) -> _Tensor:
    """`numpy.quantile`, which also takes lists of tensors, and gives tensors."""

rad2deg: _Ufunc[_Tensor]
radians: _Ufunc[_Tensor]

def ravel(a: _Any, order: _Any = ...) -> _Tensor:
    """`numpy.ravel`, which also takes lists of tensors, and gives tensors."""

def ravel_multi_index(
    multi_index: _Any, dims: _Any, mode: _Any = ..., order: _Any = ...
) -> _Tensor:
    """`numpy.ravel_multi_index`, which also takes lists of tensors, and gives tensors."""

def real(val: _Any) -> _Tensor:
    """`numpy.real`, which also takes lists of tensors, and gives tensors."""

def real_if_close(a: _Any, tol: _Any = ...) -> _Tensor:
    """`numpy.real_if_close`, which also takes lists of tensors, and gives tensors."""

reciprocal: _Ufunc[_Tensor]
remainder: _Ufunc[_Tensor]

def repeat(a: _Any, repeats: _Any, axis: _Any = ...) -> _Tensor:
    """`numpy.repeat`, which also takes lists of tensors, and gives tensors."""

def require(a: _Any, dtype: _Any = ..., requirements: _Any = ..., *, like: _Any = ...) -> _Tensor:
    """`numpy.require`, which also takes lists of tensors, and gives tensors."""

def reshape(a: _Any, /, shape: _Any, order: _Any = ..., *, copy: _Any = ...) -> _Tensor:
    """`numpy.reshape`, which also takes lists of tensors, and gives tensors."""

def resize(a: _Any, new_shape: _Any) -> _Tensor:
    """`numpy.resize`, which also takes lists of tensors, and gives tensors."""

right_shift: _Ufunc[_Tensor]
rint: _Ufunc[_Tensor]

def roll(a: _Any, shift: _Any, axis: _Any = ...) -> _Tensor:
    """`numpy.roll`, which also takes lists of tensors, and gives tensors."""

def rollaxis(a: _Any, axis: _Any, start: _Any = ...) -> _Tensor:
    """`numpy.rollaxis`, which also takes lists of tensors, and gives tensors."""

def roots(p: _Any) -> _Tensor:
    """`numpy.roots`, which also takes lists of tensors, and gives tensors."""

def rot90(m: _Any, k: _Any = ..., axes: _Any = ...) -> _Tensor:
    """`numpy.rot90`, which also takes lists of tensors, and gives tensors."""

def round(a: _Any, decimals: _Any = ..., out: _Any = ...) -> _Tensor:
    """`numpy.round`, which also takes lists of tensors, and gives tensors."""

def row_stack(tup: _Any, *, dtype: _Any = ..., casting: _Any = ...) -> _Any:
    """`numpy.row_stack`, with a tensor for each array of numbers that it gives."""

def searchsorted(a: _Any, v: _Any, side: _Any = ..., sorter: _Any = ...) -> _Tensor:
    """`numpy.searchsorted`, which also takes lists of tensors, and gives tensors."""

def select(condlist: _Any, choicelist: _Any, default: _Any = ...) -> _Tensor:
    """`numpy.select`, which also takes lists of tensors, and gives tensors."""

def set_printoptions(
    precision: _Any = ...,
    threshold: _Any = ...,
    edgeitems: _Any = ...,
    linewidth: _Any = ...,
    suppress: _Any = ...,
    nanstr: _Any = ...,
    infstr: _Any = ...,
    formatter: _Any = ...,
    sign: _Any = ...,
    floatmode: _Any = ...,
    *,
    legacy: _Any = ...,
    override_repr: _Any = ...,
) -> _Any:
    """`numpy.set_printoptions`, with a tensor for each array of numbers that it gives."""

def setbufsize(size: _Any) -> _Any:
    """`numpy.setbufsize`, with a tensor for each array of numbers that it gives."""

def setdiff1d(ar1: _Any, ar2: _Any, assume_unique: _Any = ...) -> _Tensor:
    """`numpy.setdiff1d`, which also takes lists of tensors, and gives tensors."""

def seterr(
    all: _Any = ..., divide: _Any = ..., over: _Any = ..., under: _Any = ..., invalid: _Any = ...
) -> _Any:
    """`numpy.seterr`, with a tensor for each array of numbers that it gives."""

def seterrcall(func: _Any) -> _Any:
    """`numpy.seterrcall`, with a tensor for each array of numbers that it gives."""

def setxor1d(ar1: _Any, ar2: _Any, assume_unique: _Any = ...) -> _Tensor:
    """`numpy.setxor1d`, which also takes lists of tensors, and gives tensors."""

def show_config(mode: _Any = ...) -> _Any:
    """`numpy.show_config`, with a tensor for each array of numbers that it gives."""

def show_runtime() -> _Any:
    """`numpy.show_runtime`, with a tensor for each array of numbers that it gives."""

sign: _Ufunc[_Tensor]
signbit: _Ufunc[_Tensor]
sin: _Ufunc[_Tensor]

def sinc(x: _Any) -> _Tensor:
    """`numpy.sinc`, which also takes lists of tensors, and gives tensors."""

sinh: _Ufunc[_Tensor]

def sort(
    a: _Any, axis: _Any = ..., kind: _Any = ..., order: _Any = ..., *, stable: _Any = ...
) -> _Tensor:
    """`numpy.sort`, which also takes lists of tensors, and gives tensors."""

def sort_complex(a: _Any) -> _Tensor:
    """`numpy.sort_complex`, which also takes lists of tensors, and gives tensors."""

spacing: _Ufunc[_Tensor]

def split(ary: _Any, indices_or_sections: _Any, axis: _Any = ...) -> _Any:
    """`numpy.split`, which also takes lists of tensors, and gives tensors."""

sqrt: _Ufunc[_Tensor]
square: _Ufunc[_Tensor]

def squeeze(a: _Any, axis: _Any = ...) -> _Tensor:
    """`numpy.squeeze`, which also takes lists of tensors, and gives tensors."""

def stack(
    arrays: _Any, axis: _Any = ..., out: _Any = ..., *, dtype: _Any = ..., casting: _Any = ...
) -> _Tensor:
    """`numpy.stack`, which also takes lists of tensors, and gives tensors."""

def std(
    a: _Any,
    axis: _Any = ...,
    dtype: _Any = ...,
    out: _Any = ...,
    ddof: _Any = ...,
    keepdims: _Any = ...,
    *,
    where: _Any = ...,
    mean: _Any = ...,
    correction: _Any = ...,
) -> _Tensor:
    """`numpy.std`, which also takes lists of tensors, and gives tensors."""

subtract: _Ufunc[_Tensor]

def sum(
    a: _Any,
    axis: _Any = ...,
    dtype: _Any = ...,
    out: _Any = ...,
    keepdims: _Any = ...,
    initial: _Any = ...,
    where: _Any = ...,
) -> _Tensor:
    """`numpy.sum`, which also takes lists of tensors, and gives tensors."""

def swapaxes(a: _Any, axis1: _Any, axis2: _Any) -> _Tensor:
    """`numpy.swapaxes`, which also takes lists of tensors, and gives tensors."""

def take(a: _Any, indices: _Any, axis: _Any = ..., out: _Any = ..., mode: _Any = ...) -> _Tensor:
    """`numpy.take`, which also takes lists of tensors, and gives tensors."""

def take_along_axis(arr: _Any, indices: _Any, axis: _Any = ...) -> _Tensor:
    """`numpy.take_along_axis`, which also takes lists of tensors, and gives tensors."""

tan: _Ufunc[_Tensor]
tanh: _Ufunc[_Tensor]

def tensordot(a: _Any, b: _Any, axes: _Any = ...) -> _Tensor:
    """`numpy.tensordot`, which also takes lists of tensors, and gives tensors."""

def test(
    label: _Any = ...,
    verbose: _Any = ...,
    extra_argv: _Any = ...,
    doctests: _Any = ...,
    coverage: _Any = ...,
    durations: _Any = ...,
    tests: _Any = ...,
) -> _Any:
    """`numpy.test`, with a tensor for each array of numbers that it gives."""

def tile(A: _Any, reps: _Any) -> _Tensor:
    """`numpy.tile`, which also takes lists of tensors, and gives tensors."""

def trace(
    a: _Any,
    offset: _Any = ...,
    axis1: _Any = ...,
    axis2: _Any = ...,
    dtype: _Any = ...,
    out: _Any = ...,
) -> _Tensor:
    """`numpy.trace`, which also takes lists of tensors, and gives tensors."""

def transpose(a: _Any, axes: _Any = ...) -> _Tensor:
    """`numpy.transpose`, which also takes lists of tensors, and gives tensors."""

def trapezoid(y: _Any, x: _Any = ..., dx: _Any = ..., axis: _Any = ...) -> _Tensor:
    """`numpy.trapezoid`, which also takes lists of tensors, and gives tensors."""

def tri(N: _Any, M: _Any = ..., k: _Any = ..., dtype: _Any = ..., *, like: _Any = ...) -> _Tensor:
    """`numpy.tri`, which also takes lists of tensors, and gives tensors."""

def tril(m: _Any, k: _Any = ...) -> _Tensor:
    """`numpy.tril`, which also takes lists of tensors, and gives tensors."""

def tril_indices(n: _Any, k: _Any = ..., m: _Any = ...) -> _Any:
    """`numpy.tril_indices`, with a tensor for each array of numbers that it gives."""

def tril_indices_from(arr: _Any, k: _Any = ...) -> _Any:
    """`numpy.tril_indices_from`, which also takes lists of tensors, and gives tensors."""

def trim_zeros(filt: _Any, trim: _Any = ..., axis: _Any = ...) -> _Tensor:
    """`numpy.trim_zeros`, which also takes lists of tensors, and gives tensors."""

def triu(m: _Any, k: _Any = ...) -> _Tensor:
    """`numpy.triu`, which also takes lists of tensors, and gives tensors."""

def triu_indices(n: _Any, k: _Any = ..., m: _Any = ...) -> _Any:
    """`numpy.triu_indices`, with a tensor for each array of numbers that it gives."""

def triu_indices_from(arr: _Any, k: _Any = ...) -> _Any:
    """`numpy.triu_indices_from`, which also takes lists of tensors, and gives tensors."""

true_divide: _Ufunc[_Tensor]
trunc: _Ufunc[_Tensor]

def typename(char: _Any) -> _Any:
    """`numpy.typename`, with a tensor for each array of numbers that it gives."""

def union1d(ar1: _Any, ar2: _Any) -> _Tensor:
    """`numpy.union1d`, which also takes lists of tensors, and gives tensors."""

def unique(
    ar: _Any,
    return_index: _Any = ...,
    return_inverse: _Any = ...,
    return_counts: _Any = ...,
    axis: _Any = ...,
    *,
    equal_nan: _Any = ...,
    sorted: _Any = ...,
) -> _Any:
    """`numpy.unique`, which also takes lists of tensors, and gives tensors."""

def unique_all(x: _Any) -> _Any:
    """`numpy.unique_all`, which also takes lists of tensors, and gives tensors."""

def unique_counts(x: _Any) -> _Any:
    """`numpy.unique_counts`, which also takes lists of tensors, and gives tensors."""

def unique_inverse(x: _Any) -> _Any:
    """`numpy.unique_inverse`, which also takes lists of tensors, and gives tensors."""

def unique_values(x: _Any) -> _Tensor:
    """`numpy.unique_values`, which also takes lists of tensors, and gives tensors."""

def unpackbits(a: _Any, /, axis: _Any = ..., count: _Any = ..., bitorder: _Any = ...) -> _Tensor:
    """`numpy.unpackbits`, which also takes lists of tensors, and gives tensors."""

def unravel_index(indices: _Any, shape: _Any, order: _Any = ...) -> _Any:
    """`numpy.unravel_index`, which also takes lists of tensors, and gives tensors."""

def unstack(x: _Any, /, *, axis: _Any = ...) -> _Any:
    """`numpy.unstack`, which also takes lists of tensors, and gives tensors."""

def unwrap(p: _Any, discont: _Any = ..., axis: _Any = ..., *, period: _Any = ...) -> _Tensor:
    """`numpy.unwrap`, which also takes lists of tensors, and gives tensors."""

def vander(x: _Any, N: _Any = ..., increasing: _Any = ...) -> _Tensor:
    """`numpy.vander`, which also takes lists of tensors, and gives tensors."""

def var(
    a: _Any,
    axis: _Any = ...,
    dtype: _Any = ...,
    out: _Any = ...,
    ddof: _Any = ...,
    keepdims: _Any = ...,
    *,
    where: _Any = ...,
    mean: _Any = ...,
    correction: _Any = ...,
) -> _Tensor:
    """`numpy.var`, which also takes lists of tensors, and gives tensors."""

def vdot(a: _Any, b: _Any, /) -> _Tensor:
    """`numpy.vdot`, which also takes lists of tensors, and gives tensors."""

vecdot: _Ufunc[_Tensor]
vecmat: _Ufunc[_Tensor]

def vsplit(ary: _Any, indices_or_sections: _Any) -> _Any:
    """`numpy.vsplit`, which also takes lists of tensors, and gives tensors."""

def vstack(tup: _Any, *, dtype: _Any = ..., casting: _Any = ...) -> _Tensor:
    """`numpy.vstack`, which also takes lists of tensors, and gives tensors."""

def where(condition: _Any, x: _Any = ..., y: _Any = ..., /) -> _Tensor:
    """`numpy.where`, which also takes lists of tensors, and gives tensors."""

def zeros(
    shape: _Any, dtype: _Any = ..., order: _Any = ..., *, device: _Any = ..., like: _Any = ...
) -> _Tensor:
    """`numpy.zeros`, which also takes lists of tensors, and gives tensors."""

def zeros_like(
    a: _Any,
    dtype: _Any = ...,
    order: _Any = ...,
    subok: _Any = ...,
    shape: _Any = ...,
    *,
    device: _Any = ...,
) -> _Tensor:
    """`numpy.zeros_like`, which also takes lists of tensors, and gives tensors."""
