import pytest

from tests.support import engines


def connect_engine(request):
    request.param.get_connection()
    return request.param


@pytest.fixture(params=engines.ENGINES, ids=lambda interface: interface.__name__, scope="session")
def engine(request):
    """Return the interface of each of DuckDB, PostgreSQL and Spark."""
    return connect_engine(request)


@pytest.fixture(params=engines.ALL, ids=lambda interface: interface.__name__, scope="session")
def any_engine(request):
    """Return each interface of `engine`, then Ibis on DuckDB and PyArrow."""
    return connect_engine(request)
