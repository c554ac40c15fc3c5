"""The studies of the chapter "What works"."""

from bayesncl_book.studies.design import Study

STUDIES: dict[str, Study] = {}
