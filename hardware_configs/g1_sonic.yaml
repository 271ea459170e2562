# A Unitree G1 under GR00T SONIC, recorded into the dataset that GR00T's own exporter writes. See docs/how-to/sonic.md.
# `recorder sonic` runs this profile with that exporter's flags. GR00T's datasets and models depend on every name,
# type and position below, even the odd ones.
name: g1_sonic
fps: 50
format: v2.1
align_to: g1_debug            # one row for each tick of the controller

sources:
  cameras:
    endpoint: tcp://localhost:5555
    protocol: gr00t-camera
  g1_debug:                   # the controller's state, at 50 Hz while its policy runs
    endpoint: tcp://localhost:5557
    protocol: msgpack
    topic: g1_debug
    time_field: ros_timestamp # 0 without ROS 2; arrival times are then used, with bursts spread out
    counter_field: index
    expect: {body_q: 29}      # a message that the hook could not use is skipped, with a warning
    expect_if_sent: {base_quat: 4, init_base_quat: 4, delta_heading: 1, token_state: 64}
  robot_config:               # every 2 s; no take starts before one arrives
    endpoint: tcp://localhost:5557
    protocol: msgpack
    topic: robot_config
    latched: true
  # The headset's three topics come and go with the mode, and a policy runs without any of them.
  pose:
    endpoint: tcp://localhost:5556
    protocol: sonic-packed
    topic: pose
    latched: true
    rate_hz: 50               # so that messages which arrive in a burst are spread out, as g1_debug's are
    required: false
    skip_if: {v: 4}           # motion tokens from a policy, with no body pose
    expect: {smpl_joints.0: 72}
    expect_if_sent: {body_quat_w.0: 4, joint_pos.0: 29}
  planner:
    endpoint: tcp://localhost:5556
    protocol: sonic-packed
    topic: planner
    latched: true
    required: false
  manager_state:
    endpoint: tcp://localhost:5556
    protocol: sonic-packed
    topic: manager_state
    latched: true
    required: false
    expect: {stream_mode: 1}

cameras:
  ego_view: {source: cameras, last_axis: channel}
  # `recorder sonic --record-wrist-cameras` adds these two, and their entries under modality.video:
  # left_wrist: {source: cameras, last_axis: channel, listed_last: true}
  # right_wrist: {source: cameras, last_axis: channel, listed_last: true}

hook:                         # computes every feature that has no `parts`
  name: recorder.hardware_configs.g1_sonic:SonicHook
  sources: [g1_debug, pose, planner, manager_state]
  options: {token_size: 64}   # for another model, change it here, in expect_if_sent, the feature and the modality

