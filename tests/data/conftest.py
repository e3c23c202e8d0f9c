import pytest

from seqloom.data.options import TableOptions
from seqloom.data.pairs import read_pairs
from seqloom.data.schemas import TRANSLATION


@pytest.fixture(scope="module")
def write_file(tmp_path_factory):
    directory = tmp_path_factory.mktemp("files")

    def write_content(name, content):
        path = directory / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content


@pytest.fixture(scope="module")
def read_file(write_file):
    """Write a file, and return its pairs as a list of tuples."""

    def read_content(name, content, schema=TRANSLATION, **options):
        pairs = read_pairs(write_file(name, content), TableOptions(**options), schema=schema)
        return list(zip(pairs.sources, pairs.targets, strict=True))

    return read_content
