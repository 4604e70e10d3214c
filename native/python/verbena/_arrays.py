"""NumPy and PyTorch behind one interface. Neither is imported until a peer sends one of its arrays."""

import functools
import importlib
import operator
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from . import _gpu
from ._errors import InvalidError
from ._span import Span


class Library(ABC):
    name: str

    @functools.cached_property
    def module(self) -> Any:
        return importlib.import_module(self.name)

    @abstractmethod
    def plain(self, array: Any) -> Any:
        """Returns an array of the base class on the same memory. It raises if that is not all of the data."""

    @abstractmethod
    def resolved(self, array: Any) -> Any:
        """Returns the array itself, unless its memory does not hold its values as they read."""

    @abstractmethod
    def describe_dtype(self, dtype: Any) -> object:
        """Returns plain values for parse_dtype."""

    @abstractmethod
    def parse_dtype(self, description: Any) -> tuple[Any, int]:
        """Returns a dtype that a peer has described, and the size of an element."""

    @abstractmethod
    def strides(self, array: Any) -> Sequence[int]: ...

    @abstractmethod
    def permute(self, array: Any, order: Sequence[int]) -> Any: ...

    @abstractmethod
    def is_contiguous(self, array: Any) -> bool: ...

    @abstractmethod
    def span(self, array: Any) -> Span:
        """Returns the memory of a contiguous array. Of any other, only gpu and read_only are right."""

    @abstractmethod
    def empty(self, shape: Sequence[int], dtype: Any, on_gpu: bool) -> Any: ...

    @abstractmethod
    def empty_like(self, array: Any) -> Any:
        """Returns a contiguous array on the same device."""

    @abstractmethod
    def assign(self, to: Any, source: Any) -> None: ...

    @abstractmethod
    def mark_changed(self, array: Any) -> None:
        """Tells the library that the array's memory is being overwritten."""

    def dense_order(self, array: Any) -> tuple[int, ...] | None:
        """Returns the order of axes in which the array is contiguous, as a transposed one is, or None."""
        axes = tuple(range(array.ndim))
        if self.is_contiguous(array):
            return axes
        strides = self.strides(array)
        order = tuple(sorted(axes, key=lambda axis: -strides[axis]))
        return order if self.is_contiguous(self.permute(array, order)) else None


class _NumPy(Library):
    name = "numpy"

    def plain(self, array: Any) -> Any:
        if array.dtype.hasobject:
            raise TypeError(
                f"an array of dtype {array.dtype} holds pointers to Python objects, which mean nothing to "
                "another process; convert it with astype, or use a list"
            )
        if type(array) not in (self.module.ndarray, self.module.memmap):
            raise TypeError(f"a {type(array).__name__} is more than its elements; use numpy.asarray for those")
        return self.module.asarray(array)

    def resolved(self, array: Any) -> Any:
        return array

    def describe_dtype(self, dtype: Any) -> object:
        description = self.module.lib.format.dtype_to_descr(dtype)
        if self.module.lib.format.descr_to_dtype(description) != dtype:
            raise TypeError(f"the dtype {dtype} is not NumPy's own; send a view of it as integers")
        return description

    def parse_dtype(self, description: Any) -> tuple[Any, int]:
        dtype = self.module.lib.format.descr_to_dtype(description)
        if dtype.hasobject or dtype.subdtype or self.module.empty(0, dtype).dtype != dtype:
            raise ValueError("its dtype holds objects, or is one that no array has")
        return dtype, dtype.itemsize

    def strides(self, array: Any) -> Sequence[int]:
        return tuple(array.strides)

    def permute(self, array: Any, order: Sequence[int]) -> Any:
        return array.transpose(order)

    def is_contiguous(self, array: Any) -> bool:
        return bool(array.flags.c_contiguous)

    def span(self, array: Any) -> Span:
        return Span(array, array.ctypes.data, array.nbytes, read_only=not array.flags.writeable)

    def empty(self, shape: Sequence[int], dtype: Any, on_gpu: bool) -> Any:
        return self.module.empty(shape, dtype)

    def empty_like(self, array: Any) -> Any:
        # A copy skips the padding of a structure, which would go out with whatever the memory held.
        return (self.module.zeros if array.dtype.names else self.module.empty)(array.shape, array.dtype)

    def assign(self, to: Any, source: Any) -> None:
        to[...] = source

    def mark_changed(self, array: Any) -> None:
        pass


