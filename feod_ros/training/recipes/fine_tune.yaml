# Learns from a few labelled frames, new classes too, and keeps what the starting weights knew. It suits either model.
start_from: auto
data: frames
validation_share: 0.2
size: [320, 256]
augmentation:
  flip: 0.5
  colour: 0.4
  stale: 0.2
  event_gain: 0.5
  dark: 0.1
  no_frame: 0.05
  no_events: 0.25
workers: 0
batch: 8
echo: 2
epochs: 24
minutes: 12
bfloat16: true
learning_rate: 0.002
new_class_rate: 10
retention: 1
muon: true
weight_decay: 0
warm_up: 0.05
slower: {refinement.layers: 0.35, sampling_offsets: 0.1}
# Layers of both models. Training a trunk on so few frames makes it forget every other scene.
frozen: [event_stream, trunk., align_, mixture, frame_stream, encoders, sam., cem., ldfm., prior.]
frozen_norms: true
soft_routing_until: 0
ema: 0.97
save_every: 80
