"""What the tests of packages and of continuous fuzzing share."""

import re
import shutil

import pytest


@pytest.fixture(scope="session")
def compilers(build_dir):
    """CC and CXX of the build under test."""
    cache = (build_dir / "CMakeCache.txt").read_text()
    return {
        variable: shutil.which(re.search(rf"^CMAKE_{language}_COMPILER:\w+=(.*)$", cache, re.M)[1])
        for variable, language in (("CC", "C"), ("CXX", "CXX"))
    }
