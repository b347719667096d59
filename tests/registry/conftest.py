from contextlib import closing

import pytest

from tests.support.registry import LocalRegistry


@pytest.fixture
def registry():
    with closing(LocalRegistry()) as server:
        yield server
