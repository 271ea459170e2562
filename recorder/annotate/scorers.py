"""Chooses the scorer for a run's settings."""

from recorder.annotate.motion.scorer import MotionScorer
from recorder.annotate.sarm.scorer import SarmScorer
from recorder.annotate.scorer import Scorer
from recorder.annotate.settings import AnnotationSettings
from recorder.dataset.read.dataset import Dataset


def make_scorer(dataset: Dataset, settings: AnnotationSettings) -> Scorer:
    return (MotionScorer if settings.reward_model_path is None else SarmScorer)(dataset, settings)
