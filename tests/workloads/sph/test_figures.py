import numpy as np
import pytest

import labkit
from labkit.experiment import Results
from labkit.workloads.sph import Sph, white_dwarf
from labkit.workloads.sph import figures as draw


def test_the_slice_and_the_profile_reach_the_stars_central_density(cpu):
    star = Sph(white_dwarf(3000, 0.51), device=cpu)
    particles, theory = draw.radial_profile(star).data
    peaks = np.max(draw.density_slice(star).data[0].z), particles.y.max(), theory.y[0]
    assert peaks == pytest.approx([1.948] * 3, rel=0.06)


def test_the_tables_show_the_talks_times_and_mark_shared_hardware():
    recorded = labkit.recorded("sph-table-cpu")
    crowded = Results(recorded.header, recorded.frame.eval("shared = devices > 2"))
    talk, ours = draw.step_tables([labkit.recorded("sph-published"), crowded]).data
    assert list(talk.x) == ["512k", "1M", "2M", "4M"]
    assert [row[-1] for row in talk.text] == ["3,382", "2,210", "1,844", "2,059"]
    assert (list(talk.y), list(ours.y)) == (["1", "2", "4", "8"], ["1", "2", "4*", "8*"])


def test_the_phases_add_up_to_the_step():
    largest = labkit.recorded("sph-gpu").select({"n": 2**22})
    total = sum(bar.y[0] for bar in draw.phases(largest, "n").data)
    assert total == pytest.approx(largest.frame["time"].iloc[0], rel=0.1)
    with pytest.raises(labkit.LabError, match="no time by phase"):
        draw.phases(labkit.recorded("sph-published"))
