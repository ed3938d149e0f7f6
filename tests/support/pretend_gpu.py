"""A GPU for machines without one. It computes on the CPU, and keeps CUDA's rules about devices.

Its tensors are `cuda` to torch itself, so autocast, autograd and every `is_cuda` branch take the GPU's path. It refuses
mixed devices, and lists in `waits` what would have held the host up. `install` changes torch for good, so call it only
in a process of its own. It can also be an Apple GPU, whose tensors are `mps` and cannot be float64.
"""

import ctypes
import hashlib
import os
import subprocess
import sys
import warnings
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import torch

DEVICE = torch.device("cuda", 0)
_ROOT = str(Path(__file__).resolve().parents[2])

#: Entries such as "read: _local_scalar_dense at train.py:12". The other kind of wait is "copy".
waits = []
#: Matrix products and convolutions, by type. Most GPUs are very slow at those in float64, so their places are kept.
products = Counter()
float64_products = []

# The host must see the result, or learn its size.
_READS = set(
    "_local_scalar_dense equal allclose is_nonzero nonzero masked_select bincount unique_dim unique_consecutive "
    "_unique _unique2 _linalg_check_errors _linalg_svd _linalg_eigh".split()
)
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_PRODUCTS = set("mm bmm mv dot addmm addmm_ baddbmm addbmm addmv convolution convolution_backward".split())
# LossCTC.cu sends both lists of lengths and the targets' offsets to the device, by blocking copies.
_CTC_COPIES = {"_ctc_loss": 3, "_ctc_loss_backward": 3}
_kept = []


