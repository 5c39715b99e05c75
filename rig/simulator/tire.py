"""A tire on a drum: its geometry, stiffness and losses as functions of load, pressure and temperature."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from acquisition.blocks import Floats

Number = TypeVar("Number", float, Floats)

REFERENCE_TEMPERATURE_K = 296.15
_LENGTH_LOSS_PER_M = 4.0  # A thinner tread is stiffer: 5 mm of wear shortens the contact by 2%.
_RESISTANCE_LOSS_PER_M = 25.0  # and lowers the rolling resistance by 12.5%.


class SpecimenFactors(NamedTuple):
    """Ratios of one specimen's properties, and its sensor's, to the nominal ones."""

    sensor_gain: float = 1.0
    stiffness: float = 1.0
    contact_length: float = 1.0
    shoulder_decay: float = 1.0
    ripple_wavelength: float = 1.0


_MAX_SPECIMEN_DEVIATIONS = SpecimenFactors(0.1, 0.05, 0.04, 0.15, 0.1)


@dataclass(frozen=True)
class Tire:
    """The default is a new 325/680-18 racing tire on a drum of 1.7 m."""

    diameter_m: float = 0.68  # when new
    drum_diameter_m: float = 1.7  # infinite for a flat road
    contact_length_m: float = 0.1126  # on a flat road, at 4 kN, 200 kPa and 23 °C
    stiffness_n_m: float = 330e3  # at 200 kPa
    run_out_n: float = 35.0
    polarity: int = 1  # -1 for a sensor that is mounted upside down
    softening_per_k: float = 1e-3  # relative growth of the contact length with temperature
    tread_loss_m: float = 0.0
    specimen: int = 0  # 0 is nominal; any other number seeds deviations of the tire and its sensor
    ripple: float = 0.03  # amplitude of the waves beside the contact, as a fraction of the dip
    rolling_resistance: float = 0.009  # force over load when new, at 25 °C ambient on a drum of 2.0 m
    parasitic_loss_n: float = 6.0  # of the spindle's bearing and windage at 80 km/h

    @cached_property
    def specimen_factors(self) -> SpecimenFactors:
        if not self.specimen:
            return SpecimenFactors()
        random, count = np.random.default_rng([self.specimen, 10]), len(SpecimenFactors._fields)
        deviations = random.choice([-1, 1], count) * random.uniform(0.6, 1, count) * _MAX_SPECIMEN_DEVIATIONS
        return SpecimenFactors(*(1 + deviations).tolist())

    @property
    def worn_diameter_m(self) -> float:
        return self.diameter_m - 2 * self.tread_loss_m

    @property
    def flattening(self) -> float:
        """The change of curvature in the contact, as a multiple of the free belt's curvature."""
        return 1 + self.diameter_m / self.drum_diameter_m

    def stiffness_at(self, pressure_pa: Number) -> Number:
        """Return the vertical stiffness in N/m, of which the carcass gives a tenth and the air the rest."""
        return self.stiffness_n_m * self.specimen_factors.stiffness * (0.1 + 0.9 * pressure_pa / 200e3)

    def turns_per_s(self, belt_m_s: Number, deflection_m: Number) -> Number:
        """The belt is nearly inextensible, so the rolling radius shrinks by a third of the deflection."""
        return belt_m_s / (np.pi * (self.worn_diameter_m - deflection_m * 2 / 3))

    def compute_half_contact_rad(self, load_n: Floats, pressure_pa: Floats, temperature_k: Floats) -> Floats:
        """The exponents are those of ink prints of a 255/40R17 tire. A drum shortens the contact."""
        nominal_m = self.contact_length_m * self.specimen_factors.contact_length / self.flattening**0.5
        nominal_m *= 1 - _LENGTH_LOSS_PER_M * self.tread_loss_m
        ratio = (load_n / 4e3) ** 0.60 * (np.maximum(pressure_pa, 20e3) / 200e3) ** -0.49
        ratio *= 1 + self.softening_per_k * (temperature_k - REFERENCE_TEMPERATURE_K)
        return np.minimum(ratio * (nominal_m / self.worn_diameter_m), 0.7)

    def compute_spindle_force_n(
        self,
        load_n: Number,
        pressure_pa: Number,
        speed_m_s: Number,
        ambient_k: float = REFERENCE_TEMPERATURE_K,
    ) -> Number:
        """Return the tangential force at the spindle, as the force method of ISO 28580 measures it.

        The rolling resistance follows that method's corrections for ambient temperature and drum exactly.
        """
        radius_m, drum_radius_m = self.diameter_m / 2, self.drum_diameter_m / 2
        coefficient = self.rolling_resistance * (1 - _RESISTANCE_LOSS_PER_M * self.tread_loss_m)
        coefficient *= (self.flattening / (1 + radius_m / 1.0)) ** 0.5 / (1 + 0.008 * (ambient_k - 298.15))
        parasitic_n = self.parasitic_loss_n * (0.5 + 0.5 * (speed_m_s * 3.6 / 80) ** 2)
        loaded_radius_m = self.worn_diameter_m / 2 - load_n / self.stiffness_at(pressure_pa)
        is_rolling = (speed_m_s > 0) * (load_n > 0)
        return is_rolling * (coefficient * load_n + parasitic_n) / (1 + loaded_radius_m / drum_radius_m)
