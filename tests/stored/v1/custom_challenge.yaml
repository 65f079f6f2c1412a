format_version: 1
title: Every section
ground_truth:
  path: ../../../datasets/sample/ground_truth.json
  gt_format: coco
protocol:
  base: coco
  name: strict-coco
  strict: false
  max_per_class: 100000
options:
  iou: [0.5, 0.75]
  max_dets: [1, 10, 100]
ranking:
  metric: AP50
  tie_breaks: [AP75]
  entry: latest
  resamples: 20
  seed: 3
splits:
  private_images: [2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30, 32, 34, 36, 38, 40, 42, 44, 46, 48, 50, 52, 54, 56, 58, 60]
submissions:
  max_megabytes: 10
  max_detections: 5000
  max_seconds: 200
  max_memory_megabytes: 3000
  max_entries_per_team: 2
  dt_format: coco
  dt_layout: xywh
  class_offset: 0
