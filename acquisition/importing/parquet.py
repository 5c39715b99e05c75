"""Reads a Parquet table whose columns are named `name [unit]`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from acquisition.importing.source import (
    ReadOptions,
    Source,
    SourceChannel,
    assign_time_columns,
    check_channel_count,
)
from acquisition.importing.spool import open_spool
from acquisition.recording import Channel
from acquisition.tables import cells

_NUMERIC = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_timestamp)


@contextmanager
def read(path: Path, options: ReadOptions) -> Iterator[Source]:
    with pyarrow.parquet.ParquetFile(path, pre_buffer=False) as file:
        schema = file.schema_arrow
        check_channel_count(len(schema))
        source = Source("Parquet")
        source.note_origin("names and units", "the column names")
        metadata = {key.decode("latin-1"): value for key, value in (schema.metadata or {}).items()}
        source.apply_export_metadata({key: value.decode(errors="replace") for key, value in metadata.items()})
        fields = [field for field in schema if any(is_numeric(field.type) for is_numeric in _NUMERIC)]
        names = [field.name for field in fields]
        source.note_omitted([field.name for field in schema if field not in fields], "not being numbers")
        origins: dict[str, np.datetime64] = {}
        with open_spool(len(names), options.scratch_directory) as spool:
            for batch in file.iter_batches((1 << 21) // len(schema), columns=names) if names else ():
                block = np.empty((len(names), len(batch)))
                for row, name, column in zip(block, names, batch.columns, strict=True):
                    values = column.to_numpy(zero_copy_only=False)
                    if values.dtype.kind == "M":
                        values = (values - origins.setdefault(name, values[0])) / np.timedelta64(1, "s")
                    row[:] = values
                spool.append(block)
            signals = []
            for index, name in enumerate(names):
                channel = Channel(*cells.split_name_and_unit("time [s]" if name in origins else name))
                signals.append(SourceChannel(channel, spool.get_column(index, len(spool))))
            source.channels = assign_time_columns(signals, source) if len(spool) else []
            yield source
