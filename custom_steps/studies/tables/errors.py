"""What the readers say when a file is wrong, or right but worth a second look."""


class DataError(ValueError):
    """A data file is ambiguous or impossible. One line names the file, the place and the cause."""


class DataWarning(UserWarning):
    """A data file was read, but holds something to know about, such as missing outcomes."""
