# A Unitree G1 under LeRobot's run_g1_server.py --camera: its state and its head camera.
# Commands go to a socket that cannot be subscribed to, so the dataset has no action.
# For the robot's own computer: --host HOST
name: lerobot_g1
robot_type: unitree_g1
fps: 30

sources:
  cams:
    endpoint: tcp://127.0.0.1:5555
    protocol: lerobot-camera
  lowstate:
    endpoint: tcp://127.0.0.1:6001
    protocol: json                  # up to 500 Hz, with no timestamp, so arrival time is used
    match: {topic: rt/lowstate}     # a field in the message, not a ZeroMQ topic

cameras:
  head_camera: {source: cams}

features:
  observation.state:                # radians; of the 35 motors that are sent, the first 29 exist
    parts:
      left_leg:
        source: lowstate
        field: data.motor_state.0:6.q
        names: [left_hip_pitch, left_hip_roll, left_hip_yaw, left_knee, left_ankle_pitch, left_ankle_roll]
      right_leg:
        source: lowstate
        field: data.motor_state.6:12.q
        names: [right_hip_pitch, right_hip_roll, right_hip_yaw, right_knee, right_ankle_pitch, right_ankle_roll]
      waist:
        source: lowstate
        field: data.motor_state.12:15.q
        names: [waist_yaw, waist_roll, waist_pitch]
      left_arm:
        source: lowstate
        field: data.motor_state.15:22.q
        names: [left_shoulder_pitch, left_shoulder_roll, left_shoulder_yaw, left_elbow,
                left_wrist_roll, left_wrist_pitch, left_wrist_yaw]
      right_arm:
        source: lowstate
        field: data.motor_state.22:29.q
        names: [right_shoulder_pitch, right_shoulder_roll, right_shoulder_yaw, right_elbow,
                right_wrist_roll, right_wrist_pitch, right_wrist_yaw]
  observation.velocity:             # in the same order
    parts:
      joint_velocity: {source: lowstate, field: "data.motor_state.0:29.dq", size: 29}
  observation.effort:
    parts:
      joint_torque: {source: lowstate, field: "data.motor_state.0:29.tau_est", size: 29}
  observation.imu:
    parts:
      orientation: {source: lowstate, field: data.imu_state.quaternion, names: [qw, qx, qy, qz]}
      gyroscope: {source: lowstate, field: data.imu_state.gyroscope, names: [gyro_x, gyro_y, gyro_z]}
      accelerometer: {source: lowstate, field: data.imu_state.accelerometer, names: [acc_x, acc_y, acc_z]}
