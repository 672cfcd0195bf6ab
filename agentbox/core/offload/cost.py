"""How a job says that it must not go on in the box's own process."""

in_worker = False
loaded: set[str] = set()


class Costly(Exception):
    """Its arguments are the libraries that the job is about to import."""


class Unloaded(Exception):
    """Its argument is a library, to be imported off the event loop before the job is run again."""


def needs(library: str) -> None:
    """Declare that what follows is quick, but imports a library that is slow to load."""
    if not in_worker and library not in loaded:
        raise Unloaded(library)


def costly(*libraries: str) -> None:
    """Declare that what follows must run in the worker."""
    if not in_worker:
        raise Costly(*libraries)
