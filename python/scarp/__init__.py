"""Online classification with readable rules, and the decisions of scarpd's models."""

from importlib.metadata import version
from typing import TYPE_CHECKING

from scarp._model import Model, load

__all__ = ["Classifier", "Model", "load"]
__version__: str = version("scarp")

if TYPE_CHECKING:
    from scarp._classifier import Classifier
else:
    # The classifier imports scikit-learn and River, which takes seconds that `load` need not spend.
    def __getattr__(name: str) -> type:
        if name != "Classifier":
            raise AttributeError(f"module 'scarp' has no attribute {name!r}")
        from scarp._classifier import Classifier

        return Classifier

    def __dir__() -> list[str]:
        return __all__
