"""The keywords that every query takes."""

import secrets
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import torch

from causalzoo.scm.errors import QueryError, choices
from causalzoo.scm.options import check_whole

METHODS = ("auto", "exact", "sample", "pyro")
MOST_SAMPLES = 2**24  # that may be asked for


@dataclass(frozen=True)
class Settings:
    """How to compute. Every query takes these as keywords."""

    method: str = "auto"
    samples: int | None = None
    seed: int | None = None
    executor: Executor | None = None
    device: str | None = None
    progress: bool = True
    encoding: str | None = None  # of a cohort that is given as a text file

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise QueryError(f"There is no method {self.method!r}. {choices(self.method, METHODS)}")
        if self.samples is not None:
            check_whole("samples", self.samples, 1, MOST_SAMPLES)
        if self.seed is not None:
            check_whole("seed", self.seed, 0, 2**64 - 1)
        if self.device is not None:
            try:
                torch.zeros(1, dtype=torch.float64, device=self.device)
            except (RuntimeError, AssertionError, TypeError, ImportError) as error:
                raise QueryError(f"torch cannot compute on device={self.device!r}: {error}") from None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Settings":
        known = cls.__dataclass_fields__
        for name in options.keys() - known:
            raise QueryError(f"This call takes no keyword {name!r}. {choices(name, known)}")
        return cls(**options)

    def seeded(self) -> "Settings":
        """These settings with a seed, so that several runs share their random numbers."""
        return self if self.seed is not None else replace(self, seed=secrets.randbits(63))
