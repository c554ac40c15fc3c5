"""Files, hardware, processes and errors."""

from .errors import UserError, and_more
from .progress import messages, progress_bar

__all__ = ["UserError", "and_more", "messages", "progress_bar"]
