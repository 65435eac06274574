"""A second device on the CPU, as strict as CUDA about where tensors are.

Its tensors are real ones of torch's PrivateUse1 backend, each of which stands for a CPU tensor.
torch cannot forget a backend, so this is for a process of its own.
"""

from contextlib import contextmanager

import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

NAME = "simulated"
aten = torch.ops.aten
CROSSINGS = {aten.copy_, aten._has_compatible_shallow_copy_type}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
NEEDS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
LAYOUT_ONLY = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)


class DeviceModule(backend_registration._DummyBackendModule):
    """What `torch.cuda` is to CUDA."""

    free_bytes = 2**32

    def get_device_name(self):
        return NAME

    def mem_get_info(self, device):
        return self.free_bytes, self.free_bytes

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)


def is_there(value):
    return isinstance(value, torch.Tensor) and value.device.type == NAME


def to_host(value):
    if isinstance(value, torch.device):
        return torch.device("cpu") if value.type == NAME else value
    if not is_there(value):
        return value
    layout = value.storage_offset(), value.shape, value.stride()
    return torch.empty(0, dtype=value.dtype).set_(value.untyped_storage().host, *layout)


def to_device(tensor):
    host = tensor.untyped_storage()
    result = torch._C._acc.create_empty_tensor((0,), tensor.dtype)
    memory = torch._C._construct_storage_from_data_pointer(
        host.data_ptr(), result.device, host.nbytes()
    )
    memory.host = host
    layout = tensor.storage_offset(), tensor.shape, tensor.stride()
    return aten.set_.source_Storage_storage_offset.redispatch(LAYOUT_ONLY, result, memory, *layout)


def waits(operation, args, kwargs):
    """Whether the host needs values from the device: for a number, a shape or a copy."""
    if operation.overloadpacket is aten.index:
        return any(is_there(index) and index.dtype == torch.bool for index in args[1])
    if operation.overloadpacket is aten.copy_:
        return not is_there(args[0])
    if kwargs.get("device") == torch.device("cpu"):
        return operation.overloadpacket is aten._to_copy
    return bool(NEEDS_VALUES & set(operation.tags)) and "output_size" not in kwargs


@contextmanager
def never_waiting():
    Kernels.may_wait = False
    try:
        yield
    finally:
        Kernels.may_wait = True


class Kernels(TorchDispatchMode):
    """Runs each operation on the CPU, once it has checked that CUDA would accept it."""

    may_wait = True

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        given = tree_leaves((args, kwargs))
        wanted = [value.type for value in given if isinstance(value, torch.device)]
        if NAME not in wanted and not any(map(is_there, given)):
            return operation(*args, **kwargs)
        self.check(operation, args, given)
        if not self.may_wait and waits(operation, args, kwargs):
            raise RuntimeError(f"{operation} would make the host wait for the device")
        hosts = {id(value): to_host(value) for value in given}
        args, kwargs = tree_map(lambda value: hosts.get(id(value), value), (args, kwargs))
        written = operation._schema.is_mutable
        originals = {id(hosts[id(value)]): value for value in given} if written else {}

        def hand_back(result):
            if id(result) in originals:
                return originals[id(result)]
            stays = isinstance(result, torch.Tensor) and wanted != ["cpu"]
            return to_device(result) if stays else result

        return tree_map(hand_back, operation(*args, **kwargs))

    def check(self, operation, args, given):
        if operation.overloadpacket in INDEXING and is_there(args[0]):
            given = tree_leaves(args[2:])  # indices may come from the host
        tensors = [value for value in given if isinstance(value, torch.Tensor)]
        strays = [tensor for tensor in tensors if not is_there(tensor) and tensor.ndim]
        if operation._schema.is_mutable and torch.is_tensor(args[0]) and not is_there(args[0]):
            strays.append(args[0])
        mixed = strays and (any(map(is_there, tensors)) or operation.overloadpacket in INDEXING)
        if mixed and operation.overloadpacket not in CROSSINGS:
            raise RuntimeError(f"{operation} found tensors on two devices, {NAME} and cpu")
        if any(isinstance(value, torch.Generator) for value in given):
            raise RuntimeError(f"{operation} got a generator of the cpu, not of {NAME}")


def install():
    """Returns the device's module. From here on it is torch's accelerator."""
    module = DeviceModule()
    backend_registration._setup_privateuseone_for_python_backend(NAME, module)
    torch._C._set_only_lift_cpu_tensors(True)  # or torch.tensor(device=...) passes `Kernels` by
    torch.autograd.set_multithreading_enabled(False)
    # These reach for a backend's allocator or streams, which one in Python cannot have.
    copy, reduce = torch.Tensor.__deepcopy__, torch.Tensor.__reduce_ex__
    torch.Tensor.__deepcopy__ = lambda t, memo: t.clone() if is_there(t) else copy(t, memo)
    torch.Tensor.__reduce_ex__ = lambda t, version: reduce(t.cpu() if is_there(t) else t, version)
    torch.optim.Optimizer._accelerator_graph_capture_health_check = lambda optimizer: None
    Kernels().__enter__()
    return module
