from tests.train.conftest import data, paper_data  # noqa: F401
