import pytest

pytest.register_assert_rewrite("tests.examples.day", "tests.examples.shop")
