from tests.train.conftest import data, ensemble_data, paper_data  # noqa: F401