class OnGpu(torch.Tensor):
    """Has the shape, strides and type of `host`, which holds the numbers."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        if DEVICE.type == "mps" and host.dtype in (torch.float64, torch.complex128):
            raise TypeError("Cannot convert a MPS Tensor to float64 dtype as the MPS framework doesn't support float64")
        with torch.inference_mode(host.is_inference()):  # a view of a weight is no inference tensor
            tensor = torch.Tensor._make_wrapper_subclass(
                cls, host.shape, host.stride(), host.storage_offset(), dtype=host.dtype, device=DEVICE
            )
        tensor.host = host
        return tensor

    def __repr__(self):
        return f"OnGpu({self.host})"

    def tolist(self):
        return self.detach().cpu().tolist()

    def numpy(self, force=False):
        if not force:
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
        return self.detach().cpu().numpy()

    def untyped_storage(self):
        """Libraries find tied weights by their addresses."""
        return self.host.untyped_storage()

    def data_ptr(self):
        return self.host.data_ptr()

    def __format__(self, spec):
        return format(self.item(), spec) if self.ndim == 0 else repr(self)

    def __reduce_ex__(self, protocol):
        _note(waits, "read: pickle")
        return self.host.__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        copied = self.detach().clone().requires_grad_(self.requires_grad)
        return torch.nn.Parameter(copied, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copied

    @classmethod
    def __torch_dispatch__(cls, operator, types, arguments=(), keywords=None):
        return _run(operator, arguments, keywords or {})


def _run(operator, arguments, keywords):
    name = operator.overloadpacket.__name__
    if name in ("_use_cudnn_ctc_loss", "_use_miopen_ctc_loss", "is_pinned"):
        return False
    if torch.is_inference_mode_enabled():  # with no autograd, operators such as `to` and `linear` arrive whole
        result = operator.decompose(*arguments, **keywords)
        if result is not NotImplemented:
            return result
    tensors = []
    _mapped(tensors.append, (arguments, list(keywords.values())))
    _check_devices(name, arguments, keywords, tensors)
    _note_waits(name, arguments, keywords)
    if name in _PRODUCTS:
        products[str(tensors[0].dtype)] += 1
        if tensors[0].dtype == torch.float64:
            _note(float64_products, name)

    stays = torch.device(keywords.get("device") or DEVICE).type == DEVICE.type
    host_arguments, host_keywords = _mapped(_host, arguments), {key: _mapped(_host, keywords[key]) for key in keywords}
    if "device" in keywords and stays:
        host_keywords["device"] = torch.device("cpu")
    result = _compute(operator, name, host_arguments, host_keywords)
    if not stays:
        return result
    given = {id(_host(each)): each for each in tensors} if operator._schema.is_mutable else {}
    return _mapped(lambda host: _result(host, given.get(id(host))), result)


def _mapped(change, value):
    """Through lists and tuples. torch's own `tree_map` would take most of a test's time."""
    if isinstance(value, (list, tuple)):
        return type(value)([_mapped(change, each) for each in value])
    return change(value) if isinstance(value, torch.Tensor) else value


def _host(tensor):
    return getattr(tensor, "host", tensor)


def _compute(operator, name, arguments, keywords):
    if name in ("_softmax", "_log_softmax") and arguments[2]:  # only CUDA's kernels widen as they go
        return operator(arguments[0].float(), arguments[1], False)
    if name in ("_softmax_backward_data", "_log_softmax_backward_data"):
        return operator(*arguments[:3], arguments[0].dtype).to(arguments[3])
    if name == "_to_copy":
        keywords.pop("non_blocking", None)
    return operator(*arguments, **keywords)


def _result(host, changed):
    """A new tensor, or the one that the operator `changed` in place, perhaps in shape too."""
    if changed is None:
        return OnGpu(host)
    if isinstance(changed, OnGpu) and (changed.shape, changed.stride()) != (host.shape, host.stride()):
        with torch._C._DisableTorchDispatch():
            changed.data = OnGpu(host)
    return changed


def _check_devices(name, arguments, keywords, tensors):
    if name == "copy_":
        return
    if keywords.get("generator") is not None:
        raise RuntimeError(f"Expected a 'cuda' device type for generator but found 'cpu', in {name}")
    if name in _INDEXING:
        tensors = [arguments[0], *arguments[2:3]]
    elif name in _CTC_COPIES:
        tensors = arguments[:2]
    strays = [each for each in tensors if not isinstance(each, OnGpu) and each.ndim > 0]
    writes_to_host = name.endswith("_") and isinstance(arguments[0], torch.Tensor) and arguments[0].is_cpu
    if strays or writes_to_host:
        raise RuntimeError(f"Expected all tensors to be on the same device, but found cuda:0 and cpu, in {name}")


def _note_waits(name, arguments, keywords):
    if name in _READS or (name == "repeat_interleave" and keywords.get("output_size") is None):
        _note(waits, f"read: {name}")
    elif name == "_to_copy" and torch.device(keywords.get("device") or DEVICE).type == "cpu":
        _note(waits, "read: cpu")  # even if it does not block, since the values are no use before a wait
    elif name == "copy_":
        target, source, non_blocking = (*arguments, False)[:3]
        if target.is_cpu:
            _note(waits, "read: copy_")
        elif source.is_cpu and not non_blocking:
            _note(waits, "copy: to")
    elif name in _INDEXING:
        indices = [index for index in arguments[1] if index is not None]
        # torch turns `tensor[mask] = number` into masked_fill_.
        fills = name != "index" and len(indices) == 1 and arguments[2].is_cpu and arguments[2].numel() == 1
        for index in indices:
            if index.is_cpu:
                _note(waits, f"copy: {name}")
            elif index.dtype == torch.bool and not fills:
                _note(waits, f"read: {name} by mask")
    elif name in _CTC_COPIES:
        for lengths in arguments[2:4] if name == "_ctc_loss" else arguments[3:5]:
            if isinstance(lengths, OnGpu):
                _note(waits, f"read: {name}")
        for _ in range(_CTC_COPIES[name]):
            _note(waits, f"copy: {name}")


def _note(entries, what):
    """With the project's innermost line that led to it."""
    frame = sys._getframe()
    while frame.f_back and not _is_ours(frame.f_code.co_filename):
        frame = frame.f_back
    entries.append(f"{what} at {Path(frame.f_code.co_filename).name}:{frame.f_lineno}")


def _is_ours(file):
    return file.startswith(_ROOT) and "site-packages" not in file and file != __file__


def build_driver(folder):
    """Compile pretend_gpu.cpp, unless `folder` has it already for this torch."""
    source, home = Path(__file__).with_suffix(".cpp"), Path(torch.__file__).parent
    version = hashlib.sha256(source.read_bytes() + f"{home} {torch.__version__}".encode()).hexdigest()[:16]
    library = Path(folder, f"driver-{version}.so")
    if not library.exists():
        library.parent.mkdir(exist_ok=True)
        partial = library.with_suffix(f".{os.getpid()}")  # another test process may be building it too
        linking = [f"-L{home / 'lib'}", "-lc10", "-ltorch_cpu", f"-Wl,-rpath,{home / 'lib'}"]
        flags = ["-std=c++20", "-shared", "-fPIC", f"-I{home / 'include'}"]
        subprocess.run(["c++", *flags, source, *linking, "-o", partial], check=True)
        partial.replace(library)
    return library


