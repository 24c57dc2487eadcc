"""Open a built dataset."""

from typing import TYPE_CHECKING

from stavemill.common.exports import lazy_exports

if TYPE_CHECKING:
    from stavemill.dataset.opening import Dataset as Dataset
    from stavemill.dataset.opening import open_dataset as open_dataset
    from stavemill.dataset.torch_dataset import TorchSongs as TorchSongs
    from stavemill.dataset.works.grouping import shares_work as shares_work

__all__, __getattr__ = lazy_exports(__name__)
