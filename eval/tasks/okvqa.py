"""OK-VQA (Marino et al.), which is scored like VQA."""

from dataclasses import replace

from . import vqa

TASK = replace(vqa.TASK, summary="Questions that need knowledge from outside the photo.")
