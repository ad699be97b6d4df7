from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """Reference outputs and recordings that are kept beside the repository, not in it."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "espnet").is_dir():
        pytest.skip("needs ../shared")
    return folder
