"""How a job says that it must not go on in the box's own process."""

in_worker = False


class Costly(Exception):
    """Its arguments are the libraries that the job is about to import."""


def costly(*libraries: str) -> None:
    """Declare that what follows must run in the worker."""
    if not in_worker:
        raise Costly(*libraries)