features:
  observation.state:
    dtype: float64
    parts:
      left_leg:
        source: g1_debug
        field: body_q.0:6
        names: &left_leg [left_hip_pitch_joint, left_hip_roll_joint, left_hip_yaw_joint, left_knee_joint,
                          left_ankle_pitch_joint, left_ankle_roll_joint]
      right_leg:
        source: g1_debug
        field: body_q.6:12
        names: &right_leg [right_hip_pitch_joint, right_hip_roll_joint, right_hip_yaw_joint, right_knee_joint,
                           right_ankle_pitch_joint, right_ankle_roll_joint]
      waist:
        source: g1_debug
        field: body_q.12:15
        names: &waist [waist_yaw_joint, waist_roll_joint, waist_pitch_joint]
      left_arm:
        source: g1_debug
        field: body_q.15:22
        names: &left_arm [left_shoulder_pitch_joint, left_shoulder_roll_joint, left_shoulder_yaw_joint,
                          left_elbow_joint, left_wrist_roll_joint, left_wrist_pitch_joint, left_wrist_yaw_joint]
      left_hand:              # the thumb's three motors are sent first and stored last
        source: g1_debug
        field: left_hand_q.3,4,5,6,0,1,2
        names: &left_hand [left_hand_index_0_joint, left_hand_index_1_joint, left_hand_middle_0_joint,
                           left_hand_middle_1_joint, left_hand_thumb_0_joint, left_hand_thumb_1_joint,
                           left_hand_thumb_2_joint]
      right_arm:
        source: g1_debug
        field: body_q.22:29
        names: &right_arm [right_shoulder_pitch_joint, right_shoulder_roll_joint, right_shoulder_yaw_joint,
                           right_elbow_joint, right_wrist_roll_joint, right_wrist_pitch_joint, right_wrist_yaw_joint]
      right_hand:
        source: g1_debug
        field: right_hand_q.3,4,5,6,0,1,2
        names: &right_hand [right_hand_index_0_joint, right_hand_index_1_joint, right_hand_middle_0_joint,
                            right_hand_middle_1_joint, right_hand_thumb_0_joint, right_hand_thumb_1_joint,
                            right_hand_thumb_2_joint]
  observation.eef_state:      # each wrist's position and quaternion (w, x, y, z), in the pelvis frame
    dtype: float64
    size: 14
    names: [left_wrist_pos, left_wrist_abs_quat, right_wrist_pos, right_wrist_abs_quat]
  action.wbc:                 # the joint targets of the previous tick
    dtype: float64
    parts:
      left_leg: {source: g1_debug, field: "last_action.0:6", names: *left_leg}
      right_leg: {source: g1_debug, field: "last_action.6:12", names: *right_leg}
      waist: {source: g1_debug, field: "last_action.12:15", names: *waist}
      left_arm: {source: g1_debug, field: "last_action.15:22", names: *left_arm}
      left_hand: {source: g1_debug, field: "last_left_hand_action.3,4,5,6,0,1,2", names: *left_hand}
      right_arm: {source: g1_debug, field: "last_action.22:29", names: *right_arm}
      right_hand: {source: g1_debug, field: "last_right_hand_action.3,4,5,6,0,1,2", names: *right_hand}
  observation.root_orientation: {dtype: float64, names: [base_qw, base_qx, base_qy, base_qz]}
  observation.projected_gravity: {dtype: float64, names: [gravity_x, gravity_y, gravity_z]}
  observation.cpp_rotation_offset:
    dtype: float64
    names: [rot_offset_qw, rot_offset_qx, rot_offset_qy, rot_offset_qz]
  observation.init_base_quat: {dtype: float64, names: [init_base_qw, init_base_qx, init_base_qy, init_base_qz]}
  teleop.delta_heading: {dtype: float64, names: [delta_heading]}
  action.motion_token: {dtype: float64, size: 64, names: motion_token}
  teleop.smpl_joints: {size: 72, names: smpl_joints}    # float32 unless stated
  teleop.smpl_pose: {size: 63, names: smpl_pose}
  teleop.body_quat_w: {size: 4, names: body_quat_w}
  teleop.target_body_orientation:    # despite the names, the values are r00, r10, r20, r01, r11, r21
    names: [target_body_r00, target_body_r10, target_body_r01, target_body_r11, target_body_r02, target_body_r12]
  teleop.left_hand_joints: {size: 7, names: left_hand_joints}
  teleop.right_hand_joints: {size: 7, names: right_hand_joints}
  teleop.smpl_frame_index: {dtype: int64, names: [smpl_frame_index]}
  teleop.left_wrist_joints: {names: [left_wrist_roll, left_wrist_pitch, left_wrist_yaw]}
  teleop.right_wrist_joints: {names: [right_wrist_roll, right_wrist_pitch, right_wrist_yaw]}
  teleop.stream_mode: {dtype: int32, names: [stream_mode]}
  teleop.planner_mode: {dtype: int32, names: [locomotion_mode]}
  teleop.planner_movement: {names: [movement_x, movement_y, movement_z]}
  teleop.planner_facing: {names: [facing_x, facing_y, facing_z]}
  teleop.planner_speed: {names: [speed]}
  teleop.planner_height: {names: [height]}
  teleop.vr_3pt_position:
    names: [lwrist_x, lwrist_y, lwrist_z, rwrist_x, rwrist_y, rwrist_z, neck_x, neck_y, neck_z]
  teleop.vr_3pt_orientation:         # misnamed in the same way
    names: [lwrist_r00, lwrist_r10, lwrist_r01, lwrist_r11, lwrist_r02, lwrist_r12,
            rwrist_r00, rwrist_r10, rwrist_r01, rwrist_r11, rwrist_r02, rwrist_r12,
            neck_r00, neck_r10, neck_r01, neck_r11, neck_r02, neck_r12]

