"""Winners over sizes and devices, and the code that they are exported as."""

import runpy
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import labkit
from labkit.errors import LabError
from labkit.experiment import METRICS, DeviceRecord, Header, Metric, Results

AWKWARD = 'a"b\\ */ """ ??/ \n{é}1%s'


def results(device, rows, names=("n", "tile"), unit="ms"):
    frame = pd.DataFrame(rows, columns=[*names, "time"]).astype({"time": float})
    header = Header("k", names, METRICS | {"time": Metric(unit, "min")}, DeviceRecord(device))
    return Results(header, frame.assign(status=np.where(frame["time"].isna(), "wrong", "ok")))


SMALL = [(100, 8, 1.0), (100, 16, 1.1), (100, 32, 2.0)]
LARGE = [(10_000, 8, 30), (10_000, 16, 12), (10_000, 32, 10)]
OTHER = [(100, 8, 5000), (100, 16, 4000), (100, 32, 4100)]


@pytest.fixture(scope="module")
def found():
    return labkit.winners(
        [results("A", LARGE), results("B", OTHER, unit="µs"), results("A", SMALL)]
    )


def test_each_size_on_each_device_has_a_winner_and_the_compromise_a_loss(found):
    assert found.table.to_dict("list") == {
        "device": ["A", "A", "B"],
        "n": [100, 10_000, 100],
        "tile": [8, 32, 16],
        "value": [1, 10, 4],
        "loss": pytest.approx([0.1, 0.2, 0]),
    }
    assert "The compromise is tile=16. Its loss is 20.0% at worst" in str(found)


def test_one_that_failed_or_was_not_tried_somewhere_is_no_compromise():
    assert labkit.winners(results("A", [*SMALL, *LARGE, (100, 16, None)])).compromise == {
        "tile": 32
    }
    apart = labkit.winners(results("A", [SMALL[0], LARGE[2]]))
    assert apart.compromise is None
    assert "There is no compromise" in str(apart)


