"""Scheduling as a Gymnasium environment. Importing this needs gymnasium.

Jobs arrive held. The agent picks one, which is released to the real scheduler under `fcfs`, and
time runs until that job has started and another is held. So the agent chooses the order, and the
scheduler the nodes; a chosen job keeps its turn, and nothing is backfilled.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchsched.actions.reservations.line_pass import HEADS
from batchsched.errors import InputError, MissingExtraError, UsageError
from batchsched.formats.traces import Workload
from batchsched.sim.arguments import checked
from batchsched.sim.conditions import Conditions
from batchsched.sim.history import SHORT_JOB
from batchsched.sim.simulation import Simulation

try:
    import gymnasium
except ImportError as error:
    raise MissingExtraError(
        'SchedulingEnv needs Gymnasium: run pip install ".[learning]" in a clone of batchsched'
    ) from error

Observation = dict[str, NDArray[np.float32]]

_LONGEST = math.log1p(365 * 24 * 3600)
"""Times are shown as log(1 + seconds) over this, so that a year is 1."""
_JOB_FEATURES = 5


class SchedulingEnv(gymnasium.Env[Observation, np.int64]):
    """The agent sees the first `window` waiting jobs and the cluster, and picks the next job.

    Action 0 is the first in line, and so is an action that `action_masks` rules out. The reward is
    minus the started job's bounded slowdown, over the number of jobs. The last step's `info` has
    the `outcome`.

    Args:
        workload: A workload, or a function that makes each episode's when called with `seed=`.
        jobs: Each episode plays so many consecutive jobs, from a random one. None is all.
    """

    def __init__(
        self,
        workload: Workload | Callable[..., Workload],
        *,
        window: int = 32,
        jobs: int | None = None,
        conditions: Conditions | None = None,
    ):
        self._workload = workload if callable(workload) else checked("workload", workload, Workload)
        self._window: int = checked("window", window, int)
        self._jobs: int | None = checked("jobs", jobs, int | None)
        for field, value in (("window", self._window), ("jobs", self._jobs)):
            if value is not None and value < 1:
                raise InputError(f"must be at least 1, got {value}", field=field)
        self._conditions = checked("conditions", conditions, Conditions | None)
        self._simulation: Simulation | None = None
        self._shown: list[str] = []
        self.action_space = gymnasium.spaces.Discrete(self._window)
        self.observation_space: gymnasium.Space[Any] = gymnasium.spaces.Dict(
            jobs=gymnasium.spaces.Box(0, 1, (self._window, _JOB_FEATURES)),
            cluster=gymnasium.spaces.Box(0, 1, (2,)),
        )

    @property
    def simulation(self) -> Simulation:
        """The episode's simulation, to build other observations from. Do not step it."""
        if self._simulation is None:
            raise UsageError("call reset() first")
        return self._simulation

    def action_masks(self) -> NDArray[np.bool_]:
        """Which actions stand for a job."""
        return np.arange(self._window) < len(self._shown)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start an episode, and play it up to the first choice."""
        super().reset(seed=seed)
        drawn = int(self.np_random.integers(2**31))
        workload = self._episode(drawn)
        self._simulation = Simulation(
            workload, "fcfs", seed=drawn, conditions=self._conditions, hold=True
        )
        self._job_count = len(workload.jobs)
        self._capacity = sum(self._simulation._host.history.capacity.values()) or 1
        self._features: dict[str, tuple[float, float, float]] = {}
        self._play_to_a_choice()
        return self._observe(), {"action_mask": self.action_masks()}

    def step(self, action: np.int64 | int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Start the job at that position as soon as it fits, and play on to the next choice."""
        simulation = self.simulation
        if not self._shown:
            raise UsageError("the episode has ended; call reset()")
        if not isinstance(action, int | np.integer | np.ndarray) or not 0 <= action < self._window:
            problem = f"expected a whole number from 0 to {self._window - 1}, got {action!r:.60}"
            raise InputError(problem, field="action")
        name = self._shown[int(action) if action < len(self._shown) else 0]
        run = simulation._host.held_run(name)
        simulation.release(name)
        # A job that could never start is not at the head of the line, and holds up nobody.
        while (result := simulation.step()) is not None and run.started is None:
            retried = result.binds or result.wake_at is not None
            if not retried and not simulation.scheduler.store.get(HEADS):
                break
        reward = 0.0
        if run.started is not None:
            duration = run.duration or 0
            slowdown = (run.started - run.submitted + duration) / max(duration, SHORT_JOB)
            reward = -max(slowdown, 1) / self._job_count
        self._play_to_a_choice()
        observation = self._observe()
        info: dict[str, Any] = {"action_mask": self.action_masks()}
        if not self._shown:
            info["outcome"] = simulation.run()
        return observation, reward, not self._shown, False, info

    def _episode(self, seed: int) -> Workload:
        source = self._workload
        workload: Workload = (
            checked("workload", source(seed=seed), Workload) if callable(source) else source
        )
        if not workload.jobs:
            raise InputError("has no jobs to choose among", field="workload")
        if self._jobs is None or self._jobs >= len(workload.jobs):
            return workload
        first = int(self.np_random.integers(len(workload.jobs) - self._jobs + 1))
        return workload.part(first, self._jobs)

    def _play_to_a_choice(self) -> None:
        simulation = self.simulation
        while not simulation.held and simulation.advance():
            if simulation._host.waiting > len(simulation.held):
                simulation.step()  # a job that was interrupted, or that the cluster began with

    def _observe(self) -> Observation:
        simulation, features = self.simulation, self._features
        host = simulation._host
        self._shown = list(itertools.islice(simulation.held, self._window))
        for name in self._shown:
            if name not in features:
                run = host.held_run(name)
                estimate = run.job.estimate if run.job else None
                length = 1 if estimate is None else math.log1p(estimate) / _LONGEST
                features[name] = run.submitted, length, run.size / self._capacity
        idle = min(max(1 - host.in_use / self._capacity, 0), 1)
        jobs = np.zeros((self._window, _JOB_FEATURES), dtype=np.float32)
        if self._shown:
            known = np.array([features[name] for name in self._shown])
            rows = jobs[: len(known)]
            rows[:, 0] = 1
            rows[:, 1] = np.log1p(host.now - known[:, 0]) / _LONGEST
            rows[:, 2:4] = known[:, 1:]
            rows[:, 4] = known[:, 2] <= idle + 1e-9
            np.minimum(rows, 1, out=rows)
        backlog = len(simulation.held) / (len(simulation.held) + self._window)
        return {"jobs": jobs, "cluster": np.array([idle, backlog], dtype=np.float32)}
