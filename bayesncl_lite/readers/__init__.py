"""People's files: pictures, folders, arrays and tables, with the one join, the split and the cache."""

from .loading import default_data, load_data, stored_side

__all__ = ["default_data", "load_data", "stored_side"]
