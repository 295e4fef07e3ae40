"""Parquet files, through pyarrow."""

from ..decoding import check_size
from ..json_lines import read_objects
from ..options import Reading
from ..records import Record
from .cells import as_text

SIGNATURE = b"PAR1\x15"
_BYTES_A_CELL = 8
_ROWS_A_BATCH = 1024


def read_parquet(content: bytes, reading: Reading) -> list[Record]:
    """Return one record for each row."""
    try:
        import pyarrow
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise reading.error("a Parquet file needs pip install 'rnnscope[parquet]'") from None
    reading.unit = "row"
    batches, size = [], 0
    try:
        file = ParquetFile(pyarrow.BufferReader(content))
        about = file.metadata
        groups = map(about.row_group, range(about.num_row_groups))
        check_size(reading.name, sum(group.total_byte_size for group in groups))
        check_size(reading.name, about.num_rows * about.num_columns * _BYTES_A_CELL)
        for batch in file.iter_batches(_ROWS_A_BATCH):
            # A repeated value is stored once, so the stated sizes can be far too small.
            columns = [
                one.dictionary_decode() if pyarrow.types.is_dictionary(one.type) else one
                for one in batch.columns
            ]
            size += sum(column.nbytes for column in columns)
            check_size(reading.name, size)
            batches.append(batch)
        rows = [
            {name: as_text(value) for name, value in row.items()}
            for batch in batches
            for row in batch.to_pylist()
        ]
    except (pyarrow.ArrowException, OSError, UnicodeError, OverflowError) as error:
        raise reading.error(f"this Parquet file cannot be read: {error}") from None
    return read_objects(list(enumerate(rows, 1)), reading)
