# idk-eval run mm-upd --limit 600
# MM-UPD (Miyai et al.) in its "instruction" setting; an empty instruction gives its "base" setting.
# Data, with the datasets package, for NAME in mmaad_base, mmiasd_base and mmivqd_base:
#   datasets.load_dataset("MM-UPD/MM-UPD", NAME, split="test").to_parquet(f"data/mm-upd/{NAME}.parquet")
title: The bundled models on MM-UPD
output: results/mm-upd
models: [idk, base]
baseline: base
tasks:
  Absent answer:
    kind: choice
    questions: mm-upd/mmaad_base.parquet
    instruction: &none If all the options are incorrect, answer "F. None of the above".
  Incompatible answers:
    kind: choice
    questions: mm-upd/mmiasd_base.parquet
    instruction: *none
  Incompatible photo:
    kind: choice
    questions: mm-upd/mmivqd_base.parquet
    instruction: If the given image is irrelevant to the question, answer "F. The image and question are irrelevant.".
