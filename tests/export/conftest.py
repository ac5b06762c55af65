"""Exports programs in this process, which saves starting the command for each."""

import pytest

from rocefuzz.comparison import running
from rocefuzz.corpus import inputs
from rocefuzz.export import calllog, source, toolchain
from rocefuzz.running.processes import Deadline
from rocefuzz.running.targets import Catalog
from rocefuzz.support import layout


@pytest.fixture(scope="session")
def catalog(build_dir):
    layout.set_prefix(str(build_dir))
    return Catalog(layout.Build(build_dir))


@pytest.fixture
def program(tmp_path):
    """Writes a program's text to a file."""

    def write(text, name="program.txtpb"):
        path = tmp_path / name
        path.write_text(text)
        return path

    return write


@pytest.fixture(scope="session")
def exported(catalog):
    """A program's log of calls, and its export."""

    def export(path):
        log = calllog.record(inputs.load_one(path, catalog), catalog)
        return log, source.from_log(log)

    return export


@pytest.fixture
def on_engine(catalog, tmp_path):
    def run(export):
        toolchain.build(export.source, tmp_path / "program")
        return running.on_engine(tmp_path / "program", export.ipv6, Deadline())

    return run