modality:                     # meta/modality.json, as written
  state:
    left_leg: {start: 0, end: 6}
    right_leg: {start: 6, end: 12}
    waist: {start: 12, end: 15}
    left_arm: {start: 15, end: 22}
    left_hand: {start: 22, end: 29}
    right_arm: {start: 29, end: 36}
    right_hand: {start: 36, end: 43}
    left_wrist_pos: {start: 0, end: 3, original_key: observation.eef_state}
    left_wrist_abs_quat: {start: 3, end: 7, original_key: observation.eef_state, rotation_type: quaternion}
    right_wrist_pos: {start: 7, end: 10, original_key: observation.eef_state}
    right_wrist_abs_quat: {start: 10, end: 14, original_key: observation.eef_state, rotation_type: quaternion}
    root_orientation: {start: 0, end: 4, original_key: observation.root_orientation, rotation_type: quaternion}
    projected_gravity: {start: 0, end: 3, original_key: observation.projected_gravity}
    cpp_rotation_offset: {start: 0, end: 4, original_key: observation.cpp_rotation_offset, rotation_type: quaternion}
    init_base_quat: {start: 0, end: 4, original_key: observation.init_base_quat, rotation_type: quaternion}
  action:
    delta_heading: {start: 0, end: 1, original_key: teleop.delta_heading}
    motion_token: {start: 0, end: 64, original_key: action.motion_token}
    smpl_joints: {start: 0, end: 72, original_key: teleop.smpl_joints}
    smpl_pose: {start: 0, end: 63, original_key: teleop.smpl_pose}
    body_quat_w: {start: 0, end: 4, original_key: teleop.body_quat_w, rotation_type: quaternion}
    target_body_orientation:
      {start: 0, end: 6, original_key: teleop.target_body_orientation, rotation_type: rotation_6d}
    left_hand_joints: {start: 0, end: 7, original_key: teleop.left_hand_joints}
    right_hand_joints: {start: 0, end: 7, original_key: teleop.right_hand_joints}
    left_wrist_joints: {start: 0, end: 3, original_key: teleop.left_wrist_joints}
    right_wrist_joints: {start: 0, end: 3, original_key: teleop.right_wrist_joints}
    stream_mode: {start: 0, end: 1, original_key: teleop.stream_mode}
    planner_mode: {start: 0, end: 1, original_key: teleop.planner_mode}
    planner_movement: {start: 0, end: 3, original_key: teleop.planner_movement}
    planner_facing: {start: 0, end: 3, original_key: teleop.planner_facing}
    planner_speed: {start: 0, end: 1, original_key: teleop.planner_speed}
    planner_height: {start: 0, end: 1, original_key: teleop.planner_height}
    vr_3pt_position: {start: 0, end: 9, original_key: teleop.vr_3pt_position}
    vr_3pt_orientation: {start: 0, end: 18, original_key: teleop.vr_3pt_orientation, rotation_type: rotation_6d}
  video:
    ego_view: {original_key: observation.images.ego_view}
  annotation:
    human.task_description: {original_key: task_index}

script_config_from: robot_config     # info.json's script_config is that message, and then these
script_config: {record_wrist_cameras: false}

controls:
  zmq_keys: tcp://localhost:5580
  zmq_only: [c, x, s, f, "prompt:"]   # the inference script shares this channel, and takes i, k and p
  buttons:                    # left grip + B, then left grip + A; if both come at once, the first wins
    - {source: manager_state, field: toggle_data_abort, action: discard, pulse: true}
    - {source: manager_state, field: toggle_data_collection, action: start_or_save, pulse: true}
