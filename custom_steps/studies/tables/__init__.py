"""Users' data files, as R, Excel and people save them."""

from .errors import DataError, DataWarning
from .matrix import check_aligned, read_matrix
from .table import read_table

__all__ = ["DataError", "DataWarning", "check_aligned", "read_matrix", "read_table"]
