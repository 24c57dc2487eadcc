import pyarrow as pa
import pytest

from stavemill.dataset import open_dataset
from stavemill.evaluate import evaluation
from tests.train.conftest import data, ensemble_data, paper_data  # noqa: F401
from tests.train.tiny_runs import make_dataset


@pytest.fixture(scope="package")
def dataset(tmp_path_factory):
    return open_dataset(make_dataset(tmp_path_factory.mktemp("evaluate"), numbers=range(120)))


@pytest.fixture(scope="package", autouse=True)
def shared_work():
    """Evaluations of the same songs share their classifier and descriptors, which are seeded."""

    def remembering(function):
        results = {}

        def remembered(dataset, *arguments):
            key = (
                dataset.path,
                *(tuple(each["id"]) if isinstance(each, pa.Table) else each for each in arguments),
            )
            if key not in results:
                results[key] = function(dataset, *arguments)
            return results[key]

        return remembered

    with pytest.MonkeyPatch.context() as patch:
        for name in ("train_classifier", "describe_songs"):
            patch.setattr(evaluation, name, remembering(getattr(evaluation, name)))
        yield
