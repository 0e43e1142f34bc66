import pytest

from tests.support.provider import Provider


@pytest.fixture
def new_provider(program, stack):
    program("dovecot")
    return lambda *settings: stack.enter_context(Provider(*settings))


@pytest.fixture
def provider(new_provider):
    return new_provider()
