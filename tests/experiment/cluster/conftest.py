import json
import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest


class Dask:
    """Real `dask scheduler` and `dask worker` processes, on the loopback."""

    def __init__(self, folder):
        self._folder, self._started, self.workers = folder, [], {}
        contact = folder / "scheduler.json"
        self.scheduler = self._start(
            *("scheduler", "--port=0", "--no-dashboard", f"--scheduler-file={contact}")
        )
        while not (contact.exists() and contact.read_text().endswith("}")):
            assert self.scheduler.poll() is None, (folder / "log").read_text()
            time.sleep(0.1)
        self.address = json.loads(contact.read_text())["address"]

    def _start(self, *words, **environment):
        loopback = "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"
        with (self._folder / "log").open("a") as log:
            self._started.append(
                psutil.Popen(
                    [sys.executable, "-m", "dask", *words, *loopback],
                    cwd=self._folder,
                    env=os.environ | environment,
                    stdout=log,
                    stderr=subprocess.STDOUT,
                )
            )
        return self._started[-1]

    def add(self, *names, threads=1, **environment):
        """Gives once they have joined."""
        from distributed import Client

        for name in names:
            options = f"--name={name}", f"--nthreads={threads}", "--no-nanny", "--no-dashboard"
            self.workers[name] = self._start("worker", self.address, *options, **environment)
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(len(self.workers), timeout=120)
        return self

    def kill(self, name):
        self.workers.pop(name).kill()

    def close(self):
        for process in self._started:
            with suppress(psutil.NoSuchProcess):
                process.kill()
            process.wait()


@pytest.fixture(scope="module")
def start_dask(tmp_path_factory):
    pytest.importorskip("distributed", reason="needs the cluster extra")
    started = []

    def start():
        started.append(Dask(tmp_path_factory.mktemp("dask")))
        return started[-1]

    yield start
    for each in started:
        each.close()
