import os

from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.rig.instrument_fixtures", "tests.rig.run_fixtures"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Tests run side by side, one to a core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["TIRERIG_UNITS"] = ""  # Tests ignore the developer's display units.