def install(driver, kind="cuda"):
    """From now on, this process has one GPU. `driver` comes from `build_driver`."""
    global DEVICE
    DEVICE = torch.device(kind, 0)
    if kind == "cuda":
        ctypes.CDLL(str(driver)).install()
        _answer_for_the_driver()
    else:
        ctypes.CDLL(str(driver)).install_mps()
        _answer_for_metal()
    _allocate_on_the_host()
    _move_modules_in_place()
    torch._C._set_only_lift_cpu_tensors(True)  # or torch.tensor(device=...) would hide its copy from Python
    torch.autograd.set_multithreading_enabled(False)
    torch.backends.cudnn.enabled = False
    for kernel in ("cudnn", "flash", "mem_efficient"):  # attention is then made of plain operators
        getattr(torch.backends.cuda, f"enable_{kernel}_sdp")(False)
    torch.utils._foreach_utils._foreach_supported_types.append(OnGpu)
    sys.modules["torch.optim.optimizer"]._foreach_supported_types.append(OnGpu)


def _allocate_on_the_host():
    """Every factory, and every copy to the device, begins with one of these two."""

    def empty(size, dtype=None, memory_format=None, **_):
        return OnGpu(torch.empty(size, dtype=dtype, memory_format=memory_format, device="cpu"))

    def empty_strided(size, stride, dtype=None, **_):
        return OnGpu(torch.empty_strided(size, stride, dtype=dtype, device="cpu"))

    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings(action="ignore"):  # that kernels are replaced
        library.impl("empty.memory_format", empty, DEVICE.type.upper())
        library.impl("empty_strided", empty_strided, DEVICE.type.upper())
    _kept.append(library)


def _move_modules_in_place():
    """`Module.to` keeps each parameter's identity by setting its `data`, which cannot change its class."""
    apply, future = torch.nn.Module._apply, torch.__future__

    def swapping(*arguments, **keywords):
        before = future.get_swap_module_params_on_conversion()
        future.set_swap_module_params_on_conversion(True)
        try:
            return apply(*arguments, **keywords)
        finally:
            future.set_swap_module_params_on_conversion(before)

    torch.nn.Module._apply = swapping


def _plain_attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, **keywords):
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.zeros_like(attn_mask, dtype=query.dtype).masked_fill(~attn_mask, -torch.inf)
    return torch._scaled_dot_product_attention_math(query, key, value, attn_mask, dropout_p, is_causal, **keywords)[0]


def _answer_for_metal():
    torch.nn.functional.scaled_dot_product_attention = _plain_attention  # this build has none to choose from for MPS
    torch.backends.mps.is_available = lambda: True
    torch.Event = lambda *_, **__: SimpleNamespace(record=lambda: None, synchronize=lambda: None)
    answers = {
        **dict.fromkeys(["empty_cache", "synchronize", "manual_seed"]),
        "driver_allocated_memory": 2**20,
        "recommended_max_memory": 2**34,
    }
    for name, answer in answers.items():
        setattr(torch.mps, name, lambda *_, answer=answer: answer)


def _answer_for_the_driver():
    """The device draws its random numbers from the CPU's generator."""
    card = SimpleNamespace(name="Pretend GPU", total_memory=2**34, major=9, minor=0, multi_processor_count=1)
    answers = {
        **dict.fromkeys(["is_available", "is_initialized", "is_bf16_supported"], True),
        **dict.fromkeys(["_lazy_init", "set_device", "empty_cache", "reset_peak_memory_stats", "synchronize"]),
        **dict.fromkeys(["manual_seed", "manual_seed_all", "set_rng_state"]),
        **dict.fromkeys(["max_memory_reserved", "max_memory_allocated", "memory_reserved", "memory_allocated"], 2**20),
        **dict.fromkeys(["current_device", "_exchange_device", "_maybe_exchange_device"], 0),
        "device_count": 1,
        "is_current_stream_capturing": False,
        "get_device_properties": card,
        "get_rng_state": torch.zeros(1, dtype=torch.uint8),
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    torch.Tensor.pin_memory = lambda tensor: tensor
