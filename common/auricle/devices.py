"""What `auto` means for the device, the precision, threads and loader workers, and a device's memory."""

import os
import random
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import platformdirs
import torch

from auricle import systems
from auricle.errors import InputError
from auricle.files.atomic import read_json, write_json
from auricle.processes import MOST_SPAWNED
from auricle.seeds import also_seed_mps
from auricle.systems import keep_freed_memory, peak_resident_bytes, usable_cores

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_OUT_OF_MEMORY = (
    "(can't allocate|not enough) memory|bad_alloc|(CUDA error:|MPS backend) out of memory|STATUS_ALLOC_FAILED"
)
_GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "SLURM_STEP_GPUS", "SLURM_JOB_GPUS", "NVIDIA_VISIBLE_DEVICES")
# NVIDIA's images say "all" on any machine, so that is no sign of a GPU.
_NO_GPU = ("", "-1", "all", "none", "void", "NoDevFiles")


def choose_device(name: str, local_rank: int | None = None) -> torch.device:
    """The device to compute on, made ready for use."""
    if not re.fullmatch(r"auto|cpu|mps(:0)?|cuda(:\d+)?", name):
        raise InputError(f"device must be auto, cpu, cuda, cuda:N or mps, not '{name}'.")
    # Importing SpeechBrain lets a GPU round fp32 products to TF32.
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    if name == "auto" and not torch.cuda.is_available():
        _refuse_to_waste_gpus()
        name = "mps" if local_rank is None and has_mps_passed() else "cpu"
    if name.startswith("mps"):
        return _apple_gpu(local_rank)
    if name == "cpu":
        keep_freed_memory()
        return torch.device("cpu")
    if ":" in name and local_rank is not None:
        raise InputError("Under torchrun each rank takes its own GPU. Use --device=cuda and CUDA_VISIBLE_DEVICES.")
    index = int(name.partition(":")[2] or local_rank or 0)
    if index >= torch.cuda.device_count():
        raise InputError(
            f"GPU {index} was asked for, and torch sees {torch.cuda.device_count()}. "
            "Use --device=cpu, or start no more ranks per node than it has GPUs."
        )
    if not torch.cuda.is_available():
        raise InputError(f"CUDA does not start: {_why_no_cuda()} Or use --device=cpu.")
    torch.cuda.set_device(index)
    # cuDNN's attention builds a plan for each new shape, and audio has a new one in nearly every batch.
    torch.backends.cuda.enable_cudnn_sdp(False)
    return torch.device("cuda", index)


def _apple_gpu(local_rank: int | None) -> torch.device:
    if not torch.backends.mps.is_available():
        raise InputError("device=mps needs a Mac with an Apple GPU, and torch sees none. Use --device=cpu.")
    if local_rank is not None:
        raise InputError("An Apple GPU serves one process. Start without torchrun, or use --device=cpu.")
    also_seed_mps()
    return torch.device("mps", 0)


def has_mps_passed() -> bool:
    """Whether the doctor found an Apple GPU's results right, with this torch and this macOS: both bring new kernels."""
    return torch.backends.mps.is_available() and read_json(_mps_record()) == _mps_versions()


def record_mps_check(has_passed: bool) -> None:
    write_json(_mps_record(), _mps_versions() if has_passed else {})


def _mps_record() -> Path:
    return platformdirs.user_state_path("auricle") / "mps.json"


def _mps_versions() -> dict[str, str]:
    return {"torch": str(torch.__version__), "system": systems.describe_system()}


def _refuse_to_waste_gpus() -> None:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return  # they were hidden on purpose
    signs = [name for name in _GPU_VARIABLES if os.environ.get(name, "") not in _NO_GPU]
    if os.environ.get("SLURM_GPUS_ON_NODE", "0") not in ("", "0"):
        signs.append("SLURM_GPUS_ON_NODE")
    if signs:
        raise InputError(
            f"This job was given GPUs ({signs[0]}={os.environ[signs[0]]}), and torch sees none: {_why_no_cuda()} "
            "To go on without them, add --device=cpu."
        )


