"""Files, hardware, processes and errors."""

from .errors import UserError, and_more, described, optional_library
from .progress import messages, progress_bar

__all__ = ["UserError", "and_more", "described", "messages", "optional_library", "progress_bar"]
