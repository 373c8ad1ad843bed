"""MVBench: 20 kinds of multiple-choice question about what changes in a video (Li and others, 2024)."""

from __future__ import annotations

from typing import ClassVar

from fibbench import TaskFacts
from fibbench_tasks.shared.category_lists import Category, CategoryLists


class MvBench(CategoryLists):
    """MVBench, without the subtitles that one of its files has."""

    facts = TaskFacts(
        "multiple-choice",
        "mvbench",
        "MVBench: 4,000 multiple-choice questions in 20 categories.",
        "Download https://huggingface.co/datasets/OpenGVLab/MVBench and unpack its archives. The folder "
        "needs json/ and video/. The videos of fine_grained_pose come from NTU RGB+D, on request.",
        mirror_safe=False,
    )
    categories: ClassVar = {
        "action_antonym": Category("ssv2", "ssv2_video", 200),
        "action_count": Category("perception", "perception", 200),
        "action_localization": Category("charades", "sta", 200),
        "action_prediction": Category("charades", "star", 200),
        "action_sequence": Category("charades", "star", 200),
        "character_order": Category("perception", "perception", 200),
        "counterfactual_inference": Category("clevrer", "clevrer", 200),
        "egocentric_navigation": Category("vlnqa", "vlnqa", 200),
        "episodic_reasoning": Category("tvqa", "tvqa", 200),
        "fine_grained_action": Category("moments", "Moments_in_Time_Raw", 200),
        "fine_grained_pose": Category("ntu", "nturgbd", 200),
        "moving_attribute": Category("clevrer", "clevrer", 200),
        "moving_count": Category("clevrer", "clevrer", 200),
        "moving_direction": Category("clevrer", "clevrer", 200),
        "object_existence": Category("clevrer", "clevrer", 200),
        "object_interaction": Category("charades", "star", 200),
        "object_shuffle": Category("perception", "perception", 200),
        "scene_transition": Category("scenes", "scene_qa", 200),
        "state_change": Category("perception", "perception", 200),
        "unexpected_action": Category("funqa", "FunQA_test", 200),
    }
