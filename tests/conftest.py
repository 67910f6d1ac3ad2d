"""The Hypothesis profile, and fixtures that parametrize tests over the in-memory interfaces."""

import pytest
from hypothesis import settings

from tests.support import interfaces

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=interfaces.ALL, ids=lambda interface: interface.__name__, scope="session")
def interface(request):
    """Return each DataFrame, LazyFrame, expression and Series interface."""
    return request.param


@pytest.fixture(params=interfaces.TABLES, ids=lambda interface: interface.__name__, scope="session")
def table_interface(request):
    """Return each DataFrame and LazyFrame interface."""
    return request.param
