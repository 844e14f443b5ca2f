import pytest

import labkit
from labkit.errors import LabError

CLEAN = "Kernel,bx,by,smefficiency\n1,32,1,97.4\n1,1024,2,60.25\n2,64,4,8\n"
EXPECTED = [[1, 32, 1, 97.4], [1, 1024, 2, 60.25], [2, 64, 4, 8]]


AS_SAVED = {
    "clean": CLEAN,
    "from Excel": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "stray spaces": CLEAN.replace(",", " , "),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": CLEAN.replace(",", "   "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "percent signs": CLEAN.replace("97.4", "97.4%").replace("60.25", "60.25 %"),
    "thousands": CLEAN.replace("1024", '"1,024"'),
    "a title": "Results of Monday\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n"),
    "capitals": CLEAN.replace("bx,by,smefficiency", "BX,BY,SM Efficiency (%)"),
    "joined logs": CLEAN.replace("2,64", CLEAN.split()[0] + "\n2,64"),
    "an index": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.split())),
    "a row of units": CLEAN.replace("\n", "\n-,-,,[%]\n", 1),
    "a unit given twice": CLEAN.replace("smefficiency\n", "smefficiency_pct\n,,,%\n"),
    "Markdown": "|"
    + CLEAN.replace("\n", "\n---,---,---,--:\n", 1).replace(",", "|").replace("\n", "|\n|"),
    "full-width brackets": CLEAN.replace("smefficiency", "smefficiency （%）"),
    "full-width digits": CLEAN.replace("97.4", "９７．４"),
    "trailing commas": CLEAN.replace("\n", ",\n"),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_log_reads_the_same_however_it_was_saved(load, form):
    results = load(AS_SAVED[form])
    assert results.header.parameters == ("Kernel", "bx", "by")
    assert results.frame[["Kernel", "bx", "by", "sm_efficiency"]].to_numpy().tolist() == EXPECTED
    assert results.frame["threads_per_block"].tolist() == [32, 2048, 256]


def test_gzipped(load):
    assert load(CLEAN, "log.csv.gz").frame["sm_efficiency"].tolist() == [97.4, 60.25, 8]


def test_words_in_place_of_a_figure_are_failures(load):
    results = load("bx,time\n1,2.5\n2,error\n3,Timed out\n4,\n5,-1\n6,1e20\n7,compile failed\n8,3")
    assert results.frame["status"].tolist() == [
        *("ok", "crashed", "timeout", "crashed", "crashed", "crashed", "compile_error", "ok")
    ]
    assert labkit.tune(results, direction="max").best == {"bx": 8}


def test_repeated_rows_count_once_at_their_median(load):
    tuned = labkit.tune(load("bx,time\n1,5\n2,1\n1,4\n2,9\n1,3\n2,8\n"))
    assert (tuned.best, tuned.value, tuned.evaluations) == ({"bx": 1}, 4, 2)


def test_units_in_cells_are_brought_to_one(load):
    results = load("bx,time\n1,2 ms\n2,500 us\n3,1.5s\n")
    assert results.frame["time"].tolist() == [2, 0.5, 1500]
    assert results.header.metrics["time"].unit == "ms"


@pytest.mark.parametrize("label", ["time", "time (us)", "Runtime [µs]", "time_us", "usec"])
def test_a_row_of_units_may_repeat_the_headers(load, label):
    results = load(f"bx,by,{label}\n,,us\n1,1,2\n2,1,3\n")
    assert {name: each.unit for name, each in results.header.metrics.items()} == {"time": "µs"}


@pytest.mark.parametrize("unit", ["(ms)", "（ms）"])
def test_in_our_export_all_that_follows_the_status_is_a_metric(load, unit):
    results = load(f"bx,status,time {unit},repeats\n1,ok,2.5,7\n2,ok,3.5,7\n")
    assert (results.header.parameters, results.metrics) == (("bx",), ["time", "repeats"])


