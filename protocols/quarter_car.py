"""A vehicle model in the loop: one corner of a racing car on a lap."""

import math

import numpy as np

from rig import Rig, protocol
from rig import units as u

GRAVITY = 9.80665
LAP_FRACTIONS = [0, 0.3, 0.4, 0.65, 0.8, 0.9, 1]  # of the lap's time
SPEED_FRACTIONS = [0, 1, 1, 0.3, 0.55, 0.3, 0]  # of the range from the slowest corner to the top speed
SPRING_N_M, DAMPER_N_S_M, TIRE_N_M, WHEEL_KG = 40e3, 3e3, 250e3, 25.0
UNDULATION_LENGTH_M = 90.0
MAX_STEP_S = 0.001


class QuarterCar:
    """A body on a spring and a damper, above a wheel on its tire. Positions are upward from equilibrium."""

    def __init__(self, mass, downforce, undulation, low_speed, top_speed, lap_time):
        self.body_kg, self.undulation_m = mass.m_as("kg") - WHEEL_KG, undulation.m_as("m")
        self.low_m_s, self.top_m_s = low_speed.m_as("m/s"), top_speed.m_as("m/s")
        self.downforce_per_speed_squared = downforce.m_as("N") / self.top_m_s**2
        self.lap_s = lap_time.m_as("s")
        self.reset()

    def reset(self):
        downforce_n = self.downforce_per_speed_squared * self.low_m_s**2
        self.wheel_m = -downforce_n / TIRE_N_M
        self.body_m = self.wheel_m - downforce_n / SPRING_N_M
        self.body_m_s = self.wheel_m_s = self.distance_m = self.time_s = 0.0

    def get_load(self):
        return ((self.body_kg + WHEEL_KG) * GRAVITY + self.compute_tire_force_n()) * u.N

    def compute_tire_force_n(self):
        road_m = self.undulation_m * (1 - math.cos(math.tau * self.distance_m / UNDULATION_LENGTH_M))
        return TIRE_N_M * (road_m - self.wheel_m)

    def __call__(self, reading):
        """The drum's measured speed gives the downforce and the distance along the road."""
        time_s, speed_m_s = reading.time.m_as("s"), reading.speed.m_as("m/s")
        downforce_n = self.downforce_per_speed_squared * speed_m_s**2
        step_count = math.ceil((time_s - self.time_s) / MAX_STEP_S)
        for _ in range(step_count):
            step_s = (time_s - self.time_s) / step_count
            strut_n = SPRING_N_M * (self.wheel_m - self.body_m) + DAMPER_N_S_M * (
                self.wheel_m_s - self.body_m_s
            )
            self.body_m_s += step_s * (strut_n - downforce_n) / self.body_kg
            self.wheel_m_s += step_s * (self.compute_tire_force_n() - strut_n) / WHEEL_KG
            self.body_m += step_s * self.body_m_s
            self.wheel_m += step_s * self.wheel_m_s
            self.distance_m += step_s * speed_m_s
        self.time_s = time_s
        fraction = np.interp(time_s / self.lap_s, LAP_FRACTIONS, SPEED_FRACTIONS)
        speed = (self.low_m_s + fraction * (self.top_m_s - self.low_m_s)) * u.m / u.s
        return {"load": self.get_load(), "speed": speed}


@protocol
def quarter_car(
    rig: Rig,
    corner_weight=220 * u.kgf,
    downforce=150 * u.kgf,
    undulation=30 * u.mm,
    low_speed=50 * u.kph,
    top_speed=140 * u.kph,
    pressure=200 * u.kPa,
    lap_time=60 * u.s,
    laps=1,
) -> None:
    """Load the tire as a quarter-car would on a lap, with one take per lap.

    `downforce` is that on this corner at `top_speed`, and `undulation` the amplitude of the road's waves.
    """
    mass = corner_weight / (GRAVITY * u.m / u.s**2)
    car = QuarterCar(mass, downforce, undulation, low_speed, top_speed, lap_time)
    rig.reach(load=car.get_load(), pressure=pressure, speed=low_speed)
    for lap in range(1, laps + 1):
        rig.drive(car, lap_time, tags={"lap": str(lap)})
