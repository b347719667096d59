import os
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.broker import ADDRESS_VARIABLE, Unavailable, java_broker, real_broker
from tests.support.deployment import Deployment
from tests.support.waiting import lacking

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_settings_from_the_environment(monkeypatch):
    for variable in [name for name in os.environ if name.startswith("LINUCB_")]:
        monkeypatch.delenv(variable)


@pytest.fixture(scope="session")
def broker():
    """The address of a real Apache Kafka broker."""
    with ExitStack() as stack:
        try:
            address = stack.enter_context(real_broker())
        except Unavailable:
            lacking(f"no Kafka broker: set {ADDRESS_VARIABLE}, start Docker, or install Java 17 and Maven")
        yield address


@pytest.fixture
def own_broker():
    """A broker that the test may stop."""
    try:
        with java_broker() as broker:
            yield broker
    except Unavailable as error:
        lacking(str(error))


@pytest.fixture
def deploy(broker, tmp_path):
    """Makes a Deployment from settings. Nothing runs until its `start`."""
    with ExitStack() as stack:
        yield lambda **given: stack.enter_context(closing(Deployment(broker, tmp_path, **given)))


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which are not part of the project."""
    folder = Path(os.environ.get("TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; TEST_DATA names their folder")
    return folder
