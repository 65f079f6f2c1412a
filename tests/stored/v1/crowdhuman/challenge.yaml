# A detection challenge. Paths are relative to this file.
# Keep this file private: it decides which images are.
format_version: 1
title: Detection challenge

ground_truth:
  path: "ground_truth.json"

protocol: crowdhuman
options:  # in place of the protocol's own
  # iou: [0.5, 0.75]
  # max_dets: [1, 10, 300]
  # size_ranges: {tiny: [0, 256]}
  # ap_kind: all-point
  # classes: [car, bus]
  # class_agnostic: true

ranking:
  metric: MR  # one of MR AP AR
  tie_breaks: []  # metrics that order equal scores; what stays equal shares a rank
  entry: best  # which of a team's entries counts: best or latest
  resamples: 100  # for the rank intervals; 0 leaves them out
  seed: 0

# Every image is public, unless one of these three ways holds some back.
splits:
  seed: 362022743364256178  # secret; it draws the private_fraction
  private_fraction: 0.5
  # private_images: private.txt  # ids or file names, one per line; or a list
  # usage: usage.csv  # an image column, and Usage: Public, Private or Ignored

submissions:
  max_megabytes: 1000  # both packed and unpacked
  max_detections: 10000000
  max_seconds: 300
  max_memory_megabytes: 4000
  # max_entries_per_team: 5  # the earliest count
  # dt_format: coco  # by default, any
  # dt_layout: xywh  # by default, each format's own
  # class_offset: 1  # added to every class number
