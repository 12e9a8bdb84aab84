"""Helpers that unit and live tests share."""

import pytest

pytest.register_assert_rewrite("tests.support.deploy")
