import gzip

import pytest

import labkit


@pytest.fixture
def load(tmp_path):
    def read(text, name="log.csv", **options):
        content = text.encode() if isinstance(text, str) else text
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
        return labkit.load(tmp_path / name, **options)

    return read
