"""Reading a store: SQL views over the collector's Parquet files. See docs/store.md."""

from blkkin.store.reader import Store, find_store, literal, open_store

__all__ = ["Store", "find_store", "literal", "open_store"]
