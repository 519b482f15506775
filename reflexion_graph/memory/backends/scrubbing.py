"""Clearing deleted text from the files of a Chroma folder, which Chroma's client cannot do."""

import sqlite3
import struct
from contextlib import closing
from pathlib import Path

_OUR_SEGMENTS = """
    SELECT segments.id, collections.name FROM segments JOIN collections ON collection = collections.id
    WHERE collections.name LIKE 'reflexion-%'
"""
_BLANK_APPLIED_WRITES = """
    UPDATE embeddings_queue SET metadata = '{}' WHERE seq_id <= (
        SELECT applied.seq_id FROM max_seq_id AS applied
        JOIN segments ON segment_id = segments.id JOIN collections ON collection = collections.id
        WHERE name LIKE 'reflexion-%' AND scope = 'METADATA' AND topic LIKE '%/' || collection
    )
"""
_HEADER = struct.Struct("=i16xQQ64x")
"""Of an hnswlib index: its version, how many slots are taken, and the bytes of each."""
_BYTES_PER_LENGTH = 4


def compact(database: Path) -> None:
    """Deleted text stays in the write log, in the full-text index and in free pages."""
    with closing(sqlite3.connect(database, isolation_level=None)) as connection:
        # The log is kept for the vector index, which needs no text. Saving that index would trim the log
        # too, but a kill during the save would damage it.
        connection.execute(_BLANK_APPLIED_WRITES)
        connection.execute(
            "INSERT INTO embedding_fulltext_search(embedding_fulltext_search) VALUES ('optimize')"
        )
        connection.execute("VACUUM")


def clear_unused_slots(database: Path) -> None:
    """A vector index saves them uninitialised, so they hold pieces of whatever the process had in memory."""
    with closing(sqlite3.connect(database)) as connection:
        segments = connection.execute(_OUR_SEGMENTS).fetchall()
    for segment, collection in segments:
        index = database.parent / segment
        header = (index / "header.bin").read_bytes() if (index / "header.bin").is_file() else b""
        if len(header) != _HEADER.size:
            continue
        version, taken, slot_size = _HEADER.unpack(header)
        if version == 1:
            _zero_from(index / "data_level0.bin", taken * slot_size)
            # Only the cosine distance, which the rules have, fills in the lengths of the vectors.
            lengths = taken if collection.startswith("reflexion-rules-") else 0
            _zero_from(index / "length.bin", lengths * _BYTES_PER_LENGTH)


def _zero_from(path: Path, start: int) -> None:
    with path.open("r+b") as file:
        file.seek(start)
        file.write(bytes(max(path.stat().st_size - start, 0)))
