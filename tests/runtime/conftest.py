import pytest

from tests.runtime.shop import as_class, declared


@pytest.fixture(params=[declared, as_class])
def shop(request):
    """Makes the shop's flow, with options, from each front end in turn."""
    return request.param
