import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

SOURCE = Path(__file__).with_name("downforce.c")
UNITS = """<UnitDefinitions>
<Unit name="m/s"/><Unit name="K"/><Unit name="N"/><Unit name="mm"/>
<Unit name="kilonewtons (SI)"><BaseUnit kg="1" m="1" s="-2" factor="1000"/></Unit></UnitDefinitions>"""


@pytest.fixture(scope="session")
def fmu_library(tmp_path_factory):
    """The compiled model. Each FMI function that it does not define succeeds without effect."""
    from fmpy import fmi2, fmi3

    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    directory = tmp_path_factory.mktemp("fmu")
    names = {
        name for name in [*dir(fmi2.FMU2Slave), *dir(fmi3.FMU3Slave)] if name.startswith(("fmi2", "fmi3"))
    }
    stubs = [f"int {name}(void) {{ return 0; }}\n" for name in names if f"{name}(" not in SOURCE.read_text()]
    (directory / "stubs.c").write_text("".join(stubs))
    command = ["cc", "-shared", "-fPIC", "-o", "library", SOURCE, "stubs.c", "-lm"]
    subprocess.run(command, cwd=directory, check=True)
    return directory / "library"


@pytest.fixture
def build_fmu(fmu_library, tmp_path):
    import fmpy

    def write_fmu(version=2, output="load_set", unit="kilonewtons (SI)", speed="speed", kind="CoSimulation"):
        variables = [
            (speed, 'causality="input"', 'unit="m/s" start="0"'),
            ("temperature", 'causality="input"', 'unit="K" start="0"'),
            (output, 'causality="output"', f'unit="{unit}"' if unit else ""),
            ("weight", 'causality="parameter" variability="fixed"', 'unit="N" start="3000"'),
            ("fault", 'causality="parameter" variability="fixed"', 'start="0"'),
        ]
        form = "<ScalarVariable {} {}><Real {}/></ScalarVariable>" if version == 2 else "<Float64 {} {} {}/>"
        elements = "".join(
            form.format(f'name="{name}" valueReference="{index}"', *attributes)
            for index, (name, *attributes) in enumerate(variables)
        )
        token, platform = (
            ("guid", fmpy.platform) if version == 2 else ("instantiationToken", fmpy.platform_tuple)
        )
        outputs = (
            '<Outputs><Unknown index="3"/></Outputs>' if version == 2 else '<Output valueReference="2"/>'
        )
        with zipfile.ZipFile(path := tmp_path / "car.fmu", "w") as archive:
            archive.write(fmu_library, f"binaries/{platform}/downforce{fmpy.sharedLibraryExtension}")
            archive.writestr(
                "modelDescription.xml",
                f'<fmiModelDescription fmiVersion="{version}.0" modelName="downforce" {token}="1">'
                f'<{kind} modelIdentifier="downforce"/>{UNITS}<ModelVariables>{elements}</ModelVariables>'
                f"<ModelStructure>{outputs}</ModelStructure></fmiModelDescription>",
            )
        return path

    return write_fmu
