import pytest

from support.needs import need_ros


@pytest.fixture(scope="module")
def dds():
    need_ros()
    from support.dds import private_dds

    with private_dds() as context:
        yield context
