"""People's files: pictures, folders, arrays and tables, with the one join, the split and the cache."""

from .loading import default_data, load_all, load_data, reading_for, stored_side

__all__ = ["default_data", "load_all", "load_data", "reading_for", "stored_side"]
