from .tables import DataError as DataError
from .tables import DataWarning as DataWarning
from .tables import check_aligned as check_aligned
from .tables import read_matrix as read_matrix
from .tables import read_table as read_table
