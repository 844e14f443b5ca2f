import numpy as np
import pytest

from labkit.devices import find_device, open_device
from labkit.errors import LabError
from labkit.meters.energy import EnergyMeter


def test_a_cpu_has_no_energy_meter(cpu):
    with pytest.raises(LabError, match="only NVIDIA"):
        EnergyMeter(cpu)


@pytest.mark.gpu
def test_the_energy_counter_agrees_with_the_boards_power_sensor():
    import pynvml

    device = open_device(find_device(None, ["cuda"]))
    source, target = (device.zeros(2**26, np.float32) for _ in range(2))
    meter, sensed = EnergyMeter(device), []
    board = pynvml.nvmlDeviceGetHandleByPciBusId(f"{device.info.pci}.0")

    def copy():
        device.copy(target, source)

    run_ms = min(device.time_ms(copy, 5))
    # The sensor averages over the last second, so the load must have lasted that long.
    for _ in range(3):
        energy = meter.read(copy, run_ms)
        sensed.append(pynvml.nvmlDeviceGetPowerUsage(board) / 1e3)
    print(f"counter {energy.watts:.0f} W, sensor {sensed[-1]:.0f} W")
    assert energy.watts == pytest.approx(sensed[-1], rel=0.25)
    assert energy.joules == pytest.approx(energy.watts * run_ms / 1e3)
