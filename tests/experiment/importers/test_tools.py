"""The layouts are the tools' own, and the figures are made up."""

import json

import pytest

import labkit
from labkit.errors import LabError


def rows(results, *columns):
    return results.frame[list(columns)].to_numpy().tolist()


def quoted(*lines):
    return "".join(",".join(f'"{cell}"' for cell in line) + "\n" for line in lines)


OPTUNA_ROWS = """\
0,0,3.5,2025-01-01 10:00:00.1,0 days 00:00:01,0.25,16.0,a,COMPLETE
1,1,0.01,2025-01-01 10:00:01.1,0 days 00:00:01,0.5,32.0,a,PRUNED
2,2,,2025-01-01 10:00:02.1,0 days 00:00:01,0.75,,a,FAIL
3,3,2.5,2025-01-01 10:00:03.1,0 days 00:00:02,0.125,64.0,b,COMPLETE
4,4,,2025-01-01 10:00:05.1,,,,,RUNNING
"""


@pytest.mark.parametrize(
    "header",
    [
        ",number,value,datetime_start,duration,params_wait_time,params_tile,user_attrs_host,state",
        ",number,value,datetime_start,duration,params,params,user_attrs,state\n"
        ",,,,,wait_time,tile,host,",
    ],
)
def test_optunas_pruned_and_unfinished_trials_never_win(load, header):
    results = load(f"{header}\n{OPTUNA_ROWS}")
    assert results.frame["status"].tolist() == ["ok", "invalid", "crashed", "ok"]
    assert results.metrics == ["value"]
    assert labkit.tune(results, direction="min").best == {"wait_time": 0.125, "tile": 64}
    with pytest.raises(LabError, match="direction"):
        labkit.tune(results)


def test_optunas_named_objectives_keep_their_names(load):
    results = load("number,values_time,values_1,params_x,state\n0,2.0,0.5,8,TrialState.COMPLETE\n")
    assert rows(results, "x", "time", "values_1") == [[8, 2, 0.5]]


def test_a_message_that_mentions_a_tools_columns_is_only_a_message(load):
    assert len(load("kind,time,message\na,1,\nb,error,no value for params_t\n")) == 2


LAUNCH = ["ID", "Process ID", "Kernel Name", "Block Size", "Grid Size"]
FIRST = [0, 7, "k(float *, int)", "(32, 4, 1)", "(100, 1, 1)"]
SECOND = [0, 8, "k(float *, int)", "(64, 4, 1)", "(50, 1, 1)"]
DETAILS = ["Metric Name", "Metric Unit", "Metric Value", "Rule Description"]
RAW = ["gpu__time_duration.sum", "dram__bytes.sum.per_second", "device__attribute_max_warps"]
NOISE = "==PROF== Connected to process 7\n" + "step, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10\n" * 300
NCU = {
    "details": NOISE
    + quoted(
        LAUNCH + DETAILS,
        [*FIRST, "Duration", "usecond", "1,250.50"],
        [*FIRST, "Memory Throughput", "%", "40.5"],
        [*FIRST, "Memory Throughput", "Mbyte/second", "900"],
        [*FIRST, "", "", "", "Look at the memory, first."],
        [*FIRST, "Block Size", "", "128"],
        [*SECOND, "Duration", "ms", "2"],
        [*SECOND, "Memory Throughput", "%", "n/a"],
        [*SECOND, "Memory Throughput", "Gbyte/s", "1.5"],
    ),
    "details with decimal commas": quoted(
        LAUNCH + DETAILS[:3],
        [*FIRST, "Duration", "us", "1.250,50"],
        [*FIRST, "Memory Throughput", "byte/ns", "0,90"],
        [*SECOND, "Duration", "us", "2.000"],
        [*SECOND, "Memory Throughput", "byte/ns", "1,50"],
    ),
    "summary": quoted(
        [*LAUNCH[1:], *DETAILS[:2], "Minimum", "Maximum", "Average"],
        [*FIRST[1:], "Duration", "ns", "1", "9,999,999", "1,250,500"],
        [*FIRST[1:], "Memory Throughput", "Gbyte/s", "0", "9", "0.9"],
        [*SECOND[1:], "Duration", "s", "0", "9", "0.002"],
        [*SECOND[1:], "Memory Throughput", "Tbyte/s", "0", "9", "0.0015"],
    ),
    "two raw pages": NOISE
    + quoted(LAUNCH + RAW, [""] * 5 + ["nsecond", "Mbyte/s", ""], [*FIRST, "1,250,500", 900, 64])
    + "==PROF== Disconnected from process 7\n"
    + quoted(LAUNCH + RAW, [""] * 5 + ["msecond", "Gbyte/s", ""], [*SECOND, 2, 1.5, 64]),
}


@pytest.mark.parametrize("page", NCU)
def test_ncu_gives_a_trial_for_each_launch_in_one_unit(load, page):
    results = load(NCU[page])
    assert rows(results, "bx", "by", "gx", "threads_per_block") == [
        [32, 4, 100, 128],
        [64, 4, 50, 256],
    ]
    assert results.frame["time"].tolist() == pytest.approx([1.2505, 2])
    (rate,) = (name for name, metric in results.header.metrics.items() if metric.unit == "byte/s")
    assert results.frame[rate].tolist() == pytest.approx([0.9e9, 1.5e9])