def test_a_metric_with_an_unknown_name_can_be_named(load):
    results = load("bx,misses,time\n1,70,2\n2,50,3\n", metrics="misses")
    assert results.header.parameters == ("bx",)
    with pytest.raises(LabError, match="more misses better, or less"):
        labkit.tune(results, objective="misses")
    assert labkit.tune(results, objective="misses", direction="min").best == {"bx": 2}


def test_a_line_that_was_cut_off_is_dropped(load):
    with pytest.warns(UserWarning, match="cut off"):
        assert len(load(CLEAN + "2,12")) == 3


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "it is empty"),
        ("bx,time\n", "header and no rows"),
        ("1,2\n3,4\n", "no header"),
        ("bx,bx,time\n1,2,3\n", "two columns are called bx"),
        ("bx,time (us)\n-,ms\n1,2\n", "has another unit, ms, in the row below"),
        ("bx,by\n1,2\n", "no column holds measurements"),
        ("bx;time\n1;1,234\n", "time has 1,234, where .*--decimal"),
        ("bx;time\n1.024;1.5\n", "bx is 1.024, and should be a whole number"),
        ("k,bx,time\n1,1,2\n#REF!,2,3\n", "line 3 begins with #REF!"),
        ("bx,time\n1,2\n2,3\n4,1,5\n", "line 4 has 3 columns, not 2"),
        ("bx,time\n1,2\n".encode("utf-16"), "UTF-8"),
        (b"PK\x03\x04\x00\x00", "UTF-8"),
    ],
)
def test_a_bad_log_names_the_cause(load, text, words):
    with pytest.raises(LabError, match=words):
        load(text)


def test_a_status_is_read_whatever_its_case_width_or_full_stop(load):
    results = load("bx,time,status\n1,2,OK.\n2,3,ｏｋ\n3,4,not ok\n")
    assert results.frame["status"].tolist() == ["ok", "ok", "crashed"]


@pytest.mark.parametrize(
    "rows",
    [
        "8,4\n16,7\n32,9\nTotal,20",
        "TOTAL:,99\n8,4\n16,7\n32,9",
        "8,4\n16,7\n32,9\n,20",
        "8,4\n16,7\n32,9\nGesamt,20\nMean,6.7\nMax,9",
        "a,4\nb,7\n32,9\nSum,20\nAverage,6.67\nStd dev,2.52",
        "sum,4\nmean,7\n32,9\nGrand total,20",
    ],
)
def test_a_row_that_sums_up_the_others_is_no_trial(load, rows):
    with pytest.warns(UserWarning, match="left out"):
        results = load(f"tile,gflops\n{rows}\n")
    assert results.frame["gflops"].tolist() == [4, 7, 9]
    assert labkit.tune(results).best == {"tile": 32}


@pytest.mark.parametrize(
    "rows",
    ["copy,1\nscan,2\nsum,7\nmean,9", "1,9\n2,5\n4,3\nmax,2", "total,1\npart,2\ntotal,3\npart,9"],
)
def test_a_run_may_be_named_like_a_summary(load, rows):
    assert len(load(f"kind,time\n{rows}\n")) == 4


@pytest.mark.parametrize("form", ['"[{}, {}, {}]"', "[{} {} {}]", "{};{};{}", '"{},{},{}"'])
@pytest.mark.parametrize("time", [True, False])
def test_a_column_of_repeated_times_gives_the_spread(load, form, time):
    rows = [
        ("bx", "times", "time"),
        (1, form.format(1.5, 2.0, 2.5), 2),
        (2, form.format(4.0, 4.0, 4.0), 4),
    ]
    results = load("\n".join(",".join(map(str, row[: 2 + time])) for row in rows))
    assert results.header.parameters == ("bx",)
    assert results.frame[["time", "time_spread"]].to_numpy().tolist() == [[2, 25], [4, 0]]
