from tests.pipeline.building.conftest import out, reference, shared_scores  # noqa: F401
from tests.pipeline.conftest import data, explored_scores  # noqa: F401
