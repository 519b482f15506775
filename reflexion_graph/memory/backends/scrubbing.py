"""Clearing deleted text from the files of a Chroma folder, which Chroma's client cannot do."""

import sqlite3
import struct
from contextlib import closing, suppress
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


class Indexes:
    """The vector indexes of one database.

    Whenever Chroma opens an index that it has not saved yet, and whenever it saves one, it writes memory
    that it never initialised. That holds pieces of whatever the process had: erased text, or an API key.
    """

    def __init__(self, database: Path) -> None:
        self._database = database
        self._collections: dict[str, str] = {}
        """The name of each index's collection, or "" if that is not ours."""

    def clear_unused_slots(self) -> None:
        found = {header.parent.name: header for header in self._database.parent.glob("*/header.bin")}
        if found.keys() != self._collections.keys():
            with closing(sqlite3.connect(self._database)) as connection:
                ours = dict(connection.execute(_OUR_SEGMENTS))
            self._collections = {segment: ours.get(segment, "") for segment in found}
        for segment, collection in self._collections.items():
            if collection:
                # Only the cosine distance, which the rules have, fills in the lengths of the vectors.
                _clear(found[segment].parent, has_lengths=collection.startswith("reflexion-rules-"))


def _clear(index: Path, *, has_lengths: bool) -> None:
    header = (index / "header.bin").read_bytes()
    if len(header) != _HEADER.size:
        return
    version, taken, slot_size = _HEADER.unpack(header)
    if version == 1:
        _zero_from(index / "data_level0.bin", taken * slot_size)
        _zero_from(index / "length.bin", taken * _BYTES_PER_LENGTH if has_lengths else 0)


def _zero_from(path: Path, start: int) -> None:
    with suppress(FileNotFoundError), path.open("r+b") as file:
        file.seek(start)
        unused = file.read()
        zeros = bytes(len(unused))
        if unused != zeros:
            file.seek(start)
            file.write(zeros)
