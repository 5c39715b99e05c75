"""Base class of fitted parameters that a model file stores as plain arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import RefusedError


@dataclass(frozen=True)
class Fitted:
    """A dataclass whose fields are all arrays."""

    STORED_KEYS: ClassVar[tuple[str, ...]]
    """The stored name of each field, in the fields' order."""

    def to_arrays(self, prefix: str) -> dict[str, NDArray[Any]]:
        values = (np.asarray(getattr(self, field.name)) for field in fields(self))
        return {f"{prefix}_{key}": value for key, value in zip(self.STORED_KEYS, values, strict=True)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], prefix: str) -> Self:
        try:
            return cls(*(arrays[f"{prefix}_{key}"] for key in cls.STORED_KEYS))
        except KeyError as error:
            raise RefusedError(f"The model is damaged: it has no array {error}. Train it again.") from None
