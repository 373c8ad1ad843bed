"""TVBench: multiple-choice questions that one frame should not answer (Cores and others, 2025)."""

from __future__ import annotations

from typing import ClassVar

from fibbench import TaskFacts
from fibbench_tasks.shared.category_lists import Category, CategoryLists


class TvBench(CategoryLists):
    """TVBench, whose videos lie in one folder for each category."""

    facts = TaskFacts(
        "multiple-choice",
        "tvbench",
        "TVBench: 2,525 multiple-choice questions in 10 categories.",
        "Download https://huggingface.co/datasets/FunAILab/TVBench and unpack its archives. The folder "
        "needs json/ and video/. The videos of action_antonym come from NTU RGB+D, on request.",
        mirror_safe=False,
    )
    categories: ClassVar = {
        "action_antonym": Category("ntu", "action_antonym", 320),
        "action_count": Category("perception", "action_count", 536),
        "action_localization": Category("charades", "action_localization", 160),
        "action_sequence": Category("charades", "action_sequence", 437),
        "egocentric_sequence": Category("egocentric", "egocentric_sequence", 200),
        "moving_direction": Category("clevrer", "moving_direction", 232),
        "object_count": Category("clevrer", "object_count", 148),
        "object_shuffle": Category("perception", "object_shuffle", 225),
        "scene_transition": Category("scenes", "scene_transition", 185),
        "unexpected_action": Category("funqa", "unexpected_action", 82),
    }
