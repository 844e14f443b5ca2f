"""A device's measured roofs: copy bandwidth, and the FMA peak in each precision."""

import hashlib
import json
import time
from dataclasses import asdict, dataclass

import numpy as np

from labkit import folders
from labkit.devices.device import Device, Launch
from labkit.devices.info import DeviceInfo
from labkit.devices.load import load_during
from labkit.devices.source import kernel_source
from labkit.errors import LabError
from labkit.files.writing import written_whole

_FMAS_PER_ROUND = 64
_LAUNCH_MS = 10
_LOOK_S = 0.2


class Busy(LabError):
    """The device is under another load, so its ceilings cannot be measured."""


@dataclass(frozen=True)
class Ceilings:
    bandwidth_gbs: float  # bytes read plus bytes written
    single_gflops: float
    double_gflops: float | None


def ceilings(device: Device, *, refresh: bool = False) -> Ceilings:
    """Measured once for each device and driver, and kept in the cache folder.

    Raises Busy rather than give figures that another load has lowered.
    """
    path = folders.cache("ceilings") / f"idle-{_fingerprint(device.info)}.json"
    if path.exists() and not refresh:
        return Ceilings(**json.loads(path.read_text()))
    measured: list[Ceilings] = []
    # A look before measuring spares a busy machine the seconds that it takes.
    pause_s = _LOOK_S if device.info.kind == "cpu" else 0
    load = load_during(device, lambda: time.sleep(pause_s))
    if load := load or load_during(device, lambda: measured.append(measure_ceilings(device))):
        raise Busy(f"{load}. They are measured when the device is next idle.")
    with written_whole(path) as draft:
        draft.write_text(json.dumps(asdict(measured[0])))
    return measured[0]


def _fingerprint(info: DeviceInfo) -> str:
    facts = (info.name, info.driver, info.limits.multiprocessors, kernel_source("ceilings.cl"))
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def measure_ceilings(device: Device) -> Ceilings:
    single = _fma_peak(device, np.float32)
    double = _fma_peak(device, np.float64) if device.info.limits.double_precision else None
    return Ceilings(_bandwidth(device), single, double)


def _best_ms(device: Device, launch: Launch) -> float:
    return min(device.time_ms(launch, 6))


def _bandwidth(device: Device) -> float:
    limits = device.info.limits
    # Well past the cache, yet small enough for a hosted notebook's memory.
    nbytes = min(2**30 if device.info.kind == "gpu" else 2**26, limits.memory_bytes // 8)
    groups = nbytes // 16 // 256
    source, target = (device.empty(groups * 256 * 4, np.float32) for _ in range(2))
    device.fill(source, 0x3F)
    copy = device.build("ceilings.cl", {"REAL": "float", "VECTOR": "float"})["copy"]
    return 2 * source.nbytes / _best_ms(device, copy.bind(groups, 256, target, source)) / 1e6


def _fma_peak(device: Device, real: type[np.floating]) -> float:
    gpu = device.info.kind == "gpu"
    name = "float" if real is np.float32 else "double"
    lanes = 1 if gpu else 64 // np.dtype(real).itemsize
    groups, threads = device.info.limits.multiprocessors * 16, 256 if gpu else 1
    program = device.build(
        "ceilings.cl", {"REAL": name, "VECTOR": name if gpu else f"{name}{lanes}"}
    )
    out = device.empty(groups * threads * lanes, real)

    def time_ms(rounds: int) -> float:
        arguments = out, real(0.999), real(0.1), np.int32(rounds)
        return _best_ms(device, program["fma_chains"].bind(groups, threads, *arguments))

    rounds = 64
    while (taken := time_ms(rounds)) < _LAUNCH_MS:
        rounds *= 4
    return 2 * _FMAS_PER_ROUND * rounds * out.size / taken / 1e6
