"""These tests run on the installed wheel, on loopback. interop/python_test.go starts them."""

import pytest
from helpers import LOOPBACK

import verbena


@pytest.fixture
def connect():
    """Returns a function that gives two connected peers. The options are the second one's."""
    engines = []

    def pair(**options):
        listener = verbena.listen(LOOPBACK, **options)
        first = verbena.connect(listener.address, key=options.get("key"))
        engines.extend((first.engine, listener.engine))
        return first, listener.accept()

    yield pair
    for engine in engines:
        engine.close()


@pytest.fixture
def peers(connect):
    return connect()
