"""The families of models that ``train`` and ``predict`` serve."""

from ..family import Family
from .classifiers import Classifiers
from .language import LanguageModels
from .liegr import WordRotations
from .sentiment import Sentiment
from .tasks import Tasks
from .tracking import Trackers

FAMILIES: tuple[Family, ...] = (
    Classifiers(),
    LanguageModels(),
    WordRotations(),
    Tasks(),
    Sentiment(),
    Trackers(),
)
