from tests.host.conftest import host as host
from tests.host.conftest import model as model
