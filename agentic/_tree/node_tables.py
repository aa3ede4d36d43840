"""Where a layer keeps its own state about live nodes, so that none of it lies on the node."""

from typing import Any, Generic, TypeVar

T = TypeVar("T")


class TableKey(Generic[T]):
    """Names one table, whose entries are of type `T`. A layer makes one as a private constant.

    The entries of a cache are also dropped when a finished node changes.
    """

    def __init__(self, is_cache: bool = False) -> None:
        self.is_cache = is_cache


class NodeTables:
    """The tables of one run. Each has its entries by the node's number, and loses one when that node leaves memory."""

    __slots__ = ("_tables",)

    def __init__(self) -> None:
        self._tables: dict[TableKey[Any], dict[int, Any]] = {}

    def get(self, key: TableKey[T]) -> dict[int, T]:
        """The table of this key. It is made at its first use."""
        table = self._tables.get(key)
        return self._tables.setdefault(key, {}) if table is None else table

    def drop_cached(self, number: int) -> None:
        """Drop what the caches have of one node."""
        for key, table in list(self._tables.items()):
            if key.is_cache:
                table.pop(number, None)

    def drop(self, number: int) -> None:
        """Drop what every table has of one node."""
        for table in list(self._tables.values()):
            table.pop(number, None)
