import pytest
from databases import opened


@pytest.fixture(scope="session", params=["sqlite", "duckdb", "postgres"])
def db(request):
    with opened(request.param) as database:
        yield database
