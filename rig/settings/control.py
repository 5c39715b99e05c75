"""The control loop's tables of rig.toml: limits, ramps, settling, interlocks, takes and recording."""

from pydantic import Field

from acquisition.units import M_S_PER_KMH, N_PER_KGF
from rig.settings.fields import (
    Duration,
    Length,
    Load,
    LoadRamp,
    Pressure,
    PressureRamp,
    Section,
    Speed,
    SpeedRamp,
    Temperature,
)


class Limits(Section):
    """The limits of the machine itself."""

    max_load_n: Load = Field(gt=0)
    max_pressure_pa: Pressure = Field(gt=0)
    max_speed_m_s: Speed = Field(gt=0)
    max_travel_m: Length | None = None


class Tire(Section):
    identity: str = ""
    diameter_m: Length = Field(ge=0.1, le=5)
    max_load_n: Load = Field(gt=0)
    min_pressure_pa: Pressure = Field(gt=0)  # Below this pressure the tire must carry no load.
    max_pressure_pa: Pressure = Field(gt=0)
    max_speed_m_s: Speed = Field(gt=0)
    max_temperature_k: Temperature | None = None


class Sensor(Section):
    """The accelerometer in the tire."""

    identity: str = ""
    max_speed_m_s: Speed | None = None
    max_temperature_k: Temperature | None = None


class Ramps(Section):
    load_n_s: LoadRamp = Field(default=100 * N_PER_KGF, gt=0)
    pressure_pa_s: PressureRamp = Field(default=10_000.0, gt=0)
    speed_m_s2: SpeedRamp = Field(default=8 * M_S_PER_KMH, gt=0)
    touch_load_n: Load = Field(default=40 * N_PER_KGF, gt=0)
    crawl_speed_m_s: Speed = Field(default=5 * M_S_PER_KMH, gt=0)


class Settling(Section):
    load_n: Load = Field(default=5 * N_PER_KGF, gt=0)
    pressure_pa: Pressure = Field(default=2000.0, gt=0)
    speed_m_s: Speed = Field(default=0.5 * M_S_PER_KMH, gt=0)
    dwell_s: Duration = 1.5
    timeout_s: Duration = Field(default=60.0, gt=0)


class Interlocks(Section):
    burst_rate_pa_s: PressureRamp = Field(default=50_000.0, gt=0)
    leak_pa: Pressure = Field(default=15_000.0, gt=0)
    stale_s: Duration = Field(default=1.0, ge=0.2, le=10)
    watchdog_s: Duration = Field(default=1.5, ge=0.5, le=10)
    script_timeout_s: Duration = Field(default=10.0, ge=0.5)
    hand_stop_s: Duration = Field(default=300.0, gt=0)


class Takes(Section):
    redos: int = Field(default=2, ge=0, le=20)
    min_contacts: float = Field(default=0.7, ge=0, le=1)
    max_clipped: float = Field(default=0.001, ge=0, le=1)
    max_hum: float = Field(default=0.25, gt=0)
    load_cell_offset_n: Load = Field(default=10 * N_PER_KGF, gt=0)


class Recording(Section):
    roll_s: Duration = Field(default=600.0, ge=1, le=3600)
    reserve_mb: int = Field(default=200, ge=0)


class Notify(Section):
    command: tuple[str, ...] = ()


class Simulator(Section):
    """The simulated tire. Hardware ignores this table."""

    tread_loss_m: Length = Field(default=0.0, le=0.02)
    specimen: int = Field(default=0, ge=0)
