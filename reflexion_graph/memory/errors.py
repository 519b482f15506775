"""The ways in which a memory fails."""


class StoreError(RuntimeError):
    """The memory could not be read or written. Nothing that was stored before is lost."""


class EmbedderError(StoreError):
    """The embedder failed, or is not the one that the store was built with."""


class FormatError(StoreError, ValueError):
    """A store or an export that this version cannot read."""


class NamespaceError(ValueError):
    """A call named no usable namespace."""