def test_what_follows_from_the_size_is_free_in_the_compromise():
    rows = [(n, tile, n // tile, time) for n, tile, time in SMALL + LARGE]
    given = results("A", rows, ("n", "tile", "grid"))
    header = replace(given.header, space={"grid": {"follows": True}})
    assert labkit.winners(Results(header, given.frame)).compromise == {"tile": 16}


def test_the_nearest_size_is_by_ratio(found):
    assert [found.lookup({"n": n}, "A")["tile"] for n in (1, 999, 1001, 10**9)] == [8, 8, 32, 32]
    for sizes, device in [({"n": 5}, None), ({"n": 5}, "C"), ({"m": 5}, "A"), ({"n": "x"}, "A")]:
        with pytest.raises(LabError):
            found.lookup(sizes, device)


def test_logs_name_their_devices_by_a_column_or_else_by_their_files(tmp_path):
    for name, rows in {"a100": SMALL, "h100": OTHER, "more": LARGE}.items():
        pd.DataFrame(rows, columns=["n", "tile", "time"]).to_csv(tmp_path / name, index=False)
    a100, h100, more = (tmp_path / name for name in ("a100", "h100", "more"))
    assert labkit.winners([a100, h100]).table["device"].tolist() == ["a100", "h100"]
    assert labkit.winners([a100, more]).lookup({"n": 5000}) == {"tile": 32}
    rows = [("A", *row) for row in SMALL] + [("B", *row) for row in OTHER]
    both = labkit.winners(results("", rows, ("GPU", "n", "tile")))
    assert both.lookup({"n": 100}, "B") == {"tile": 16}


def test_results_with_other_parameters_are_refused():
    with pytest.raises(LabError, match="has the parameter bx"):
        labkit.winners([results("A", SMALL), results("B", SMALL, ("n", "bx"))])


@pytest.fixture(scope="module")
def awkward():
    names, random = ("m", "n", "kind", "int", AWKWARD, "share"), np.random.default_rng(0)

    def rows():
        sizes = random.integers(1, 5000, (9, 2)).tolist()
        return [(m, n, AWKWARD, m + n, f"{m}{AWKWARD}", n / 7, 1) for m, n in sizes]

    devices = [results(device, rows(), names) for device in ("A", AWKWARD)]
    queries = [
        {"m": m, "n": n, "kind": AWKWARD} for m, n in random.integers(0, 6000, (20, 2)).tolist()
    ]
    return labkit.winners(devices, sizes=names[:3]), queries


def test_a_python_module_needs_nothing_and_keeps_text(awkward, tmp_path):
    found, queries = awkward
    found.export(tmp_path / "tuned.py")
    code = f"import tuned; print(ascii([tuned.lookup(q, {AWKWARD!r}) for q in {queries!r}]))"
    printed = subprocess.check_output([sys.executable, "-SEc", code], cwd=tmp_path, text=True)
    assert printed.strip() == ascii([found.lookup(query, AWKWARD) for query in queries])


def compiled(folder, body, compiler=("gcc", "-std=c99")):
    if not shutil.which(compiler[0]):
        pytest.skip(f"needs {compiler[0]}")
    source = f'#include <stdio.h>\n#include "2 k.h"\nint main(int count, char **given) {{ {body} }}'
    (folder / "main.c").write_text(source.replace("K_", "tuned_2_k_"))
    flags = "-Wall", "-pedantic", "-Werror", "main.c", "-o", "main"
    subprocess.run([*compiler, *flags], cwd=folder, check=True)
    return subprocess.check_output([folder / "main", AWKWARD], encoding="utf-8")


@pytest.mark.parametrize("compiler", [("gcc", "-std=c99"), ("g++", "-std=c++11")])
def test_a_c_header_chooses_as_python_does_and_keeps_text(awkward, tmp_path, compiler):
    found, queries = awkward
    found.export(tmp_path / "2 k.h")
    field = "p_a_b" + "_" * 17 + "1_s"
    body = "const K_config *c;" + "".join(
        f"c = K_lookup(given[1], {query['m']}, {query['n']}, given[1]);"
        f'printf("%lld %s %.17g|", c->p_int, c->{field}, c->p_share);'
        for query in queries
    )
    body += 'return K_compromise() || K_lookup(0, 1, 1, given[1]) || K_lookup("A", 1, 1, "");'
    wanted = ("{} {} {:.17g}|".format(*found.lookup(q, AWKWARD).values()) for q in queries)
    assert compiled(tmp_path, body, compiler) == "".join(wanted)


def test_a_header_for_one_device_and_no_sizes(tmp_path):
    labkit.winners(results("A", [(8, 2), (16, 1)], ("tile",))).export(tmp_path / "2 k.h")
    body = 'printf("%lld %lld", K_lookup(NULL)->p_tile, K_compromise()->p_tile);'
    assert compiled(tmp_path, body) == "16 16"


def test_triton_takes_the_list_of_configs(tmp_path):
    pytest.importorskip("triton", reason="needs the triton extra")
    names = "n", "BLOCK", AWKWARD, "num_warps", "num_stages", "num_ctas", "maxnreg"
    rows = [(n, 64, AWKWARD, 8, 2, 1, "None", 1) for n in (1, 2)] + [(3, 128, "b", 2, 5, 2, 96, 1)]
    labkit.winners(results("A", rows, names)).export(tmp_path / "configs.py", "triton")
    configs = runpy.run_path(tmp_path / "configs.py")["CONFIGS"]
    assert [(c.kwargs, c.num_warps, c.num_stages, c.num_ctas, c.maxnreg) for c in configs] == [
        ({"BLOCK": 64, AWKWARD: AWKWARD}, 8, 2, 1, None),
        ({"BLOCK": 128, AWKWARD: "b"}, 2, 5, 2, 96),
    ]


def test_an_export_replaces_an_export_and_nothing_else(found, tmp_path):
    found.export(tmp_path / "tuned.h")
    found.export(tmp_path / "tuned.h")
    (mine := tmp_path / "kernel.py").write_text("mine = 1\n")
    with pytest.raises(LabError, match="is not an export"):
        found.export(mine)
    assert mine.read_text() == "mine = 1\n"