def _why_no_cuda() -> str:
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA. Install a CUDA build."
    if not systems.has_nvidia_driver():
        return "no NVIDIA driver is in sight. A container needs --gpus or --nv, and a login node has no GPU."
    return f"the driver may be older than this torch's CUDA {torch.version.cuda}. Compare with nvidia-smi."


@contextmanager
def restoring_global_settings() -> Iterator[None]:
    """For work inside someone's own process, such as a notebook's."""
    threads = torch.get_num_threads()
    tf32 = (torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32)
    cudnn_attends = torch.backends.cuda.cudnn_sdp_enabled()
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    gpu = torch.cuda.current_device() if torch.cuda.is_initialized() else None
    try:
        with torch.random.fork_rng(devices=[] if gpu is None else range(torch.cuda.device_count())):
            yield
    finally:
        torch.set_num_threads(threads)
        torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32 = tf32
        torch.backends.cuda.enable_cudnn_sdp(cudnn_attends)
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        if torch.cuda.is_initialized():
            torch.cuda.set_device(gpu or 0)
        keep_freed_memory(False)


def forget_peak_memory(device: torch.device) -> None:
    """In a notebook, the peak may be that of an earlier run."""
    if device.type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)
    if device.type == "mps":
        torch.mps.empty_cache()
    systems.forget_peak_resident()


def peak_memory(device: torch.device) -> int:
    """In bytes, since the process began or last forgot it."""
    if device.type == "mps":
        return torch.mps.driver_allocated_memory()  # its allocator keeps what it has once needed
    return torch.cuda.max_memory_reserved(device) if device.type == "cuda" else peak_resident_bytes()


def memory_of(device: torch.device, ranks_on_node: int) -> int:
    """The bytes that one rank can have."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    if device.type == "mps":
        return torch.mps.recommended_max_memory()
    return systems.memory_bytes() // ranks_on_node


def wait_for(device: torch.device) -> None:
    """Until it has done all that it was given."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    if device.type == "mps":
        torch.mps.synchronize()


def has_fast_bf16(device: torch.device) -> bool:
    """Without the instructions for it, bf16 is emulated, and slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def choose_precision(name: str, device: torch.device) -> str:
    """bf16 where the hardware computes it natively. fp16 can overflow, so it is only used on request."""
    if name in ("bf16", "fp16") and device.type == "mps":
        raise InputError(f"precision={name} is not checked on an Apple GPU. Use fp32 or auto.")
    if name == "fp16" and device.type != "cuda":
        raise InputError("precision=fp16 needs a CUDA device. On a CPU use bf16, fp32 or auto.")
    if name != "auto":
        return name
    return "bf16" if has_fast_bf16(device) else "fp32"


def autocast(precision: str, device: torch.device) -> torch.autocast:
    enabled = precision != "fp32"
    return torch.autocast(device.type, DTYPES[precision] if enabled else None, enabled)


def choose_workers(asked: int | str, device: torch.device, ranks_on_node: int) -> int:
    """On a small CPU the loader would only take cores from the model."""
    if asked != "auto":
        return int(asked)
    cores = usable_cores() // ranks_on_node
    if device.type == "cpu":
        return min(2, cores // 8) if systems.CAN_FORK else 0  # a spawned one would copy the model
    return min(8 if systems.CAN_FORK else MOST_SPAWNED, max(1, cores - 1))


def set_threads(asked: int | str, ranks_on_node: int) -> None:
    """`auto` leaves a single process to torch. torchrun would give each rank one thread, whatever is idle."""
    if asked != "auto":
        torch.set_num_threads(int(asked))
    elif ranks_on_node > 1:
        torch.set_num_threads(max(1, usable_cores() // ranks_on_node))


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        isinstance(error, RuntimeError) and re.search(_OUT_OF_MEMORY, str(error)) is not None
    )
