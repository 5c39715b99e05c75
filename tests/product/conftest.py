import os

import pytest
from filelock import FileLock

from tests.support import run_tirerig


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The output directory of one `tirerig demo`, shared by all workers. Its stdout is in a sibling .txt."""
    base = tmp_path_factory.getbasetemp()
    directory = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "tirerig-demo"
    with FileLock(directory.with_suffix(".lock")):
        if not directory.exists():
            result = run_tirerig("demo", cwd=directory.parent)
            assert result.returncode == 0, result.stderr
            directory.with_suffix(".txt").write_text(result.stdout, encoding="utf-8")
    return directory
