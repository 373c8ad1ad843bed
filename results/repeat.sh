#!/usr/bin/env bash
# Repeats the committed runs. Where a model gets fewer frames or questions, that is to fit two CPU cores.
set -euo pipefail
samples=${1:?Name the folder that holds ucf101-sample, msrvtt-sample and moviefib-sample}
made=.made
mkdir -p $made

ucf=(--task ucf101-utd --data "$samples/ucf101-sample" --splits "$samples/ucf101-sample/sample_splits.json")
fibbench run "${ucf[@]}" --model appearance --model motion --model resnet18
fibbench run "${ucf[@]}" --model dinov2 --ablate all
fibbench run "${ucf[@]}" --model vjepa2 --protocol linear --frames 4
fibbench run "${ucf[@]}" --model smolvlm --model caption-embed --frames 1

msrvtt=(--task msrvtt --data "$samples/msrvtt-sample")
fibbench run "${msrvtt[@]}" --model caption-embed --frames 1

moviefib=(--task moviefib-debiased --data "$samples/moviefib-sample")
fibbench debias "${moviefib[@]}" --output $made/moviefib.json
fibbench run "${moviefib[@]}" --splits $made/moviefib.json --model majority --model bnlstm-text --model masked-lm
fibbench run "${moviefib[@]}" --splits $made/moviefib.json --model smollm --protocol generate --limit 500

describers=(--model smolvlm -M max_tokens=64 --llm smollm -L max_tokens=40 --frames 1 --concept objects)
reader=(--descriptions $made --embedder intfloat/e5-small-v2)
for task in ucf101 msrvtt; do
    dataset=(--task $task --data "$samples/$task-sample")
    fibbench describe "${dataset[@]}" "${describers[@]}" --output $made
    fibbench debias "${dataset[@]}" "${reader[@]}" --output $made/$task.json
    fibbench bias "${dataset[@]}" "${reader[@]}" --concept objects --splits $made/$task.json
done
fibbench run --task ucf101-utd --data "$samples/ucf101-sample" --splits $made/ucf101.json --model dinov2 --model resnet18

fibbench leaderboard