class _Torch(Library):
    name = "torch"

    def plain(self, array: Any) -> Any:
        torch = self.module
        if type(array) not in (torch.Tensor, torch.nn.Parameter):
            raise TypeError(f"a {type(array).__name__} is more than its elements; make a plain tensor of it")
        if array.layout != torch.strided or array.is_quantized or array.is_nested:
            raise TypeError("a sparse, quantized or nested tensor cannot be moved; use its dense parts")
        _gpu.index_of(array)
        if array.numel() and not _is_stored(array):
            raise TypeError("the tensor's storage has been freed or shrunk, as FSDP does; gather the tensor first")
        return array.detach()

    def resolved(self, array: Any) -> Any:
        return array.resolve_conj().resolve_neg()

    def describe_dtype(self, dtype: Any) -> object:
        return dtype_name(dtype)

    def parse_dtype(self, description: Any) -> tuple[Any, int]:
        dtype = vars(self.module).get(description)  # getattr would import whatever submodule the peer names
        if not isinstance(dtype, self.module.dtype) or description.startswith("q"):
            raise ValueError(f"PyTorch {self.module.__version__} has no such plain dtype")
        return dtype, self.module.empty(0, dtype=dtype, device="cpu").element_size()

    def strides(self, array: Any) -> Sequence[int]:
        return tuple(array.stride())

    def permute(self, array: Any, order: Sequence[int]) -> Any:
        return array.permute(order)

    def is_contiguous(self, array: Any) -> bool:
        return bool(array.is_contiguous())

    def span(self, array: Any) -> Span:
        return Span(array, array.data_ptr(), array.numel() * array.element_size(), _gpu.index_of(array))

    def empty(self, shape: Sequence[int], dtype: Any, on_gpu: bool) -> Any:
        device = "cuda" if on_gpu and self.module.cuda.is_available() else "cpu"
        try:
            return self.module.empty(shape, dtype=dtype, device=device)
        except RuntimeError as error:  # how both of its allocators fail
            raise MemoryError(str(error)) from None

    def empty_like(self, array: Any) -> Any:
        return self.module.empty(array.shape, dtype=array.dtype, device=array.device)

    def assign(self, to: Any, source: Any) -> None:
        with self.module.inference_mode():  # or a tensor that was made in that mode could not be changed
            to.copy_(source)

    def mark_changed(self, array: Any) -> None:
        # Any change in place raises the version, so backward refuses to use the new values as the old.
        nothing = array.as_strided((0,), (1,))
        self.assign(nothing, self.empty_like(nothing))


def _is_stored(tensor: Any) -> bool:
    """Reports whether a tensor's storage holds its last element."""
    steps = tensor.stride()
    last = tensor.storage_offset() + sum(map(operator.mul, tensor.shape, steps)) - sum(steps)
    # PyTorch 1 lacks untyped_storage, and PyTorch 2 warns of storage.
    storage = tensor.untyped_storage() if hasattr(tensor, "untyped_storage") else tensor.storage()
    return bool(tensor.data_ptr() and last * tensor.element_size() < storage.nbytes())


NUMPY, TORCH = _NumPy(), _Torch()


def library_of(value: object) -> Library | None:
    for library, array_type in ((NUMPY, "ndarray"), (TORCH, "Tensor")):
        if isinstance(value, getattr(sys.modules.get(library.name), array_type, ())):
            return library
    return None


def dtype_name(dtype: Any) -> str:
    """Returns a name that is the same in both libraries for the same bits."""
    return str(dtype).removeprefix("torch.")


def dense_span(library: Library, array: Any) -> Span:
    """Returns the memory of an array that has no gaps."""
    array = library.plain(array)
    if library.resolved(array) is not array or library.dense_order(array) is None:
        raise InvalidError("the array is not contiguous in memory; use a contiguous copy of it")
    return library.span(array)
