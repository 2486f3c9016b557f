"""What the classifier takes from scikit-learn and River, with stand-ins where one is not installed."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

__all__ = ["DataConversionWarning", "NotFittedError", "RiverBase", "SklearnBase", "register_with_river"]

if TYPE_CHECKING:
    from typing_extensions import Self

    # Neither library's types can be relied on to be there, so the inherited methods are stated here.
    class SklearnBase:
        def get_params(self, deep: bool = True) -> dict[str, Any]: ...
        def set_params(self, **params: Any) -> Self: ...
        def score(self, X: Any, y: Any, sample_weight: Any = None) -> float: ...
        def __sklearn_tags__(self) -> Any: ...

    class RiverBase:
        def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self: ...

    class NotFittedError(ValueError, AttributeError): ...

    class DataConversionWarning(UserWarning): ...

    def register_with_river(classifier: type) -> None: ...

else:
    if find_spec("sklearn"):
        from sklearn.base import BaseEstimator, ClassifierMixin
        from sklearn.exceptions import DataConversionWarning, NotFittedError

        class SklearnBase(ClassifierMixin, BaseEstimator):
            pass

    else:

        class SklearnBase:
            pass

        class NotFittedError(ValueError, AttributeError):
            pass

        class DataConversionWarning(UserWarning):
            pass

    if find_spec("river"):
        from river import base

        # River's Classifier has a method `_more_tags`, which scikit-learn refuses in any base class.
        # So the classifier inherits only River's Base, and is registered as one of its classifiers.
        RiverBase = base.Base
        register_with_river = base.Classifier.register

    else:

        class RiverBase:
            pass

        def register_with_river(classifier: type) -> None:
            pass