def test_an_older_ncu_gives_the_sizes_among_the_metrics(load):
    metrics = [("Duration", "usecond", 5), ("Block Size", "", "1,024"), ("Grid Size", "", 3)]
    results = load(quoted(LAUNCH[:3] + DETAILS[:3], *([*FIRST[:3], *each] for each in metrics)))
    assert results.header.parameters == ("kernel", "threads_per_block", "blocks")
    assert rows(results, "threads_per_block", "blocks") == [[1024, 3]]


def test_ncus_source_page_is_refused(load):
    with pytest.raises(LabError, match="source page"):
        load(quoted(["Address", "Source", "Instructions Executed"], ["0x10", "MOV R1", 5]))


COLUMNS = '"Time(%)","Time","Calls","Avg","Min","Max","Name"\n'
NVPROF = {
    "csv": f'==7== Profiling result:\n"Type",{COLUMNS},%,s,,us,us,ms,\n'
    '"GPU activities",70,0.02,10,2000.0,1,9,"a(float*, int)"\n'
    '"GPU activities",20,0.005,10,500.0,1,9,"b(int)"\n'
    '"GPU activities",10,0.001,2,5.0,1,9,"[CUDA memcpy HtoD]"\n'
    '"API calls",100,0.1,4,1.0,1,9,"cudaMalloc"\n',
    "older, with two processes": f'{COLUMNS}%,ms,,ms,ms,ms,\n100,20,10,2.0,1,9,"a(float*, int)"\n'
    f'\n==7== API calls:\n{COLUMNS}%,ms,,us,us,us,\n100,1,4,1.0,1,9,"cudaMalloc"\n'
    f'==8== Profiling result:\n{COLUMNS}%,ms,,us,us,us,\n100,5,10,500,1,9,"b(int)"\n',
    "printed": """==7== Profiling result:
            Type  Time(%)      Time     Calls       Avg       Min       Max  Name
 GPU activities:   70.00%  20.000ms        10  2.0000ms  1.0000ms  9.0000ms  a(float*, int)
                   20.00%  5.0000ms        10  500.00us  100.00us  900.00us  b(int)
                   10.00%  10.000us         2  5.0000us     900ns  9.1000us  [CUDA memset]
      API calls:   99.00%  100.00ms         4  25.000ms  1.0000us  99.000ms  cudaMalloc
                    1.00%  1.0000us         4     250ns     100ns     900ns  cudaFree
""",
    "nsys": "Time (%),Total Time (ns),Instances,Avg (ns),Med (ns),Name\n"
    '80.0,20000000,10,2000000.0,1.0,"a(float*, int)"\n20.0,5000000,10,500000.0,1.0,b(int)\n',
}


NVPROF["with tabs"] = NVPROF["csv"].replace(",", "\t").replace("*\t", "*,")


@pytest.mark.parametrize("form", NVPROF)
def test_nvprof_gives_each_kernels_average_time(load, form):
    assert rows(load(NVPROF[form]), "kernel", "time") == [["a(float*, int)", 2], ["b(int)", 0.5]]


# A name, its iterations, its real time and its unit.
REPETITIONS = [("BM_mean/8/unroll:2/real_time", 900, time, "us") for time in (400, 500, 900)]
STATISTICS = [
    (f"BM_mean/8/unroll:2/real_time_{name}", 3, time, "us")
    for name, time in {"mean": 600, "median": 500, "stddev": 50, "cv": 0.1, "min": 400}.items()
]
OTHERS = [("BM_mean_wide/64", 70, 2, "ms"), ("BM_mean_BigO", "", 0.1, "N")]


def as_csv(entries):
    header = "name,iterations,real_time,cpu_time,time_unit,label,error_occurred,error_message"
    lines = [f'"{name}",{n},{time},{time / 2},{unit},,,,7' for name, n, time, unit in entries]
    failed = '"BM_bad",,,,,,true,"no device, sorry"'
    return "\n".join(["Load Average: 1.5, 2.5, 3.5", f'{header},"misses"', *lines, failed])


def as_json(entries):
    listed = [
        {"name": name, "iterations": n, "real_time": time, "cpu_time": time / 2, "time_unit": unit}
        | {"run_type": "aggregate" if n in (3, "") else "iteration", "threads": 1, "misses": 7}
        for name, n, time, unit in entries
    ]
    failed = {"name": "BM_bad", "error_occurred": True, "error_message": "no device, sorry"}
    return json.dumps({"context": {"num_cpus": 2}, "benchmarks": [*listed, failed]}, indent=2)


@pytest.mark.parametrize("form", [as_csv, as_json])
@pytest.mark.parametrize("repetitions", [REPETITIONS, []])
def test_google_benchmarks_statistics_are_never_trials(load, form, repetitions):
    results = load(form(repetitions + STATISTICS + OTHERS), "out")
    assert results.header.parameters == ("benchmark", "arg0", "unroll")
    assert len(results) == 2 + (len(repetitions) or 1)
    tuned = labkit.tune(results, strategy="brute_force")
    assert (tuned.best, tuned.value) == ({"benchmark": "BM_mean", "arg0": 8, "unroll": 2}, 0.5)
    wide, bad = (results.select({"benchmark": name}) for name in ("BM_mean_wide", "BM_bad"))
    assert rows(wide, "time", "cpu_time", "misses") == [[2, 1, 7]]
    assert rows(bad, "status", "message") == [["crashed", "no device, sorry"]]
