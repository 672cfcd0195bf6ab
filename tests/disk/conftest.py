from tests.agents.conftest import model

__all__ = ["model"]
