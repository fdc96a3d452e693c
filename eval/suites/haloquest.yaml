# idk-eval run haloquest tasks.HaloQuest.judge=gpt
# HaloQuest (Wang et al.). Without a judge, only declining is scored.
# Data: idk-eval download haloquest
title: The bundled models on HaloQuest
output: results/haloquest
models: [idk, base]
baseline: base
tasks:
  HaloQuest:
    kind: haloquest
    questions: haloquest/eval.csv
    images: haloquest/images
    by: [hallucination type, image type]
