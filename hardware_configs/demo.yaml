# A simulated five-joint arm with two cameras. `recorder sim` publishes it; copy this file to describe your own rig.
name: demo
robot_type: sim_arm
fps: 30                       # rows per second in the dataset
format: v3.0                  # or v2.1
align_to: front               # the reference stream: each row has its next image, and the others' nearest samples

sources:                      # ZeroMQ publishers; these ports are far from the ones that real robots use
  cams:
    endpoint: tcp://127.0.0.1:27551
    protocol: gr00t-camera    # one message holds a JPEG and a capture time for each camera
  arm:
    endpoint: tcp://127.0.0.1:27552
    protocol: msgpack         # one map per message, here at 100 Hz
    topic: state              # what each message starts with
    time_field: t             # capture time in seconds, on the sender's clock
    counter_field: seq        # rises by 1 per message, so a gap shows a lost message

cameras:                      # each becomes observation.images.<name>
  front: {source: cams, size: [640, 480]}    # width, height; if omitted, the stream sets the size
  wrist: {source: cams, size: [640, 480]}

features:                     # parts are joined in order; they define column names and modality.json
  observation.state:          # where the arm is: radians, and the gripper from 0 (closed) to 1 (open)
    dtype: float32
    parts:
      arm: {source: arm, field: q, names: [pan, lift, elbow, flex, roll]}
      gripper: {source: arm, field: grip, size: 1}
  action:                     # where the arm was told to go
    dtype: float32
    parts:
      arm: {source: arm, field: q_target, names: [pan, lift, elbow, flex, roll]}
      gripper: {source: arm, field: grip_target, size: 1}

controls:
  zmq_keys: tcp://127.0.0.1:27553    # optional: each message is one key, as if typed
