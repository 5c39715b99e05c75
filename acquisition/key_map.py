"""One table per stored record maps its attributes to its stored keys, for both writing and reading."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

Record = TypeVar("Record")
Json = dict[str, Any]


class Codec(NamedTuple):
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


FLOAT = Codec(float, float)
TUPLE = Codec(list, tuple)


class KeyMap(Generic[Record]):
    """Each keyword is an attribute of `record_type`. Its value is the stored key, or that key and a codec.

    Keys are written in the order given. An `optional` key may be absent, and its attribute then has its
    default. An `omit_if_empty` key is optional, and is not written if its value is empty or None.
    """

    def __init__(
        self,
        record_type: Callable[..., Record],
        /,
        *,
        optional: Collection[str] = (),
        omit_if_empty: Collection[str] = (),
        **keys: "str | tuple[str, Codec | KeyMap[Any]]",
    ) -> None:
        self._record_type, self._omit_if_empty = record_type, frozenset(omit_if_empty)
        self._optional = self._omit_if_empty.union(optional)
        self._fields = [
            (name, key, None) if isinstance(key, str) else (name, *key) for name, key in keys.items()
        ]

    def encode(self, record: Record) -> Json:
        stored = {}
        for name, key, codec in self._fields:
            value = getattr(record, name)
            if key not in self._omit_if_empty or value:
                stored[key] = codec.encode(value) if codec else value
        return stored

    def decode(self, stored: Mapping[str, Any], **attributes: Any) -> Record:
        """`attributes` are those that are not stored. Raise KeyError if a required key is absent."""
        for name, key, codec in self._fields:
            if key in stored or key not in self._optional:
                attributes[name] = codec.decode(stored[key]) if codec else stored[key]
        return self._record_type(**attributes)


def make_list_codec(item: Codec | KeyMap[Any], container: Callable[[Iterable[Any]], Any] = tuple) -> Codec:
    return Codec(
        lambda values: [*map(item.encode, values)], lambda values: container(map(item.decode, values))
    )
