"""Input past each stated limit is refused by a command that has little memory and processor time."""

import zipfile

import numpy as np
import pytest
from nptdms import ChannelObject, TdmsWriter

from rig.settings import read_template
from tests.support import run_tirerig

resource = pytest.importorskip("resource")
IMPORT = "import input --out campaign"
SCRIPT = "from rig import protocol, units as u\n@protocol\ndef endless(rig):\n    "


def limit_resources():
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (40,) * 2)


def make_text_writer(content, size=0):
    """Write `content`, then extend the file sparsely to `size` bytes."""

    def write(path):
        with path.open("w", encoding="utf-8") as file:
            file.write(content() if callable(content) else content)
            file.truncate(size or None)

    return write


def make_tdms_writer(channels, step_s):
    def write(path):
        with TdmsWriter(path) as writer:
            properties = {"wf_increment": step_s}
            writer.write_segment(
                [ChannelObject("data", str(n), np.ones(4), properties) for n in range(channels)]
            )

    return write


def make_oversized_archive_writer(name):
    """A small archive whose member claims to unpack to 4 GiB, twice."""

    def write(path):
        with zipfile.ZipFile(path, "w") as archive:
            for member in (name, "more"):
                archive.writestr(member, "")
                archive.getinfo(member).file_size = (1 << 32) - 2

    return write


def make_csv_with_gaps():
    return "t,a\n" + "".join(f"{row + 9 * (row // 30)},1\n" for row in range(3_100_000))


def make_rig_with_excess_channels():
    channel = '[[daq.channels]]\nname = "c{0}"\ninput = "ai{0}"\nsensitivity = "1 V/g"\n'
    return read_template() + "".join(map(channel.format, range(10, 40)))


CASES = {
    "file size": (make_text_writer("t,a\n0,1\n", 257 << 30), IMPORT, "limit of 256 GiB"),
    "first line": (make_text_writer("a" * 70_000, 8 << 30), IMPORT, "longer than the limit"),
    "later line": (make_text_writer("t,a\n" + "0,1\n" * 20_000, 8 << 30), IMPORT, "line 20002 is longer"),
    "columns": (make_text_writer(("1," * 5000 + "1\n") * 9), IMPORT, "the limit is 4,096"),
    "channels": (make_tdms_writer(4097, 0.01), IMPORT, "the limit is 4,096"),
    "rate": (make_tdms_writer(1, 1e-8), IMPORT, "up to 10 MHz"),
    "gaps": (make_text_writer(make_csv_with_gaps), IMPORT, "more than 100,000 gaps"),
    "workbook": (make_oversized_archive_writer("sheet.xml"), IMPORT, "unpacks to over 1 GiB"),
    "table": (make_text_writer("file\n", 8 << 30), "import --list input --out campaign", "up to 64 MiB"),
    "model": (make_oversized_archive_writer("card.json"), "info input", "4 GiB a model may have"),
    "rig file": (make_text_writer("", 8 << 30), "check load_sweep --rig input", "over 1 MB"),
    "DAQ channels": (
        make_text_writer(make_rig_with_excess_channels),
        "check load_sweep --rig input",
        "the limit is 32",
    ),
    "DAQ rate": (
        make_text_writer(read_template().replace("10 kHz", "2 MHz")),
        "check load_sweep --rig input",
        "to 500 kHz",
    ),
    "script size": (make_text_writer(SCRIPT, 8 << 30), "check input", "exceeds 1 MB"),
    "steps": (
        make_text_writer(SCRIPT + "while True: rig.note('again')"),
        "check input",
        "more than 50,000 steps",
    ),
    "duration": (make_text_writer(SCRIPT + "while True: rig.hold(9 * u.h)"), "check input", "over 2000 h"),
    "no step": (make_text_writer(SCRIPT + "while True: pass"), "check input", "Does it never end?"),
    "memory": (
        make_text_writer(SCRIPT + "rig.note(str(list(range(10**9))))"),
        "check input",
        "line 4: MemoryError",
    ),
}


@pytest.mark.parametrize(("write", "command", "cause"), CASES.values(), ids=CASES)
def test_it_is_refused_with_the_cause_and_nothing_is_written(write, command, cause, tmp_path):
    write(tmp_path / "input")
    refused = run_tirerig(*command.split(), cwd=tmp_path, preexec_fn=limit_resources)
    (tmp_path / "input").unlink()
    assert cause in refused.stderr
    assert (refused.returncode, list(tmp_path.iterdir())) == (2, [])
