import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def mpiexec():
    """Runs Python with these arguments on some ranks."""
    pytest.importorskip("mpi4py")
    search = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def run(ranks, *arguments):
        command = [shutil.which("mpiexec", path=search), "-n", ranks, sys.executable, *arguments]
        return subprocess.run([*map(str, command)], capture_output=True, text=True, timeout=550)

    return run


@pytest.fixture
def hpl_dat(tmp_path):
    """Writes an HPL.dat. The defaults ask for the same 864 tests as netlib's sample."""

    def write(ns="29 30 34 35", nbs="1 2 3 4", ps="2 1 4", qs="2 4 1", threshold=16.0, **lines):
        def counted(values, name):
            return [f"{len(values.split())}  how many {name}", f"{values}  {name}"]

        methods = {"PFACTs": "0 1 2", "NBMINs": "2 4", "NDIVs": "2", "RFACTs": "0 1 2"}
        methods = {name: lines.get(name, each) for name, each in methods.items()}
        text = ["A benchmark", "for the tests", f"{tmp_path / 'HPL.out'}  file"]
        text += [f"{lines.get('device', 6)}  device out", *counted(ns, "Ns"), *counted(nbs, "NBs")]
        text += ["0  PMAP", *counted(ps, "Ps"), f"{qs}  Qs", f"{threshold}  threshold"]
        for name, values in (methods | {"BCASTs": "0", "DEPTHs": "0"}).items():
            text += counted(values, name)
        text += ["2  SWAP", "64  swapping threshold", "0  L1", "0  U", "1  EQUIL", "8  ALIGN"]
        path = tmp_path / "HPL.dat"
        path.write_text("\n".join(text) + "\n")
        return path

    return write
