# The last stage of the shipped weights: the event part learns above the frame part in INT8. It suits a CPU.
model: hyper_feod
start_from: hyper_feod
network:
  keep_ratios: [[0.01, 0.02], [0.02, 0.04], [0.04, 0.06], [0.01, 0.02], [0.02, 0.04], [0.04, 0.06], [0.01, 0.03], [0.03, 0.06]]
  context_stride: 2
  shared_expert: false
  full_int8: true
data: footage
validate_on: [jaad_0049, jaad_0065, jaad_0209]
validation_share: 0.035
# These are in the test list of JAAD's `all_videos` split.
hold_out: [jaad_0032, jaad_0063, jaad_0067, jaad_0068, jaad_0070]
rename: {ambulance: truck}
labeller: cmtformer
labels_per_second: 4
frames_only: 0.3
size: [512, 320]
augmentation:
  flip: 0.5
  colour: 0.4
  grey: 0.1
  stale: 0.6
  event_gain: 0.6
  dark: 0.22
  blur: 0.04
  blown_out: 0.03
  no_frame: 0.36
workers: 0
pool: 512
reuse: 2
batch: 16
steps: 1200
bfloat16: true
learning_rate: 0.0005
muon: true
weight_decay: 0.02
warm_up: 0.03
frozen: [event_stream.stages.0]
frozen_frame_part: true
frozen_norms: true
soft_routing_until: 0
ema: 0.995
save_every: 400
